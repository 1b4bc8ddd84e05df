"""Holds a traced network against its module's own forward pass, so that nothing the tracing missed goes unseen.

The two differ by the module's rounding, which no formula bounds usefully for a deep model. So it is measured: the
module runs again with each result disturbed by a few roundings' worth. This only ever refuses, and decides no count.
"""

from contextlib import nullcontext
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from pspace.exact.rationals import Array
from pspace.formats.torch.operators import MOVES, READ_ONLY_THE_SHAPE, SQUASHES, WRITES
from pspace.formats.torch.tensors import NO_STORAGE, Interceptor, only_views, operator_name, storage_of, to_array
from pspace.model.floats import FloatNetwork
from pspace.model.network import Network
from pspace.support.errors import InputError

_SCALES = (1, 1, 1 / 32, 32)  # of the inputs that are tried
_DISTURBED_RUNS = 12
_ROUNDINGS = 2  # in a disturbance
_MARGIN = 4  # over the largest change that the disturbances make


class _Rerun(Interceptor):
    """A forward pass without the last function that was set aside, and with disturbances if there is `noise`."""

    def __init__(self, argument: Any, noise: np.random.Generator | None) -> None:
        super().__init__()
        self._reached, self._noise = WeakSet([storage_of(argument)]), noise
        self.overflowed = False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator_name(function), kwargs or {}
        reached = any(storage_of(leaf) in self._reached for leaf in tree_leaves((args, kwargs)))
        if not reached or name in READ_ONLY_THE_SHAPE or only_views(function):
            return function(*args, **kwargs)
        before = args[0].clone() if name in SQUASHES else None
        result = function(*args, **kwargs)
        if before is not None:
            result.copy_(before)
        for tensor in tree_leaves(result):
            if storage_of(tensor) is NO_STORAGE:
                continue
            self._reached.add(storage_of(tensor))
            rounds = name == "copy" or not (name in MOVES or name in WRITES) or name.endswith("_add")
            if self._noise and rounds and tensor.is_floating_point():
                self.overflowed |= not tensor.isfinite().all()
                _disturb(tensor, self._noise)
        return result


def check_against_forward(network: Network, module: Any, like: Any) -> bool:
    """Refuse a network that is not the module's function. False if no input gave finite numbers to compare."""
    noise = np.random.default_rng(0)
    arguments = [torch.from_numpy(noise.normal(0, scale, like.shape)).to(like) for scale in _SCALES]
    points = np.stack([to_array(argument).ravel() for argument in arguments], axis=1)
    outputs = FloatNetwork(network).sums(points)[network.neurons :].T
    with np.errstate(all="ignore"):
        verdicts = [_agrees(network, module, *pair, noise) for pair in zip(arguments, outputs, strict=True)]
    if False in verdicts:
        raise InputError(
            "what was traced differs from its own forward at a test input, so it keeps state between calls, or "
            "computes outside torch's operators; write it with those alone, or export it to ONNX"
        )
    return True in verdicts


def _agrees(network: Network, module: Any, argument: Any, ours: Array, noise: np.random.Generator) -> bool | None:
    """None if something overflows."""

    def forward(noise: np.random.Generator | None) -> tuple[Array, bool]:
        given = argument.clone()
        if noise:
            _disturb(given, noise)
        rerun = _Rerun(given, noise)
        with rerun if noise or network.set_aside else nullcontext():
            results = tree_leaves(module(given))
        return np.concatenate([to_array(result).astype(np.float64).ravel() for result in results]), rerun.overflowed

    theirs, _ = forward(None)
    if theirs.shape != ours.shape:
        return False
    gap, slack = abs(ours - theirs), _MARGIN * _precision(argument) * np.minimum(abs(ours), abs(theirs))
    if not np.isfinite(ours).all():
        return None
    if (gap <= slack).all():
        return True
    if (abs(forward(None)[0] - theirs) > slack + _MARGIN * _precision(argument) * abs(theirs).max()).any():
        return False  # a state that changes would pass for rounding below
    spread = np.zeros(len(ours))
    for _ in range(_DISTURBED_RUNS):
        disturbed, overflowed = forward(noise)
        if overflowed or not np.isfinite(disturbed).all():
            return None
        spread = np.maximum(spread, abs(disturbed - theirs))
        if (gap <= slack + _MARGIN * spread).all():
            return True
    if not np.isfinite(theirs).all():
        return None
    # The floats may be at fault on our side: a clip or a maximum is a difference of neurons, which can be huge.
    exact = np.array(network(list(to_array(argument).flat)), np.float64)
    return bool((abs(exact - theirs) <= slack + _MARGIN * spread).all())


def _disturb(tensor: Any, noise: np.random.Generator) -> None:
    kind = torch.finfo(tensor.dtype)
    least = kind.tiny * kind.eps if tensor.dtype == torch.float16 else kind.tiny  # only halves are never flushed
    values = tensor.cpu().double()
    change = torch.from_numpy(np.array(noise.normal(0, _ROUNDINGS, tensor.shape)))
    tensor.copy_(values + change * (_precision(tensor) * values.abs() + least))


def _precision(tensor: Any) -> float:
    """The relative error of one operator. Long sums, and the network's own floats here, lose a few bits more."""
    if tensor.dtype == torch.float32 and (tensor.device.type != "cpu" or _rounds_products()):
        return float(torch.finfo(torch.bfloat16).eps)
    return float(torch.finfo(tensor.dtype).eps) * {torch.float32: 8, torch.float64: 1024}.get(tensor.dtype, 1)


def _rounds_products() -> bool:
    """Whether torch is allowed to multiply float32 matrices in a shorter type."""
    try:
        return bool(torch.get_float32_matmul_precision() != "highest")
    except RuntimeError:  # it was set for single backends
        return True
