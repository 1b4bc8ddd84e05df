"""Level sets and decision boundaries, as meshes."""
