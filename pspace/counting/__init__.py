"""From batches to counts, within the budgets for memory and disk."""
