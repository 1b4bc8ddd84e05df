"""Keras models, read without Keras."""
