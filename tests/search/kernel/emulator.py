"""The kernel's machine in plain Python, so that its routines run as they are written, on real memory, uncompiled."""

import ctypes
import platform
import struct
import sys
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType, SimpleNamespace
from typing import get_type_hints

import numpy as np
import pytest

from pspace.search.kernel.jit.debug import ADDRESS_BITS
from pspace.search.kernel.jit.machine import STRIP

_LIBC = ctypes.CDLL(None)
_fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", _LIBC))
_QUAD, _STRIP, _WORD = ctypes.c_double * 4, ctypes.c_double * STRIP, 2**64 - 1
_FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}  # a 32-bit word of glibc's fenv_t, and its flags


@contextmanager
def subnormals_flushed():
    """The mode of `torch.set_flush_denormal(True)`, for this thread and those that it starts."""
    if sys.platform != "linux" or platform.machine() not in _FLUSH_BITS:
        pytest.skip("the layout of fenv_t is not known here")
    (word, flags), saved, least = _FLUSH_BITS[platform.machine()], (ctypes.c_uint32 * 16)(), sys.float_info.min
    _LIBC.fegetenv(saved)
    flushing = type(saved)(*saved)
    flushing[word] |= flags
    _LIBC.fesetenv(flushing)
    try:
        assert least / 2 == 0
        yield
    finally:
        _LIBC.fesetenv(saved)


class Ints:
    element, value = ctypes.c_int64, int

    def __init__(self, address):
        self.address = address % 2**ADDRESS_BITS  # without the debug mode's number of the array

    def __add__(self, offset):
        return type(self)(self.address + 8 * int(offset))

    def __getitem__(self, index):
        return self.value(self.element.from_address(self.address + 8 * int(index)).value)

    def __setitem__(self, index, value):
        self.element.from_address(self.address + 8 * int(index)).value = self.value(value)

    def read(self, count, step=1):
        return [self[step * index] for index in range(count)]

    def write(self, values, step=1):
        for index, value in enumerate(values):
            self[step * index] = value


class Floats(Ints):
    element, value = ctypes.c_double, np.float64  # which divides by zero as the processor does


@cache
def pointer_to(described):
    """The class of pointers to a structure, whose fields are its annotations."""
    fields = get_type_hints(described)

    def field(index, kind):
        words = Floats if kind is float else Ints
        pointer = {"Floats": Floats, "Ints": Ints}.get(kind.__name__)

        def get(self):
            value = words(self.address)[index]
            return value if kind in (int, float) else (pointer or pointer_to(kind))(value)

        return property(
            get, lambda self, value: words(self.address).__setitem__(index, getattr(value, "address", value))
        )

    members = {name: field(index, kind) for index, (name, kind) in enumerate(fields.items())}
    members["__add__"] = lambda self, offset: type(self)(self.address + 8 * len(fields) * int(offset))
    return type(described.__name__, (), {"__init__": Ints.__init__, **members})


def _store(pointer, quad):
    np.frombuffer(_QUAD.from_address(pointer.address))[:] = quad


def _fused(x, y, z):
    return np.array([*map(_fma, x.tolist(), y.tolist(), z.tolist())])


def _total(quad):
    return (quad[0] + quad[2]) + (quad[1] + quad[3])


def _least(quad):
    a, b = (quad[k] if quad[k] < quad[k + 2] else quad[k + 2] for k in range(2))
    return a if a < b else b


def _tile(pointer):
    return np.frombuffer((_STRIP * 3).from_address(pointer.address)).reshape(3, STRIP)


def _add_outer(add_product, kind, tile, weights, factors):
    row = np.frombuffer(_STRIP.from_address(weights.address), kind, STRIP).astype(float)
    return np.array([add_product(strip, row, factors[k * STRIP]) for k, strip in enumerate(tile)])


_PRIMITIVES = {
    "load": lambda pointer: np.frombuffer(_QUAD.from_address(pointer.address)).copy(),
    "store": _store,
    "splat": lambda value: np.array((value,) * 4, float),
    "quad": lambda *values: np.array(values),
    "load_strip": lambda pointer: np.frombuffer(_STRIP.from_address(pointer.address)).copy(),
    "load_tile": lambda pointer: _tile(pointer).copy(),
    "store_tile": lambda pointer, tile: np.copyto(_tile(pointer), tile),
    "store_strip": lambda pointer, strip: np.copyto(np.frombuffer(_STRIP.from_address(pointer.address)), strip),
    "where": np.where,
    "smaller": lambda value, limit: np.where(value < limit, value, limit),
    "larger": lambda value, limit: np.where(value > limit, value, limit),
    "total": _total,
    "totals": lambda *quads: np.array([(q[0] + q[1]) + (q[2] + q[3]) for q in quads]),
    "least": _least,
    "lanes": lambda mask: sum(bit << lane for lane, bit in enumerate(mask.tolist())),
    "tagged": lambda quad, first, mask: (quad.view(np.int64) & ~mask | first + np.arange(4)).view(float),
    "bits_of_float": lambda value: struct.unpack("q", struct.pack("d", value))[0],
    "float_of_bits": lambda bits: np.uint64(bits & _WORD).view(float),
    "as_ints": lambda pointer: Ints(pointer.address),
    "unsigned_max": lambda a, b: max(a & _WORD, b & _WORD),
    "trailing_zeros": lambda word: (word & -word).bit_length() - 1,
    "bit_count": lambda word: int(word).bit_count(),
    "mirrored_bytes": lambda word: int.from_bytes(int(f"{word & _WORD:064b}"[::-1], 2).to_bytes(8, "big"), "little"),
    "keep_loop": lambda: None,
    "registers": lambda walk: walk.registers,
    "math": SimpleNamespace(sqrt=np.sqrt, copysign=np.copysign, log=np.log, inf=np.inf),
}


class Emulator:
    """Copies of a routine and of all that it can reach, as attributes. Setting one replaces it in all its callers."""

    def __init__(self, entry, *, fused):
        primitives = _PRIMITIVES | {"multiply_add": _fused if fused else lambda x, y, z: x * y + z}
        primitives["add_product"] = lambda z, x, y: primitives["multiply_add"](x, np.full(STRIP, y), z)
        primitives["add_outer"] = partial(_add_outer, primitives["add_product"], "f8")
        primitives["add_outer_of_singles"] = partial(_add_outer, primitives["add_product"], "f4")
        modules, copies = {}, {}

        def copy(function):
            fresh = function.__module__ not in modules
            names = modules.setdefault(function.__module__, dict(function.__globals__))
            copies.setdefault(function, FunctionType(function.__code__, names, closure=function.__closure__))
            for name, value in function.__globals__.items() if fresh else ():
                if name in primitives:
                    names[name] = primitives[name]
                elif isinstance(value, FunctionType) and value.__module__.startswith("pspace."):
                    names[name] = copy(value)
            return copies[function]

        copy(entry)
        vars(self)["_modules"] = list(modules.values())

    def _holders(self, name):
        if holders := [names for names in self._modules if name in names]:
            return holders
        raise AttributeError(name)

    def __getattr__(self, name):
        return self._holders(name)[0][name]

    def __setattr__(self, name, value):
        for names in self._holders(name):
            names[name] = value
