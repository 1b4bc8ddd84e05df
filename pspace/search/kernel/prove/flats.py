"""Proofs that two hyperplanes are one on a flat of the whole space, or are not. All of it is exact, modulo primes.

They are one just if their integer rows and those that make the flat are dependent. Rows that are independent modulo
any prime are independent. Rows that are dependent modulo primes whose product passes Hadamard's bound are dependent.
"""

from pspace.search.kernel.access import copy_floats
from pspace.search.kernel.counting.layout import Flat, FlatCounter
from pspace.search.kernel.jit.machine import Floats, keep_loop, lanes, load, multiply_add, splat, store, where
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.prove.ties import PRIME_BITS, reduced


@inline
def pivot_coordinate(a: FlatCounter, flat: Flat, size: int, index: int) -> int:
    """A coordinate in which a row is not zero, or -1."""
    found = -1
    for k in range(size):
        keep_loop()
        found = k if flat.rows[k * a.pitch + index] != 0.0 else found
    return found


@inline
def restrict_rows(a: FlatCounter, flat: Flat, size: int, index: int, coordinate: int) -> None:
    """Lemma: the next flat gets the rows before `index`, on that hyperplane, which is not zero in `coordinate`."""
    prime, inverse = splat(a.prime), splat(1.0 / a.prime)
    pivots = flat.rows + coordinate * a.pitch
    pivot = splat(pivots[index])
    for k in range(size - 1):
        keep_loop()
        source, target = flat.rows + (k + (k >= coordinate)) * a.pitch, (flat + 1).rows + k * a.pitch
        factor = splat(-source[index])
        for j in range(0, index, 4):
            keep_loop()
            store(target + j, reduced(multiply_add(load(source + j), pivot, load(pivots + j) * factor), prime, inverse))


@routine
def are_independent(a: FlatCounter, flat: Flat, size: int, count: int) -> bool:
    """Lemma: if this is true, a flat's first rows are independent. It overwrites the rows of the flats above it."""
    for step in range(count):
        coordinate = pivot_coordinate(a, flat + step, size - step, count - 1 - step)
        if coordinate < 0:
            return False
        if step + 1 < count:
            restrict_rows(a, flat + step, size - step, count - 1 - step, coordinate)
    return True


@inline
def are_parallel(a: FlatCounter, flat: Flat, size: int, first: int, second: int) -> bool:
    """Modulo the prime. The first row is not zero."""
    pivots, nonzero = flat.rows + pivot_coordinate(a, flat, size, first) * a.pitch, 0
    for k in range(size):
        keep_loop()
        row = flat.rows + k * a.pitch
        minor = splat(row[first] * pivots[second] - row[second] * pivots[first])
        nonzero |= lanes(abs(reduced(minor, splat(a.prime), splat(1.0 / a.prime))) > splat(0.0))
    return not nonzero


@routine
def eliminate(a: FlatCounter, group: int, name: int, depth: int) -> int:
    """Make a hyperplane the pivot row at a depth, and give a bit for each prime for which that is not zero.

    Lemma: a bit is set just if this row and those at the earlier depths are independent modulo that prime.
    """
    width, primes = 4 * a.size, load(a.primes + 4 * group)
    inverses, zero = splat(1.0) / primes, splat(0.0)
    rows: Floats = a.pivot_rows + group * a.size * width
    columns: Floats = a.pivot_columns + group * a.size * width
    row = rows + depth * width
    copy_floats(a.residues + (group * a.flats.count + name) * width, row, width)
    for step in range(0, depth * width, width):
        keep_loop()
        pivot = factor = zero
        for k in range(0, width, 4):
            keep_loop()
            pivot = multiply_add(load(rows + (step + k)), load(columns + (step + k)), pivot)
            factor = multiply_add(load(row + k), load(columns + (step + k)), factor)
        for k in range(0, width, 4):
            keep_loop()
            combined = multiply_add(load(row + k), pivot, -factor * load(rows + (step + k)))
            store(row + k, reduced(combined, primes, inverses))
    unseen = splat(1.0)
    for k in range(0, width, 4):
        keep_loop()
        first = where(abs(load(row + k)) > zero, unseen, zero)
        store(columns + (depth * width + k), first)
        unseen = unseen - first
    return lanes(unseen < splat(0.5))


@routine
def are_one(a: FlatCounter, depth: int, first: int, second: int) -> bool:
    """Lemma: this is true just if two hyperplanes are the same on the flat of the first `depth` of the `path`."""
    bits = a.bits[first] + a.bits[second]
    for step in range(depth):
        keep_loop()
        bits += a.bits[a.path[step]]
    for group in range(a.groups if a.unchanged < a.size else 0):
        keep_loop()
        a.eliminated[group] = min(a.eliminated[group], a.unchanged)
    a.unchanged = a.size
    for group in range(1 + int(bits / (4 * PRIME_BITS))):
        for step in range(a.eliminated[group], depth):
            eliminate(a, group, a.path[step], step)
        a.eliminated[group], a.effort = depth, a.effort - 4 * a.size * depth
        eliminate(a, group, first, depth)
        if eliminate(a, group, second, depth + 1):
            return False
    return True
