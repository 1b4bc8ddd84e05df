"""VNN-LIB, in version 1 or 2: a property's input domain, the whole property, and VNN-COMP's result file."""
