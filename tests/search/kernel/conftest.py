"""The emulated kernel. It is imported late, since this file may be read before the cache folder is chosen."""

from contextlib import nullcontext

import pytest


@pytest.fixture(params=["unfused", "fused", "flushing"])
def kernel(request, monkeypatch):
    """In each arithmetic that the proofs must allow."""
    from emulator import subnormals_flushed
    from kernel_harness import Kernel

    with subnormals_flushed() if request.param == "flushing" else nullcontext():
        yield Kernel(monkeypatch, fused=request.param == "fused")


@pytest.fixture
def plain_kernel(monkeypatch):
    from kernel_harness import Kernel

    return Kernel(monkeypatch)
