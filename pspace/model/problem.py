"""A network and a domain, reduced exactly to the fewest coordinates in which to search."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import eq
from typing import Any, TypeVar, cast

import numpy as np
from gmpy2 import mpq

from pspace.exact.forms import opposite
from pspace.exact.matrix import Matrix, independent_rows
from pspace.exact.rationals import Array, Vector
from pspace.exact.simplex import Polyhedron
from pspace.model.circuit import Circuit, RecentSums
from pspace.model.condition import required_bits, with_condition
from pspace.model.domain import Domain, restricted
from pspace.model.hull import Hull
from pspace.model.network import Network
from pspace.support.errors import InputError

T = TypeVar("T")

ENGINES = ("auto", "reference", "compiled")
FEW_COORDINATES = 8  # so few are not worth reducing


class Problem:
    """What all work on one network and one domain shares, with the `engine` that is to do it.

    The search uses only the hull coordinates in `axes`, and holds the others at zero. Each of those is unbounded,
    and can be traded for the axes without changing any neuron or side. So it adds one to every region's dimension.

    The `neurons` are the network's, and then one for each comparison of the domain's condition. Every pattern ends in
    the bits that are `required` of those, which the public names `pattern`, `patterns` and `position` leave out.
    """

    doubts: Array | None = None  # see `StandIn`

    def __init__(self, network: Network, domain: Domain | None = None, engine: str = "auto") -> None:
        if engine not in ENGINES:
            raise InputError(f"there is no engine {engine!r}; choose from {', '.join(ENGINES)}")
        domain = restricted(network, domain)
        if network.input_ranges:
            network.input_ranges.admit(domain)
        self.network = network
        self.domain = domain.fitted(network.inputs)
        self.hull = Hull.of(self.domain, network.inputs)
        self.condition, self.required = self.domain.where, required_bits(self.domain.where)
        self.neurons = network.neurons + len(self.required)
        self.dimension = self.hull.dimension
        self.engine = engine
        self._derived: dict[Callable[[Problem], Any], Any] = {}

    def __reduce__(self) -> tuple[type["Problem"], tuple[Network, Domain, str]]:
        return Problem, (self.network, self.domain, self.engine)

    def derived(self, make: Callable[["Problem"], T]) -> T:
        """What `make` gives for this problem. It is kept, so it must not refer to the problem, but weakly."""
        if make not in self._derived:
            self._derived.setdefault(make, make(self))
        return cast(T, self._derived[make])

    @property
    def searched(self) -> Network:
        """The network with all the `neurons`."""
        return with_condition(self.network, self.domain.where)

    @cached_property
    def circuit(self) -> Circuit:
        return Circuit(self.searched, self.hull.embedding)

    @property
    def unbounded_coordinates(self) -> list[int]:
        return [k for k, (lo, hi) in enumerate(self.hull.sides) if lo is None and hi is None]

    def readers_of_unbounded(self) -> Array:
        """The weights on the `unbounded_coordinates`, of each neuron and row of the domain that reads the input."""
        readers = [stage.direct.column_range(0, self.dimension) for stage in self.circuit.hidden]
        rows = [reader.dense_numerators()[np.unique(reader.rows)] for reader in readers]
        rows.append(np.array(self.hull.rows, object).reshape(-1, self.dimension + 1)[:, :-1])
        return np.concatenate(rows)[:, self.unbounded_coordinates]

    @cached_property
    def axes(self) -> list[int]:
        if len(free := self.unbounded_coordinates) <= FEW_COORDINATES:
            return list(range(self.dimension))
        needed = {free[k] for k in independent_rows(self.readers_of_unbounded().T)}
        return sorted(set(range(self.dimension)).difference(free) | needed)

    @cached_property
    def seed(self) -> Array:
        """The circuit's sources as forms in the axes."""
        return self.circuit.seed([*self.axes, self.dimension])

    @cached_property
    def recent_sums(self) -> RecentSums:
        return RecentSums(self.circuit, self.seed)

    @cached_property
    def search_hull(self) -> Hull:
        """The domain in the axes, with its embedding in the hull."""
        columns = [*self.axes, self.dimension]
        return Hull(
            Matrix.of(self.seed[:-1]),
            tuple(self.hull.sides[k] for k in self.axes),
            tuple(tuple(row[k] for k in columns) for row in self.hull.rows),
        )

    @cached_property
    def root(self) -> Polyhedron:
        """The domain in the axes."""
        return self.search_hull.polyhedron()

    @property
    def spare_dimensions(self) -> int:
        return self.dimension - len(self.axes)

    def admits(self, prefix: Sequence[int]) -> bool:
        """Whether the start of a pattern has the `required` bits, as far as it goes."""
        return all(map(eq, prefix[self.network.neurons :], self.required))

    def neuron_forms(self, pattern: Sequence[int]) -> Iterator[list[int]]:
        """A positive multiple of each neuron's test under a pattern, as a form in the axes."""
        for tests in self.circuit.tests(self.seed, pattern):
            yield from tests.tolist()

    def walls(self, pattern: Sequence[int]) -> list[list[int]]:
        """The `neuron_forms`, each signed so that it is not negative on the pattern's region."""
        signed = zip(self.circuit.senses(pattern), self.neuron_forms(pattern), strict=True)
        return [form if sense else opposite(form) for sense, form in signed]

    def hull_point(self, point: Vector) -> Vector:
        """The hull coordinates of a point in the axes."""
        given = dict(zip(self.axes, point, strict=True))
        return tuple(given.get(k, mpq(0)) for k in range(self.dimension))


def in_turn(problems: Iterable[Problem]) -> Iterator[Problem]:
    """Each problem, whose circuit and kernel are freed when the next is asked for. A union may have thousands."""
    for problem in problems:
        yield problem
        problem._derived = {}
        for name in ("circuit", "seed", "recent_sums", "search_hull", "root"):
            vars(problem).pop(name, None)
