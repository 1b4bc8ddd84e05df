"""Float methods that only suggest points and multipliers. They may use tolerances, since no answer rests on them."""
