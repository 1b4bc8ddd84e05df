"""Counting the cells of an arrangement of hyperplanes without listing them. See docs/without-listing.md."""
