"""The routines on which the kernel's answers rest. Each proves its claim or abstains."""
