"""Why work goes to exact arithmetic, and what would help. Each is a reason for `Fallbacks`."""

from pspace.model.problem import Problem
from pspace.search.kernel.coordinates import first_coordinates
from pspace.search.kernel.rounding import MOST_WEIGHTS, dense_sizes

NEAR_TIES = (
    "neurons come nearer to the corners of regions than floats can tell; "
    "if the weights are meant to tie, round them to fewer digits, or give them as fractions"
)
WIDE_TIES = (
    "neurons touch the rim of a box of many dimensions, where floats prove no ties; "
    "moving the box's sides a little, as from 0:1 to 0.001:0.999, may help"
)
ZERO_FORMS = (
    "the terms of some neurons cancel exactly, or entries of a maximum are equal, in a network too large to prove that "
    "modulo primes; small random changes to the weights, or to a flat background, remove such ties"
)
BLURRED_FORMS = (
    "the terms of some neurons cancel so nearly that their error bounds say little; "
    "a smaller domain may help, as may merging neurons that are almost equal"
)


def obstacle(problem: Problem) -> str | None:
    """For a problem that the kernel does not take. None if there is next to nothing to search."""
    if not problem.axes or not problem.neurons:
        return None
    if not (coordinates := first_coordinates(problem)):
        return "the domain is unbounded, and the last neurons read a direction that the earlier ones do not; give a box"
    if sum(dense_sizes(problem.circuit, coordinates.size)) > MOST_WEIGHTS:
        return (
            f"the layers would take more than {MOST_WEIGHTS:,} floats; "
            "take a small domain of few dimensions, such as a slice through three inputs"
        )
    return "a leaky slope is too large or too small for floats; use one from 2^-60 to 2^18 in size, or zero"
