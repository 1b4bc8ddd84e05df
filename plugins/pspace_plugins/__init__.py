"""The built-in definitions and measures, written against the public API alone."""
