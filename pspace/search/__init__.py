"""The two walks of the tree of patterns, the reference and the kernel, and the choice between them."""
