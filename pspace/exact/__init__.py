"""Exact arithmetic: rationals, matrices, affine forms and the simplex method."""
