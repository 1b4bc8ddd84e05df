"""Ways to look at a network and its regions: a summary, records, the adjacency graph and pictures."""
