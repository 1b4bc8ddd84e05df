"""Names for the places in the kernel's memory, and for what they mean. Suggestions and proofs both use them."""

from pspace.search.kernel.jit.machine import (
    Floats,
    Ints,
    Quad,
    as_ints,
    keep_loop,
    load,
    multiply_add,
    splat,
    store,
    total,
    totals,
)
from pspace.search.kernel.jit.routines import inline
from pspace.search.kernel.layout import ON, Cell, Space, Walk

WIDE = 64  # the least size that counts as wide


@inline
def is_wide(w: Walk) -> bool:
    return w.wide == 1


@inline
def is_bare(w: Walk, cell: Cell) -> bool:
    return is_wide(w) and cell.is_bare == 1


@inline
def is_neuron(w: Walk, item: int) -> bool:
    return item >= w.first_neuron


@inline
def is_opener(w: Walk, cell: Cell, item: int) -> bool:
    """Whether an item is the next coordinate of a chart."""
    return item == w.openers[cell.opened]


@inline
def is_coordinate_wall(w: Walk, wall: int) -> bool:
    return wall < w.always


@inline
def is_on(pattern: Ints, neuron: int) -> int:
    return (pattern[neuron >> 6] >> (neuron & 63)) & 1


@inline
def leader_of(w: Walk, node: int) -> int:
    """The entry against which an entry of a maximum is tested, or -1 for any other node."""
    return w.leaders[node] if 0 <= node < w.neurons else -1


@inline
def set_bit(pattern: Ints, neuron: int, bit: int) -> None:
    pattern[neuron >> 6] = pattern[neuron >> 6] & ~(1 << (neuron & 63)) | bit << (neuron & 63)


@inline
def note_tie(w: Walk, cell: Cell, neuron: int, tie: int) -> None:
    w.ties[2 * cell.ties], w.ties[2 * cell.ties + 1] = neuron, tie
    cell.ties += 1


@inline
def note_grazing(cell: Cell, verdict: int, tie: int, touches: int) -> None:
    """For the finding on a neuron that does not cut the cell."""
    cell.grazed |= (tie >= 0) | (touches & (verdict == ON))


@inline
def slot(w: Walk, cell: Cell, row: int) -> Floats:
    """A row of the dictionary. Its entries are four apart."""
    return cell.table + (((row >> 2) + 1) * w.block + (row & 3))


@inline
def wall_at(w: Walk, cell: Cell, row: int) -> int:
    """The wall whose slack a row is."""
    if is_bare(w, cell):
        return cell.walls[row]
    return as_ints(slot(w, cell, row))[4 * w.size + 4]


@inline
def listed_wall(w: Walk, cell: Cell, index: int) -> Ints:
    """A place in the cell's list of walls. ALWAYS pads the list to whole quads."""
    return cell.walls + index if is_wide(w) else as_ints(slot(w, cell, index)) + (4 * w.size + 8)


@inline
def variable(w: Walk, cell: Cell, index: int) -> int:
    """The wall of column 1, 2 and so on, and then of each row."""
    return cell.columns[index] if index < w.size else wall_at(w, cell, index - w.size)


@inline
def is_pinned(cell: Cell, column: int) -> bool:
    return cell.pinned != 0 and (cell.pinned >> column) & 1 == 1  # a cell that has any is not wide


@inline
def is_flat(w: Walk, cell: Cell, index: int) -> bool:
    """Whether a `variable` of a face is known to be constant."""
    return is_pinned(cell, index) if index < w.size else slot(w, cell, index - w.size)[4 * w.size] == 0.0


@inline
def is_side_of_box(w: Walk, wall: int) -> bool:
    """Such a wall's variable also stands for the opposite side."""
    return w.is_box == 1 and is_coordinate_wall(w, wall)


@inline
def passes_on(w: Walk, neuron: int) -> bool:
    """Whether a neuron's slope is not zero under the current pattern."""
    return (is_on(w.pattern, neuron) == 1) | (w.slopes[neuron] != 0.0)


@inline
def place_of(sources: Ints, count: int, neuron: int, place: int) -> int:
    """How many of `count` rising sources come before a neuron. The search starts from `place`."""
    while place > 0 and sources[place - 1] >= neuron:
        place -= 1
    while place < count and sources[place] < neuron:
        place += 1
    return place


@inline
def blocks(cell: Cell) -> int:
    return (cell.rows + 7) >> 2


@inline
def copy_floats(source: Floats, target: Floats, count: int) -> None:
    for k in range(0, count, 4):
        store(target + k, load(source + k))


@inline
def clear_floats(target: Floats, count: int) -> None:
    for k in range(0, count, 4):
        store(target + k, splat(0.0))


@inline
def dot(w: Space, row: Floats, point: Floats) -> float:
    products = load(row) * load(point)
    for k in range(4, w.pitch, 4):
        products = multiply_add(load(row + k), load(point + k), products)
    return total(products)


@inline
def length_of(w: Space, vector: Floats) -> float:
    """The sum of its entries' absolute values."""
    sums = abs(load(vector))
    for k in range(4, w.pitch, 4):
        sums = sums + abs(load(vector + k))
    return total(sums)


@inline
def list_slopes(w: Walk, row: Floats, coordinates: Ints) -> int:
    """List the coordinates of a box on which a row depends, and say how many."""
    count = 0
    for k in range(1, w.size):
        keep_loop()
        coordinates[count] = k
        count += row[k] != 0.0
    return count


@inline
def four_products(rows: tuple[Floats, Floats, Floats, Floats], vector: Floats, count: int) -> Quad:
    a = b = c = d = splat(0.0)
    for k in range(0, count, 4):
        entries = load(vector + k)
        a, b = multiply_add(load(rows[0] + k), entries, a), multiply_add(load(rows[1] + k), entries, b)
        c, d = multiply_add(load(rows[2] + k), entries, c), multiply_add(load(rows[3] + k), entries, d)
    return totals(a, b, c, d)


@inline
def four_dots(w: Walk, walls: Ints, point: Floats) -> Quad:
    """The `dot` of four walls' rows."""
    rows, pitch = w.rows, w.pitch
    return four_products(
        (rows + walls[0] * pitch, rows + walls[1] * pitch, rows + walls[2] * pitch, rows + walls[3] * pitch),
        point,
        pitch,
    )


@inline
def four_dots_of(matrix: Floats, vector: Floats, count: int) -> Quad:
    """The products of a vector with four rows of its length, which follow one another."""
    return four_products((matrix, matrix + count, matrix + 2 * count, matrix + 3 * count), vector, count)
