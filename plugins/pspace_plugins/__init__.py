"""The six definitions of the paper, written against the public API alone."""
