"""The debug mode, in which compiled code checks each access against the bounds of the array that its pointer came from.

A pointer carries the number of its array in the high bits, which addresses leave free, and arithmetic keeps it there.
"""

import os
import weakref
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from pspace.exact.rationals import Array

DEBUG = os.environ.get("PSPACE_KERNEL_DEBUG", "") not in ("", "0")
ADDRESS_BITS = 48

_SYMBOL, _I64 = "pspace_array_bounds", ir.IntType(64)
if DEBUG:
    _bounds = np.zeros((2**16, 2), np.int64)  # where each array starts and ends. Number 0, for null, stays empty
    _unused = list(range(1, 2**15))
    binding.add_symbol(_SYMBOL, _bounds.ctypes.data)


def address_of(array: Array) -> int:
    """A pointer for compiled code. It is valid while this very object lives."""
    assert array.flags.c_contiguous
    address: int = array.ctypes.data
    if DEBUG:
        if not _unused or address >> ADDRESS_BITS:
            raise MemoryError("the kernel's debug mode cannot number another array")
        number = _unused.pop()
        _bounds[number] = address, address + array.nbytes
        weakref.finalize(array, _release, number)
        return address | number << ADDRESS_BITS
    return address


def row_addresses(array: Array) -> Array:
    """A pointer to each row, which is checked against that row's own bounds. The array must be a view."""
    if not DEBUG:
        return address_of(array) + array.strides[0] * np.arange(len(array))
    rows = list(array)
    weakref.finalize(array, rows.clear)
    return np.array([address_of(row) for row in rows])


def _release(number: int) -> None:
    _bounds[number] = 0
    _unused.append(number)


def checked(context: Any, builder: Any, pointer: Any, kind: Any) -> Any:
    """Emit the pointer through which a value of the LLVM type `kind` is read or written, with any check before it."""
    if not DEBUG:
        return builder.bitcast(pointer, kind.as_pointer())
    table = builder.module.globals.get(_SYMBOL) or ir.GlobalVariable(builder.module, ir.ArrayType(_I64, 2**17), _SYMBOL)
    bits = builder.ptrtoint(pointer, _I64)
    address, number = builder.and_(bits, _I64(2**ADDRESS_BITS - 1)), builder.lshr(bits, _I64(ADDRESS_BITS))
    start, end = (
        builder.load(builder.gep(table, [_I64(0), builder.add(builder.shl(number, _I64(1)), _I64(k))])) for k in (0, 1)
    )
    each = 4 if getattr(kind, "element", None) == ir.FloatType() else 8
    after = builder.add(address, _I64(each * getattr(kind, "count", 1)))
    outside = builder.or_(builder.icmp_signed("<", address, start), builder.icmp_signed(">", after, end))
    with cgutils.if_unlikely(builder, outside):
        message = f"the kernel's routine {context.fndesc.qualname} went outside the bounds of an array"
        context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.inttoptr(address, kind.as_pointer())
