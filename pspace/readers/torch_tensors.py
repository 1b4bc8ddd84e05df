"""The exact values of torch's tensors."""

from typing import Any

import numpy as np
import torch

from pspace.rationals import Array


def to_array(tensor: Any) -> Array:
    """A copy in the tensor's own type where NumPy has it, since a conversion may flush subnormal numbers to zero."""
    values = tensor.detach().cpu().to_dense()
    if values.dtype == torch.bfloat16:  # a float32's upper half
        return np.array(values.view(torch.int16).numpy().astype(np.int32) << 16).view(np.float32)
    if values.is_floating_point() and values.element_size() == 1:  # none of these is subnormal as a float64
        values = values.double()
    return np.array((values if values.is_floating_point() or values.is_complex() else values.long()).numpy())
