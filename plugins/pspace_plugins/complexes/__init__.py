"""The methods by which `convex` bounds the cells of a smallest complex."""
