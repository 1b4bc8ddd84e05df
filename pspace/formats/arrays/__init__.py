"""Weights that come with no architecture."""
