"""Count and stream the linear regions of ReLU networks, exactly and in bounded memory."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported at its first use, so that a small count starts fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
