"""The compiled walk. Importing this package is cheap; importing its modules loads numba."""
