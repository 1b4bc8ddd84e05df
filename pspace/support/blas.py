"""How numpy's matrix products are run."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def one_thread() -> AbstractContextManager[object]:
    """For small products. On a busy machine, BLAS threads would mostly wait for each other."""
    limited: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limited
