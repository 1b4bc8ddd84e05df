"""Regions, one at a time or in batches, and the stream of them."""
