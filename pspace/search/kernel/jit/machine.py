# mypy: disable-error-code="empty-body"
"""Raw pointers, vectors of four floats and structures for numba, which has none of its own.

The kernel's loops are a few elements long, too short for a compiler to vectorise, so they are written on `Quad`s.
These become LLVM's portable vector operations, with IEEE rounding. The classes here only describe compiled values.
"""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self, TypeVar, get_type_hints

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from pspace.search.kernel.jit.debug import DEBUG, checked

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound="Struct")

_I32, _I64, _F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_QUAD, _QUAD_BITS, _MASK = ir.VectorType(_F64, 4), ir.VectorType(_I64, 4), ir.VectorType(ir.IntType(1), 4)
# A strip takes four of the processor's registers. Its features are part of the key of compiled code.
STRIP = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16
_STRIP, _REGISTER = ir.VectorType(_F64, STRIP), ir.VectorType(_F64, STRIP // 4)
_TILE = ir.ArrayType(_REGISTER, 12)


class Quad:
    """Four float64 lanes."""

    def __add__(self, other: "Quad") -> "Quad": ...
    def __sub__(self, other: "Quad") -> "Quad": ...
    def __mul__(self, other: "Quad") -> "Quad": ...
    def __truediv__(self, other: "Quad") -> "Quad": ...
    def __neg__(self) -> "Quad": ...
    def __abs__(self) -> "Quad": ...
    def __lt__(self, other: "Quad") -> "Mask": ...
    def __gt__(self, other: "Quad") -> "Mask": ...


class Strip:
    """`STRIP` float64 lanes, for matrix products."""

    def __add__(self, other: "Strip | float") -> "Strip": ...
    def __sub__(self, other: "Strip") -> "Strip": ...
    def __mul__(self, factor: float) -> "Strip": ...
    def __abs__(self) -> "Strip": ...


class Tile:
    """Three strips, which stay in registers while products are added to them."""


class Mask:
    """Four truth values. A comparison with NaN is false."""


class Floats:
    """A pointer to float64 values."""

    def __add__(self, offset: int) -> "Floats": ...
    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Ints:
    """A pointer to int64 values."""

    def __add__(self, offset: int) -> "Ints": ...
    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class Struct:
    """A pointer to a structure whose fields are a subclass's annotations, eight bytes each."""

    def __add__(self, offset: int) -> Self: ...

    @classmethod
    def allocate(cls, count: int = 1) -> Any:
        """Zeroed structures that Python can fill. A pointer field takes an address."""
        struct: type = cls
        return np.zeros(count, _record_type(struct))


@cache
def _record_type(struct: type) -> Any:
    return np.dtype([(name, "f8" if kind is float else "i8") for name, kind in get_type_hints(struct).items()])


class _MachineValue(types.Type):  # type: ignore[misc]
    def __init__(self, described: type, machine_type: Any) -> None:
        self.machine_type = machine_type
        super().__init__(described.__name__)


class _Pointer(types.Type):  # type: ignore[misc]
    """A pointer to structures. Reading a field in `constants` costs nothing, and specialises the code that does so."""

    machine_type = _I64.as_pointer()

    def __init__(self, struct: type, constants: dict[str, int] | None = None) -> None:
        self.fields, self.constants = get_type_hints(struct), constants or {}
        super().__init__("_".join([struct.__name__, *map(str, self.constants.values())]))


@register_model(_MachineValue)
@register_model(_Pointer)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.machine_type)


_TYPES = {
    int: types.int64,
    float: types.float64,
    type(None): types.none,
    Quad: _MachineValue(Quad, _QUAD),
    Strip: _MachineValue(Strip, _STRIP),
    Tile: _MachineValue(Tile, _TILE),
    Mask: _MachineValue(Mask, _MASK),
    Floats: _MachineValue(Floats, _F64.as_pointer()),
    Ints: _MachineValue(Ints, _I64.as_pointer()),
}


def _numba_type(described: type) -> Any:
    return _TYPES.get(described) or _Pointer(described)


def _define(function: Any, arguments: list[Any], result: Any, build: Callable[..., Any]) -> None:
    """Make compiled calls of `function` on these types emit what `build` does with an LLVM builder."""
    signature = _numba_type(result)(*map(_numba_type, arguments))
    template = type("Template", (templates.ConcreteTemplate,), {"key": function, "cases": [signature]})
    templates.infer_global(function, types.Function(template))

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.numba_context = context  # for `_read` and `_write`
        built = build(builder, *values)
        return context.get_dummy_value() if result is type(None) else built

    lower_builtin(function, *signature.args)(lower)


def _primitive(build: Callable[..., Any]) -> Callable[[F], F]:
    def define(function: F) -> F:
        *arguments, result = get_type_hints(function).values()
        _define(function, arguments, result, build)
        return function

    return define


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _step(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.gep(pointer, [offset], inbounds=not DEBUG)


def _read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(checked(builder.numba_context, builder, pointer, kind), align=8)


def _write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, checked(builder.numba_context, builder, pointer, value.type), align=8)


def _shuffle(builder: Any, left: Any, right: Any, *lanes: int) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_I32, len(lanes))(lanes))


def _splat(builder: Any, value: Any, lanes: int = 4) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return _shuffle(builder, first, first, *[0] * lanes)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _fold(builder: Any, quad: Any, combine: Callable[..., Any]) -> Any:
    pairs = combine(builder, quad, _shuffle(builder, quad, quad, 2, 3, 0, 1))
    return combine(builder, *(builder.extract_element(pairs, _I32(lane)) for lane in (0, 1)))


def _totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    ab, cd = (
        builder.fadd(_shuffle(builder, x, y, 0, 4, 2, 6), _shuffle(builder, x, y, 1, 5, 3, 7))
        for x, y in ((a, b), (c, d))
    )
    return builder.fadd(_shuffle(builder, ab, cd, 0, 1, 4, 5), _shuffle(builder, ab, cd, 2, 3, 6, 7))


def _quad(builder: Any, *lanes: Any) -> Any:
    built = _QUAD(None)
    for index, lane in enumerate(lanes):
        built = builder.insert_element(built, lane, _I32(index))
    return built


def _tagged(builder: Any, quad: Any, first: Any, tag_mask: Any) -> Any:
    kept = builder.and_(builder.bitcast(quad, _QUAD_BITS), _splat(builder, builder.not_(tag_mask)))
    return builder.bitcast(builder.or_(kept, builder.add(_splat(builder, first), _QUAD_BITS([0, 1, 2, 3]))), _QUAD)


def _parts(builder: Any, pointer: Any, count: int, lanes: int = _REGISTER.count) -> list[Any]:
    return [_step(builder, pointer, _I64(k * lanes)) for k in range(count)]


def _load_tile(builder: Any, pointer: Any) -> Any:
    return cgutils.pack_array(builder, [_read(builder, part, _REGISTER) for part in _parts(builder, pointer, 12)])


def _store_tile(builder: Any, pointer: Any, tile: Any) -> None:
    for k, part in enumerate(_parts(builder, pointer, 12)):
        _write(builder, part, builder.extract_value(tile, k))


def _add_outer(builder: Any, tile: Any, weights: Any, factors: Any, kind: Any = _F64) -> Any:
    """One register of weights at a time. With all four loaded, AVX2 is a register short, and spills a sum."""
    lanes, name = _REGISTER.count, f"llvm.fmuladd.v{_REGISTER.count}f64"
    spread = [_splat(builder, _read(builder, each, _F64), lanes) for each in _parts(builder, factors, 3, STRIP)]
    for k, part in enumerate(_parts(builder, weights, 4, lanes if kind is _F64 else lanes // 2)):
        row = builder.fpext(_read(builder, part, ir.VectorType(kind, lanes)), _REGISTER)
        for place, factor in zip(range(k, 12, 4), spread, strict=True):
            sums = _call(builder, name, _REGISTER, row, factor, builder.extract_value(tile, place))
            tile = builder.insert_value(tile, sums, place)
    return tile


def _call_code(builder: Any, code: Any, argument: Any) -> Any:
    convention, signature = builder.numba_context.call_conv, (types.int64, [types.int64])
    callee = builder.inttoptr(code, convention.get_function_type(*signature).as_pointer())
    status, result = convention.call_function(builder, callee, *signature, [argument])
    if DEBUG:
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
    return result


def _keep_loop(builder: Any) -> None:
    barrier = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(barrier, [], attrs=("convergent", "nounwind"))


for _operator, _name in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_operator, [Quad, Quad], Quad, getattr(ir.IRBuilder, _name))
_define(operator.neg, [Quad], Quad, ir.IRBuilder.fneg)
_define(abs, [Quad], Quad, lambda b, x: _call(b, "llvm.fabs.v4f64", _QUAD, x))
_define(operator.lt, [Quad, Quad], Mask, lambda b, x, y: b.fcmp_ordered("<", x, y))
_define(operator.gt, [Quad, Quad], Mask, lambda b, x, y: b.fcmp_ordered(">", x, y))
_define(operator.add, [Strip, Strip], Strip, ir.IRBuilder.fadd)
_define(operator.sub, [Strip, Strip], Strip, ir.IRBuilder.fsub)
_define(operator.add, [Strip, float], Strip, lambda b, x, y: b.fadd(x, _splat(b, y, STRIP)))
_define(operator.mul, [Strip, float], Strip, lambda b, x, y: b.fmul(x, _splat(b, y, STRIP)))
_define(abs, [Strip], Strip, lambda b, x: _call(b, f"llvm.fabs.v{STRIP}f64", _STRIP, x))
for _pointer, _element, _kind in ((Floats, float, _F64), (Ints, int, _I64)):
    _define(operator.add, [_pointer, int], _pointer, _step)
    _define(operator.getitem, [_pointer, int], _element, lambda b, p, i, kind=_kind: _read(b, _step(b, p, i), kind))
    _define(operator.setitem, [_pointer, int, _element], type(None), lambda b, p, i, x: _write(b, _step(b, p, i), x))


@_primitive(lambda b, p: _read(b, p, _QUAD))
def load(pointer: Floats) -> Quad: ...


@_primitive(_write)
def store(pointer: Floats, value: Quad) -> None: ...


@_primitive(_splat)
def splat(value: float) -> Quad: ...


@_primitive(_quad)
def quad(a: float, b: float, c: float, d: float) -> Quad: ...


@_primitive(lambda b, x, y, z: _call(b, "llvm.fmuladd.v4f64", _QUAD, x, y, z))
def multiply_add(x: Quad, y: Quad, z: Quad) -> Quad:
    """``x * y + z``, rounded once or twice as the processor allows."""


@_primitive(lambda b, p: _read(b, p, _STRIP))
def load_strip(pointer: Floats) -> Strip: ...


@_primitive(_write)
def store_strip(pointer: Floats, value: Strip) -> None: ...


@_primitive(lambda b, z, x, y: _call(b, f"llvm.fmuladd.v{STRIP}f64", _STRIP, x, _splat(b, y, STRIP), z))
def add_product(sums: Strip, values: Strip, factor: float) -> Strip:
    """Rounded as `multiply_add` is."""


@_primitive(_load_tile)
def load_tile(pointer: Floats) -> Tile: ...


@_primitive(_store_tile)
def store_tile(pointer: Floats, tile: Tile) -> None: ...


@_primitive(_add_outer)
def add_outer(tile: Tile, weights: Floats, factors: Floats) -> Tile:
    """To strip k, add a strip of weights times ``factors[k * STRIP]``. Rounded as `multiply_add` is."""


@_primitive(partial(_add_outer, kind=ir.FloatType()))
def add_outer_of_singles(tile: Tile, weights: Floats, factors: Floats) -> Tile:
    """The same for float32 weights, which take half the room."""


@_primitive(ir.IRBuilder.select)
def where(mask: Mask, chosen: Quad, otherwise: Quad) -> Quad: ...


@_primitive(_smaller)
def smaller(value: Quad, limit: Quad) -> Quad:
    """Each lane's minimum. A NaN in `value` gives `limit`."""


@_primitive(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
def larger(value: Quad, limit: Quad) -> Quad:
    """Each lane's maximum. A NaN in `value` gives `limit`."""


@_primitive(lambda b, x: _fold(b, x, ir.IRBuilder.fadd))
def total(value: Quad) -> float: ...


@_primitive(_totals)
def totals(a: Quad, b: Quad, c: Quad, d: Quad) -> Quad:
    """The `total` of each argument."""


@_primitive(lambda b, x: _fold(b, x, _smaller))
def least(value: Quad) -> float: ...


@_primitive(lambda b, mask: b.zext(b.bitcast(mask, ir.IntType(4)), _I64))
def lanes(mask: Mask) -> int:
    """Bit k is lane k."""


@_primitive(_tagged)
def tagged(value: Quad, first: int, tag_mask: int) -> Quad:
    """With `first`, `first` + 1 and so on in the low bits of the lanes, so that a minimum brings its index along."""


@_primitive(lambda b, x: b.bitcast(x, _I64))
def bits_of_float(value: float) -> int: ...


@_primitive(lambda b, x: b.bitcast(x, _F64))
def float_of_bits(bits: int) -> float: ...


@_primitive(lambda b, p: b.bitcast(p, _I64.as_pointer()))
def as_ints(pointer: Floats) -> Ints: ...


@_primitive(lambda b, x, y: _call(b, "llvm.umax.i64", _I64, x, y))
def unsigned_max(a: int, b: int) -> int: ...


@_primitive(lambda b, x: b.cttz(x, ir.IntType(1)(0)))
def trailing_zeros(word: int) -> int: ...


@_primitive(ir.IRBuilder.ctpop)
def bit_count(word: int) -> int: ...


@_primitive(_call_code)
def call_code(code: int, argument: int) -> int:
    """Call a function that was compiled apart, at the address that `cache.code_of` gave."""


@_primitive(lambda b, x: b.bswap(b.bitreverse(x)))
def mirrored_bytes(word: int) -> int:
    """The word with the bits of each byte reversed."""


@_primitive(_keep_loop)
def keep_loop() -> None:
    """Stop LLVM from unrolling or vectorising the loop around this call, which is too short to gain."""


def _field_address(context: Any, builder: Any, numba_type: Any, pointer: Any, name: str, kind: Any) -> Any:
    return checked(context, builder, _step(builder, pointer, _I64(list(numba_type.fields).index(name))), kind)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _Pointer

    def generic_resolve(self, pointer: Any, name: str) -> Any:
        return _numba_type(pointer.fields[name]) if name in pointer.fields else None


def _get_field(context: Any, builder: Any, numba_type: Any, pointer: Any, name: str) -> Any:
    if name in numba_type.constants:
        return _I64(numba_type.constants[name])
    machine_type = context.get_value_type(_numba_type(numba_type.fields[name]))
    return builder.load(_field_address(context, builder, numba_type, pointer, name, machine_type))


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    value = context.cast(builder, arguments[1], signature.args[1], _numba_type(signature.args[0].fields[name]))
    builder.store(value, _field_address(context, builder, signature.args[0], arguments[0], name, value.type))


lower_getattr_generic(_Pointer)(_get_field)
lower_setattr_generic(_Pointer)(_set_field)


def structure(struct: F) -> F:
    """Let compiled code step through arrays of a `Struct`."""
    fields = _I64(len(get_type_hints(struct)))
    _define(operator.add, [struct, int], struct, lambda b, p, i: _step(b, p, b.mul(i, fields)))
    return struct


def pointer_cast(struct: type[S], constants: Callable[[int], dict[str, int]]) -> Callable[[int, int], S]:
    """A compiled function from an address and a constant k to a `struct`, whose fields `constants(k)` are known."""

    def cast(_: Any, address: Any, variant: Any) -> Any:
        numba_type = _Pointer(struct, constants(variant.literal_value))
        return numba_type(types.int64, variant), lambda _, builder, __, values: builder.inttoptr(
            values[0], numba_type.machine_type
        )

    return intrinsic(prefer_literal=True)(cast)  # type: ignore[no-any-return]


def _registers(_: Any, owner: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if "pitch" not in owner.constants:
            return _get_field(context, builder, owner, values[0], "registers")
        return builder.bitcast(
            cgutils.alloca_once(builder, ir.ArrayType(_QUAD, 2 * owner.constants["pitch"])), _F64.as_pointer()
        )

    return _TYPES[Floats](owner), lower


# Scratch space of 8 * owner.pitch floats. Where the pitch is a constant, LLVM keeps it in registers.
registers: Callable[[Struct], Floats] = intrinsic(_registers)
