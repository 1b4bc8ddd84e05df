"""Records what torch does to the numbers that depend on a module's input.

The forward pass runs on real tensors. Each block of memory that the input reaches has a shadow, which holds an id in
place of each number. So torch itself sees to views, to writes through them, and to ``.data``.
"""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from pspace.exact.rationals import Array
from pspace.formats.torch.operators import MOVES, OPERATORS, READ_ONLY_THE_SHAPE, WRITES, added_at, as_value
from pspace.formats.torch.state import RANDOM
from pspace.formats.torch.tensors import Interceptor, only_views, operator_name, storage_of, to_array
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.choices import ChoosingTracer
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.tracer import Tensor
from pspace.support.errors import InputError, failing_as, reading

_UNSET = -2  # the id of an entry that holds no finite number. -1 is that of the index of a maximum.
_COMPARISONS = {"gt": 1, "ge": 1, "lt": -1, "le": -1}
_TAKES_VALUES = "it takes values of the input out of torch, as to branch on them, which is not supported"


@dataclass
class _Shadow:
    """The ids are float64, which holds them exactly and which every torch function takes.

    A comparison has the id of the difference of its sides, negated if it is true where that is negative.
    """

    ids: Any
    dtype: Any
    is_comparison: bool = False


class Recorder(Interceptor):
    def __init__(self, tracer: ChoosingTracer, argument: Any) -> None:
        super().__init__()
        self._tracer = tracer
        self._shadows: WeakKeyDictionary[Any, _Shadow] = WeakKeyDictionary()
        self._record(argument, self._ids(tracer.inputs[0]))

    def follows(self, value: Any) -> bool:
        """Whether this is a tensor that depends on the input."""
        return storage_of(value) in self._shadows

    def value(self, tensor: Any) -> Tensor:
        ids = self._movable(tensor).numpy().astype(np.int64)
        if (ids == _UNSET).any():
            raise InputError("it reads an entry that was never written, or is not finite")
        if (ids < 0).any():
            raise InputError("it uses the index of a maximum, which is not piecewise linear")
        return Tensor(self._tracer, ids)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator_name(function), kwargs or {}
        if kwargs.get("generator") is not None:  # `evaluating` watches the global ones
            raise InputError(RANDOM)
        first = next(filter(self.follows, tree_leaves((args, kwargs))), None)
        if first is None or name in READ_ONLY_THE_SHAPE or only_views(function):
            result = function(*args, **kwargs)
            # Whatever the memory happened to hold must not pass for a weight.
            return result.fill_(np.nan) if "empty" in name and result.is_floating_point() else result
        with reading(f"its forward calls {function.overloadpacket.__name__}"), failing_as("its operands do not fit"):
            ids, is_comparison = self._ids_after(function, args, kwargs, first)
            in_place = function.overloadpacket.__name__.endswith("_")
            # A write changes only the shadow, since the tensor may be one that outlives this pass.
            result = args[0] if in_place else function(*args, **kwargs)
            for tensor, its_ids in zip(tree_leaves(result), tree_leaves(ids), strict=True):
                self._record(tensor, its_ids, is_comparison)
            return result

    def _ids_after(self, function: Any, args: Any, kwargs: Any, first: Any) -> tuple[Any, bool]:
        """The ids of an operator's results, and whether they are a comparison's."""
        name = operator_name(function)
        options = {key: value for key, value in kwargs.items() if key != "out"}

        def operands(values: Any) -> Any:
            return tree_map(lambda value: self._operand(value, first.dtype), values)

        if name in ("_local_scalar_dense", "is_nonzero", "equal", "any", "all"):
            raise InputError(_TAKES_VALUES)
        if name in _COMPARISONS:
            a, b, sign = (*args, 1) if self.follows(args[0]) else (*args[::-1], -1)
            return self._ids(ops.subtract(self.value(a), as_value(operands(b)))) * sign * _COMPARISONS[name], True
        if name in ("logical_not", "bitwise_not") and self._is_comparison(args[0]):
            return -self._shadow_of(args[0]), True
        if choice := self._as_choice(name, args):
            return self._chosen(self._shadow_of(choice[0]).numpy(), *operands(choice[1:])), False
        if name == "threshold":
            x, level, other = operands(args)
            return self._chosen(self._ids(ops.subtract(x, as_value(level))).numpy(), x, other), False
        if name == "_to_copy":
            return self._shadow_of(first).clone(), self._is_comparison(first)
        if name in MOVES and not any(map(self.follows, tree_leaves((args[1:], options)))):
            moved = getattr(torch.ops.aten, name)(self._shadow_of(first), *_on_cpu(args[1:]), **options)
            return moved, self._is_comparison(first)
        if name in WRITES or name in MOVES:
            return self._written(name, args, options, first.dtype), False
        operator = OPERATORS.get(f"{name}.{function._overloadname}") or OPERATORS.get(name)
        if operator is None:
            raise InputError("this operator is not supported; docs/networks.md lists those that are")
        if name == "leaky_relu" and len(args) == 1:  # torch leaves defaults out, and this one is rounded
            args = (*args, 0.01)
        return tree_map(self._ids, operator(*operands(args), **operands(options))), False

    def _as_choice(self, name: str, args: Any) -> tuple[Any, Any, Any] | None:
        """A comparison, and what an operator gives where it is true and where it is false."""
        if name == "where" and self._is_comparison(args[0]):
            return args[0], args[1], args[2]
        if name == "masked_fill" and self._is_comparison(args[1]):
            return args[1], args[2], args[0]
        if name == "mul" and any(map(self._is_comparison, args)):
            mask, factor = args if self._is_comparison(args[0]) else args[::-1]
            return mask, factor, 0
        if name == "index_put" and self._is_comparison(args[1][-1]) and not any(args[3:]):
            x, (*skipped, mask), value = args[:3]
            if all(index is None for index in skipped) and value.numel() == 1 and not self.follows(value):
                return mask[(..., *[None] * (x.ndim - len(skipped) - mask.ndim))], value.reshape(()), x
        return None

    def _chosen(self, signed: Array, true: Any, false: Any) -> Any:
        branches = (self._tracer.ids_of(as_value(branch)) for branch in (true, false))
        test, a, b = np.broadcast_arrays(signed.astype(np.int64), *branches)
        return self._ids(self._tracer.choose(abs(test), np.where(test > 0, a, b), np.where(test > 0, b, a)))

    def _written(self, name: str, args: Any, options: Any, dtype: Any) -> Any:
        """The result of an operator that moves the entries of several arguments, run on their ids."""
        if name == "zero":
            name, args = "fill", (*args, 0)
        places = WRITES.get(name, (0,))
        if any(map(self.follows, tree_leaves([arg for k, arg in enumerate(args) if k not in places]))):
            raise InputError("its indices or its mask depend on the input, which is not supported; use torch.where")
        if name in ("index_add", "scatter_add") or (name == "index_put" and any(args[3:])):
            x, source = (self._operand(args[k], dtype) for k in places)
            return self._ids(added_at(name, x, _on_cpu(args[1 : places[1]]), source, **options))
        if "reduce" in options or (name == "put" and any(args[3:])):
            raise InputError("this way to accumulate is not supported; use index_add or scatter_add")

        def as_ids(entry: Any) -> Any:
            if torch.is_tensor(entry):
                return self._movable(entry).clone()
            return self._constant_ids(torch.tensor(entry, dtype=args[0].dtype)).item()

        given = [tree_map(as_ids, arg) if k in places else _on_cpu(arg) for k, arg in enumerate(args)]
        return getattr(torch.ops.aten, name)(*given, **options)

    def _operand(self, argument: Any, dtype: Any) -> Any:
        if self.follows(argument):
            return self.value(argument)
        if isinstance(argument, float):  # torch rounds a Python number to the type that it computes in
            return np.array(argument, np.float64 if dtype == torch.float64 else np.float32)
        return to_array(argument) if torch.is_tensor(argument) else argument

    def _ids(self, value: Value) -> Any:
        return torch.from_numpy(np.array(self._tracer.ids_of(value), np.float64, order="C"))

    def _constant_ids(self, tensor: Any) -> Any:
        values = to_array(tensor)
        ids, finite = np.full(values.shape, _UNSET, np.float64), np.isfinite(values)
        if finite.any():
            ids[finite] = self._tracer.ids_of(values[finite])
        return torch.from_numpy(ids)

    def _is_comparison(self, value: Any) -> bool:
        return self.follows(value) and self._shadows[storage_of(value)].is_comparison

    def _movable(self, tensor: Any) -> Any:
        """The ids of any tensor of numbers."""
        if self._is_comparison(tensor):
            raise InputError("it uses a comparison as a number, which jumps; only choosing by one is supported")
        return self._shadow_of(tensor) if self.follows(tensor) else self._constant_ids(tensor)

    def _shadow_of(self, tensor: Any) -> Any:
        shadow = self._shadows[storage_of(tensor)]
        if shadow.dtype != tensor.dtype:
            raise InputError("it reads the bits of one type as another, which is not supported")
        return shadow.ids.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _record(self, tensor: Any, ids: Any, is_comparison: bool = False) -> None:
        if not (tensor.is_floating_point() or is_comparison or (ids == -1).all()):
            raise InputError("it rounds to whole numbers, which is not supported")
        if not self.follows(tensor):
            size = storage_of(tensor).nbytes() // tensor.element_size()
            if tensor.numel() == size:
                before = torch.full((size,), _UNSET, dtype=torch.float64, device="cpu")
            else:  # the rest of the memory keeps its constants
                before = self._constant_ids(tensor.as_strided((size,), (1,), 0))
            self._shadows[storage_of(tensor)] = _Shadow(before, tensor.dtype, is_comparison and tensor.numel() == size)
        if self._is_comparison(tensor) != is_comparison and tensor.numel():
            raise InputError("it keeps comparisons and numbers in one tensor, which is not supported")
        self._shadow_of(tensor).copy_(ids)


class EscapeCheck(TorchFunctionMode):  # type: ignore[misc]
    """Refuses the ways to read a tensor that pass no operator, and so pass the recorder by."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("tolist", "numpy", "__array__", "__dlpack__") and self._recorder.follows(args[0]):
            raise InputError(f"its forward calls {name}: {_TAKES_VALUES}")
        if name in ("tensor", "as_tensor", "new_tensor", "asarray") and any(
            isinstance(arg, list | tuple) and any(map(self._recorder.follows, tree_leaves(arg))) for arg in args
        ):
            raise InputError(f"its forward calls {name} on a list: {_TAKES_VALUES}; use torch.stack")
        return function(*args, **kwargs or {})


def _on_cpu(values: Any) -> Any:
    return tree_map(lambda value: value.cpu() if torch.is_tensor(value) else value, values)
