"""The bytes that the kernel takes, so that a problem which does not fit is refused before they are taken."""

from pspace.model.circuit import Circuit
from pspace.search.kernel.coordinates import KernelCoordinates

FIRST_CAPACITY = 64  # of a stack, in cells and in rows
LIMB_COPIES = 4  # a layer in limbs takes about so many times its floats, beside those
EXACT_ENTRY = 160  # while a weight on the input is changed to the kernel's coordinates
WORKING_COPIES = 3  # of the layer that is being rounded
COLUMNS = 2**22


def rounding_bytes(circuit: Circuit, floats: list[int]) -> int:
    """Those that are needed only for a while, given the floats in each layer."""
    passing = (
        8 * WORKING_COPIES * own + EXACT_ENTRY * each.direct.size
        for own, each in zip(floats, circuit.hidden, strict=True)
    )
    return max(passing)


def body_floats(size: int, rows: int) -> int:
    """Of a cell that has a table."""
    return 6 * ((size + 4) & ~3) + (rows // 4 + 2) * 4 * (size + 3)


def walk_bytes(
    neurons: int, coordinates: KernelCoordinates, cells: int = FIRST_CAPACITY, rows: int = FIRST_CAPACITY
) -> int:
    """Two sets of forms, the two walls of each neuron and coordinate, and the stack."""
    size, body = coordinates.size, body_floats(coordinates.size, rows)
    stack = cells * body // 2  # those low on it have few rows, and pages that are never written take no memory
    if coordinates.is_wide:
        stack = 2 * body + cells * (size + rows) + 2 * size * min(rows, size)
    return 8 * ((4 * neurons + 2 * size) * (size + 4) + 32 * neurons + stack) + COLUMNS
