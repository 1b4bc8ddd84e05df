"""Running a module in evaluation mode, and leaving no trace of it."""

import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from pspace.support.errors import InputError

RANDOM = "it draws random numbers even in evaluation mode; pass `training=self.training` to dropout"


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Afterwards all is put back by hand: a module's own `train` may merge weights, and need not undo that exactly.

    A copy would not serve, as pruned modules cannot be copied, and hooks and closures would still use the original.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for restore in _restorers(module):
            stack.callback(restore)
        module.eval()
        before = _randomness()
        yield
        if _randomness() != before:
            raise InputError(RANDOM)


def _randomness() -> tuple[object, ...]:
    _, key, *place = np.random.get_state()
    return torch.get_rng_state().numpy().tobytes(), random.getstate(), bytes(key), place  # type: ignore[arg-type]


def _restorers(module: Any) -> Iterator[Callable[[], object]]:
    """One for each module, container and tensor that the module's attributes lead to."""
    seen, waiting = {}, [module]
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, torch.nn.Module):
            waiting += [vars(item), *item.children(), *item.parameters(recurse=False), *item.buffers(recurse=False)]
            if isinstance(item, torch.jit.ScriptModule) and hasattr(item, "training"):  # it is not among its `vars`
                yield partial(setattr, item, "training", item.training)
        elif isinstance(item, dict | list | set | deque | tuple):
            waiting += item.values() if isinstance(item, dict) else item
            if not isinstance(item, tuple):
                yield _contents_restorer(item)
        elif isinstance(item, torch.Generator):
            yield partial(item.set_state, item.get_state())
        elif torch.is_tensor(item) and item.layout == torch.strided:
            yield _tensor_restorer(item)


def _contents_restorer(container: Any) -> Callable[[], None]:
    def identities() -> list[int]:
        return [*map(id, container), *map(id, container.values() if isinstance(container, dict) else ())]

    saved, before = dict(container) if isinstance(container, dict) else list(container), identities()

    def restore() -> None:
        if identities() != before:  # some containers are frozen
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(saved)

    return restore


def _tensor_restorer(tensor: Any) -> Callable[[], None]:
    """It works on the bytes, which keeps every bit, and spoils no backward pass that is still to come."""
    data, requires_grad = tensor.data, tensor.requires_grad
    content = torch.empty(0, dtype=torch.uint8, device=data.device).set_(data.untyped_storage())
    saved = content.clone()

    def restore() -> None:
        if not torch.equal(content, saved):
            content.copy_(saved)
        if tensor.dtype != data.dtype or tensor.device != data.device or not tensor.is_set_to(data):
            tensor.data = data
        if tensor.requires_grad != requires_grad:
            tensor.requires_grad_(requires_grad)

    return restore
