"""The exact values of torch's tensors, their memory, and the operators that torch applies to them."""

from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pspace.exact.rationals import Array

NO_STORAGE = torch.UntypedStorage()
_UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")


def to_array(tensor: Any) -> Array:
    """A copy in the tensor's own type where NumPy has it, since a conversion may flush subnormal numbers to zero."""
    values = tensor.detach().cpu().to_dense()
    if values.dtype == torch.bfloat16:  # a float32's upper half
        return np.array(values.view(torch.int16).numpy().astype(np.int32) << 16).view(np.float32)
    if values.is_floating_point() and values.element_size() == 1:  # none of these is subnormal as a float64
        values = values.double()
    return np.array((values if values.is_floating_point() or values.is_complex() else values.long()).numpy())


def storage_of(value: Any) -> Any:
    """The memory that a tensor shares with its views, or `NO_STORAGE`."""
    return value.untyped_storage() if torch.is_tensor(value) and value.layout == torch.strided else NO_STORAGE


def operator_name(function: Any) -> str:
    """The name of a primitive operator, without the underscore of its in-place form."""
    return str(function.overloadpacket.__name__).removesuffix("_")


def only_views(function: Any) -> bool:
    """Whether an operator gives another view of some memory, and neither reads nor writes it."""
    return bool(
        function.is_view or torch.Tag.inplace_view in function.tags or operator_name(function) in _UNDECLARED_VIEWS
    )


class Interceptor(TorchDispatchMode):  # type: ignore[misc]
    """While it is entered, torch hands every primitive operator to its ``__torch_dispatch__``."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes seconds
