"""A torch.nn.Module, read by recording its own `forward`, and then held against it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from pspace.formats.torch.check import check_against_forward
from pspace.formats.torch.recorder import EscapeCheck, Recorder
from pspace.formats.torch.state import evaluating
from pspace.formats.tracing.choices import ChoosingTracer
from pspace.model.network import Network
from pspace.support.errors import InputError, failing_as


def from_module(module: Any, input_shape: Sequence[int] | None, relus_only: bool = False) -> Network:
    """`input_shape` is that of one sample. Without it, the input is the shortest vector that the module takes."""
    if any(map(torch.nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
        raise InputError("its lazy layers have no weights yet; run it once first")
    if input_shape is not None:
        return _traced(module, tuple(np.ravel(input_shape).tolist()), relus_only)
    advice = "give the shape of one sample, as in pspace.load(model, input_shape=(3, 32, 32))"
    weights = [parameter for parameter in module.parameters() if parameter.ndim > 1]
    if not weights or any(parameter.ndim > 2 for parameter in weights):
        raise InputError(f"its weights do not tell the size of its input; {advice}")
    failures: dict[int, InputError] = {}
    first = weights[0].shape[1]
    # A longer vector may pass as a batch of shorter ones, and a single number may pass by broadcasting.
    for width in sorted({parameter.shape[1] for parameter in weights}, key=lambda n: (n == 1 != first, n)):
        try:
            network = _traced(module, (width,), relus_only)
        except InputError as error:
            failures[width] = error
        else:
            return replace(network, notes=(f"the input is taken to be a vector of {width}", *network.notes))
    raise InputError(f"{failures[first]}. If its input is not a vector of {first}, {advice}") from failures[first]


def _traced(module: Any, shape: tuple[int, ...], relus_only: bool) -> Network:
    with failing_as("input_shape must be whole numbers"):
        tracer = ChoosingTracer([(1, *shape)], relus_only=relus_only)
    model = next((p for p in chain(module.parameters(), module.buffers()) if p.is_floating_point()), torch.empty(0))
    fails = f"it fails on a batch of shape {(1, *shape)}"
    with failing_as(fails), evaluating(module):
        # A value that slips past the recorder is then no number, and cannot pass for a weight.
        argument = torch.full((1, *shape), np.nan, dtype=model.dtype, device=model.device)
        like, recorder = argument.clone(), Recorder(tracer, argument)
        with EscapeCheck(recorder), recorder:
            results = tree_leaves(module(argument))
        if not results or not all(map(recorder.follows, results)):
            raise InputError("its forward must return tensors that are made from the input")
        outputs = list(map(recorder.value, results))
    network = tracer.network(outputs)
    with failing_as(fails), evaluating(module):
        if check_against_forward(network, module, like):
            return network
    return replace(
        network, notes=(*network.notes, "its forward overflows, so what was traced is not checked against it")
    )
