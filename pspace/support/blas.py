"""How numpy's matrix products are run."""

from contextlib import AbstractContextManager

from threadpoolctl import threadpool_limits


def one_thread() -> AbstractContextManager[object]:
    """For small products. On a busy machine, BLAS threads would mostly wait for each other."""
    limited: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limited
