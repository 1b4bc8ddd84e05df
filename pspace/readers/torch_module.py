"""A torch.nn.Module, read by running its own `forward` on a tensor that records what is done to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from pspace.errors import InputError
from pspace.network import Network
from pspace.readers.files import failing_as, reading
from pspace.readers.operations import Value
from pspace.readers.torch_operators import JOINS, MOVES, OPERATORS
from pspace.readers.torch_tensors import to_array
from pspace.readers.tracer import Tensor, Tracer

_READ_ONLY_THE_SHAPE = (
    "empty_like",
    "full_like",
    "new_empty",
    "new_full",
    "new_ones",
    "new_zeros",
    "ones_like",
    "zeros_like",
)


class _Recorder(torch.Tensor):  # type: ignore[misc]
    """A tensor with no values. Its `ids` are in a real one, so torch itself sees to views and writes through them."""

    tracer: Tracer
    ids: Any
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(tracer: Tracer, ids: Any, dtype: Any) -> Any:
        made = torch.Tensor._make_wrapper_subclass(
            _Recorder, ids.shape, strides=ids.stride(), storage_offset=ids.storage_offset(), dtype=dtype
        )
        made.tracer, made.ids = tracer, ids
        return made

    def __repr__(self) -> str:
        return f"<traced tensor of shape {tuple(self.shape)}>"

    def value(self) -> Tensor:
        if (self.ids < 0).any():
            raise InputError("it uses the index of a maximum, which is not piecewise linear")
        return Tensor(self.tracer, self.ids.numpy().astype(np.int64))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        first = next(leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, _Recorder))
        name = function.overloadpacket.__name__
        with reading(f"its forward calls {name}"), failing_as("its operands do not fit"):
            return first._apply(name, function, args, kwargs or {})

    def _apply(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        in_place = name.endswith("_")
        if "out" in kwargs or (in_place and not isinstance(args[0], _Recorder)):
            raise InputError("it writes to a tensor that is not its own; write a = a + b, or use torch.cat")
        if name in _READ_ONLY_THE_SHAPE:
            return function(torch.empty(self.shape, dtype=self.dtype), *args[1:], **kwargs)
        if name in ("squeeze_", "unsqueeze_"):  # as in a product with a vector; the shell's shape changes too
            function(self.ids, *args[1:], **kwargs)
            with torch._C._DisableTorchDispatch():
                return function(*args, **kwargs)
        if name in JOINS:
            ids = function(
                *tree_map(lambda a: self._ids(self._operand(a)) if torch.is_tensor(a) else a, args), **kwargs
            )
        elif name in MOVES and not any(isinstance(leaf, _Recorder | torch.dtype) for leaf in tree_leaves(args[1:])):
            ids = function(self.ids, *args[1:], **kwargs)
        elif name == "_to_copy" and (dtype := kwargs.get("dtype") or self.dtype).is_floating_point:
            return _Recorder.of(self.tracer, self.ids.clone(), dtype)
        elif operator := OPERATORS.get(f"{name}.{function._overloadname}") or OPERATORS.get(name.removesuffix("_")):
            if name.startswith("leaky_relu") and len(args) == 1:  # torch leaves defaults out, and this one is rounded
                args = (*args, 0.01)
            ids = tree_map(self._ids, operator(*tree_map(self._operand, args), **tree_map(self._operand, kwargs)))
            if in_place:
                args[0].ids.copy_(ids)
        else:
            raise InputError("this is not supported; pspace reads what is piecewise linear, as in docs/networks.md")
        return args[0] if in_place else tree_map(lambda one: _Recorder.of(self.tracer, one, self.dtype), ids)

    def _operand(self, argument: Any) -> Any:
        if isinstance(argument, _Recorder):
            return argument.value()
        if isinstance(argument, float):  # torch rounds a Python number to the type that it computes in
            return np.array(argument, np.float64 if self.dtype == torch.float64 else np.float32)
        return to_array(argument) if torch.is_tensor(argument) else argument

    def _ids(self, value: Value) -> Any:
        """As float64, which holds them exactly and which every torch function takes."""
        return torch.from_numpy(np.array(self.tracer.ids_of(value), np.float64, order="C"))


def from_module(module: Any, input_shape: Sequence[int] | None) -> Network:
    """`input_shape` is that of one sample. Without it, the input is the shortest vector that the module takes."""
    if input_shape is not None:
        return _traced(module, tuple(np.ravel(input_shape).tolist()))
    advice = "give the shape of one sample, as in pspace.load(model, input_shape=(3, 32, 32))"
    weights = [parameter for parameter in module.parameters() if parameter.ndim > 1]
    if not weights or any(parameter.ndim > 2 for parameter in weights):
        raise InputError(f"its weights do not tell the size of its input; {advice}")
    failures: dict[int, InputError] = {}
    first = weights[0].shape[1]
    # A longer vector may pass as a batch of shorter ones, and a single number may pass by broadcasting.
    for width in sorted({parameter.shape[1] for parameter in weights}, key=lambda n: (n == 1 != first, n)):
        try:
            network = _traced(module, (width,))
        except InputError as error:
            failures[width] = error
        else:
            return replace(network, notes=(f"the input is taken to be a vector of {width}", *network.notes))
    raise InputError(f"{failures[first]}. If its input is not a vector of {first}, {advice}") from failures[first]


def _traced(module: Any, shape: tuple[int, ...]) -> Network:
    with failing_as("input_shape must be whole numbers"):
        tracer = Tracer([(1, *shape)])
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.get_default_dtype())
    modes = {part: part.training for part in module.modules()}
    randomness = torch.get_rng_state()
    try:
        module.eval()
        with torch.inference_mode(False), torch.no_grad(), failing_as(f"it fails on a batch of shape {(1, *shape)}"):
            result = module(_Recorder.of(tracer, torch.from_numpy(tracer.inputs[0].ids.astype(np.float64)), dtype))
    finally:
        for part, training in modes.items():
            part.training = training
    if not torch.equal(randomness, torch.get_rng_state()):
        raise InputError("it draws random numbers even in evaluation mode; pass `training=self.training` to dropout")
    outputs = tree_leaves(result)
    if not outputs or not all(isinstance(output, _Recorder) for output in outputs):
        raise InputError("its forward must return tensors that are made from the input")
    return tracer.network([output.value() for output in outputs])
