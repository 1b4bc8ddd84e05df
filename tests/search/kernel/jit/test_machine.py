"""The compiled primitives, structures and routines against numpy, and the debug mode's checks."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from pspace.search.kernel.jit import machine as m
from pspace.search.kernel.jit.debug import DEBUG, address_of
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.memory import Structure

needs_debug_mode = pytest.mark.skipif(not DEBUG, reason="needs PSPACE_KERNEL_DEBUG=1")


@m.structure
class Pair(m.Struct):
    whole: int
    real: float


class Holder(m.Struct):
    pitch: int
    floats: m.Floats
    ints: m.Ints
    pairs: Pair
    registers: m.Floats


as_holder = m.pointer_cast(Holder, lambda pitch: {"pitch": pitch} if pitch else {})


def on_memory(function, constant_pitch=0):
    """A routine of a `Holder` and an index, as a function of that index and the holder's fields."""
    entry = numba.njit(lambda address, index: function(as_holder(address, constant_pitch), index))

    def call(index=0, **fields):
        holder = Structure(Holder)
        holder.set(**fields)
        return entry(address_of(holder.memory), index)

    return call


@routine
def all_quads(h: Holder, _: int):
    x, y, z, out = m.load(h.floats), m.load(h.floats + 4), m.load(h.floats + 8), h.floats + 12
    for k, result in enumerate(
        (
            *(x + y, x - y, x * y, x / y, -x, abs(x)),
            *(m.smaller(x, y), m.larger(x, y), m.where(x < y, x, z), m.splat(h.floats[5]), m.totals(x, y, z, y)),
            m.quad(m.total(x), m.least(y), float(m.lanes(x < y)), float(m.lanes(x > y))),
            *(m.tagged(y, 8, 15), m.multiply_add(x, y, z)),
        )
    ):
        m.keep_loop()
        m.store(out + 4 * k, result)


@routine
def strips(h: Holder, _: int):
    x, y, out = m.load_strip(h.floats), m.load_strip(h.floats + m.STRIP), h.floats + 2 * m.STRIP
    m.store_strip(out, m.add_product(x, y, h.floats[3]))
    m.store_strip(out + m.STRIP, abs(x - y) * 2.0 + 1.0 + x)


def test_strips_agree_with_numpy():
    floats = np.zeros((4, m.STRIP))
    x, y = floats[0], floats[1]
    x[:], y[:] = np.arange(m.STRIP), np.arange(m.STRIP)[::-1] + 0.5
    on_memory(strips)(floats=floats)
    np.testing.assert_array_equal(floats[2:], [x + 3 * y, abs(x - y) * 2 + 1 + x])


@routine
def tiles(h: Holder, _: int):
    tile = m.add_outer(m.load_tile(h.floats), h.floats + 6 * m.STRIP, h.floats + 3 * m.STRIP)
    m.store_tile(h.floats, m.add_outer_of_singles(tile, h.floats + 7 * m.STRIP, h.floats + (3 * m.STRIP + 1)))


def test_tiles_agree_with_numpy():
    generator = np.random.default_rng(0)
    floats = generator.integers(-999, 999, (8, m.STRIP)).astype(float)
    singles = floats[7].view(np.float32)[: m.STRIP]
    singles[:] = generator.integers(-999, 999, m.STRIP)
    expected = floats.copy()
    expected[:3] += np.outer(floats[3:6, 0], floats[6]) + np.outer(floats[3:6, 1], singles)
    on_memory(tiles)(floats=floats)
    np.testing.assert_array_equal(floats, expected)


def test_quads_agree_with_numpy():
    call, generator = on_memory(all_quads), np.random.default_rng(0)
    for first in [1 / 3, 0.0, 5e-324, np.inf, np.nan] * 8:
        floats = generator.normal(size=(17, 4))
        floats[0, generator.integers(4)] = first
        call(floats=floats)
        x, y, z, *found, either = floats
        expected = [
            *(x + y, x - y, x * y, x / y, -x, abs(x)),
            *(np.fmin(x, y), np.fmax(x, y), np.where(x < y, x, z), [y[1]] * 4),
            [(q[0] + q[1]) + (q[2] + q[3]) for q in (x, y, z, y)],
            [(x[0] + x[2]) + (x[1] + x[3]), y.min(), (x < y) @ [1, 2, 4, 8], (x > y) @ [1, 2, 4, 8]],
            (y.view(np.int64) // 16 * 16 + [8, 9, 10, 11]).view(float),
        ]
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_allclose(either, x * y + z, rtol=0, atol=2.0**-48)


@routine
def all_words(h: Holder, word: int):
    h.ints[0], h.ints[1], h.ints[2] = m.trailing_zeros(word), m.mirrored_bytes(word), m.unsigned_max(word, 77)
    h.floats[0] = m.float_of_bits(word)
    h.ints[3], h.ints[4] = m.bits_of_float(h.floats[0]), m.as_ints(h.floats)[0]


def test_words_agree_with_numpy():
    call, ints = on_memory(all_words), np.zeros(5, np.int64)
    for word in [0, 1, 96, -(2**63), *np.random.default_rng(0).integers(-(2**63), 2**63, 20).tolist()]:
        call(word, ints=ints, floats=(floats := np.zeros(1)))
        bits = np.unpackbits(np.array([word]).view(np.uint8), bitorder="little")
        mirrored = np.packbits(bits).view(np.int64)[0]
        assert list(ints) == [[*bits, 1].index(1), mirrored, max(word, 77, key=lambda a: a % 2**64), word, word]
        assert floats.view(np.int64)[0] == word


@inline
def swapped(whole: int, real: float):
    return real, whole


@routine
def update_pair(h: Holder, index: int):
    pair, scratch = h.pairs + index, m.registers(h)
    real, whole = swapped(pair.whole, 3)  # the annotation makes this a float
    scratch[8 * h.pitch - 1] = pair.real
    pair.whole, pair.real = whole + h.pitch, real / 2 + scratch[8 * h.pitch - 1]


@pytest.mark.parametrize("constant_pitch", [0] if DEBUG else [0, 4])  # the debug mode keeps nothing in registers
def test_structures_are_numpys_records(constant_pitch):
    pairs = Pair.allocate(3)
    pairs[:] = [(1, 0.5), (2, 0.25), (3, 0.125)]
    on_memory(update_pair, constant_pitch)(1, pairs=pairs, pitch=8, registers=np.zeros(64))
    assert pairs.tolist() == [(1, 0.5), (2 + (constant_pitch or 8), 1.75), (3, 0.125)]


@routine
def read_float(h: Holder, index: int):
    return h.floats[index]


@inline
def write_int(h: Holder, index: int):
    (h.ints + 100)[index - 100] = 1


@routine
def read_quad(h: Holder, index: int):
    return m.total(m.load(h.floats + index))


@routine
def write_quad(h: Holder, index: int):
    m.store(h.floats + index, m.splat(1.0))


@routine
def write_field(h: Holder, index: int):
    (h.pairs + index).real = 1.0


@needs_debug_mode
@pytest.mark.parametrize(
    ("access", "last"), [(read_float, 7), (write_int, 7), (read_quad, 4), (write_quad, 4), (write_field, 3)]
)
def test_an_access_just_outside_its_array_raises(access, last):
    call, around = on_memory(access), np.zeros(24)
    fields = dict.fromkeys(["floats", "ints", "pairs"], around[8:16])
    for index in (0, last):
        call(index, **fields)
    for index, given in [(-1, fields), (last + 1, fields), (0, {})]:
        with pytest.raises(IndexError, match=f"{access.__name__} went outside"):
            call(index, **given)
    assert not around[:8].any()
    assert not around[16:].any()


@needs_debug_mode
def test_the_debug_mode_has_its_own_compiled_code(tmp_path):
    script = "import pspace.search.modular as r, pspace.model.problem as p, pspace\n"
    script += "r.ModularCircuit(p.Problem(pspace.build.random('2-5-1')))._mixer"
    for mode in "01":
        settings = {"PSPACE_CACHE_DIR": str(tmp_path), "PSPACE_KERNEL_DEBUG": mode}
        subprocess.run([sys.executable, "-P", "-c", script], env=os.environ | settings, check=True)
    assert len(list(tmp_path.glob("*.code"))) == 2
