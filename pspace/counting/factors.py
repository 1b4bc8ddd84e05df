"""Counts that need only numbers of regions. Each is a product of the numbers of some smaller problems, its factors.

The factors' positions follow one another in one long range, so workers and checkpoints treat them as one search.
"""

import math
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pspace.counting.collector import Flush
from pspace.counting.products import groups_of
from pspace.definitions.definition import Definition, blamed, no_regions
from pspace.geometry.stream import Stream
from pspace.model.network import Network, checked_network
from pspace.model.problem import Problem, in_turn
from pspace.search.arrangement import is_arrangement
from pspace.search.engines import expect_much_work
from pspace.search.flat_stream import FlatStream

Numbers: TypeAlias = Counter[int]  # of regions, by codimension

MOST_CODIMENSIONS = 10_000  # a product has a long number for each
LONG_SECONDS = 1.0  # after which small factors prove to be many enough for the kernel


class Factor(NamedTuple):
    problem: Problem
    start: int  # of its positions
    has_faces: bool  # whether they are wanted

    @property
    def stop(self) -> int:
        return self.start + (1 << self.problem.neurons)

    def stream(self, start: int, stop: int, first_pass: bool) -> Stream | FlatStream:
        """Between two of its own positions. An arrangement is searched for faces only in a second pass."""
        if first_pass and is_arrangement(self.problem):
            return FlatStream(self.problem, start, stop)
        return Stream(self.problem, start, stop, lower_dimensional=self.has_faces, may_count=True)


class Product(NamedTuple):
    """One count. The first two are as in `Splitting`."""

    cuts: int
    faces: Counter[int]
    powers: dict[int, int]  # by factor
    has_faces: bool

    def value(self, numbers: list[Numbers]) -> Numbers:
        """From the factors' numbers so far. A factor that has not begun has a region all the same."""
        least = int(len(self.powers) > 1)
        terms = [(Counter({0: 1, codimension: 1}), times) for codimension, times in self.faces.items()]
        terms += [(numbers[index] | Counter({0: least}), power) for index, power in self.powers.items()]
        if not self.has_faces or not any(any(term) for term, _ in terms):
            return Counter({0: math.prod(term[0] ** power for term, power in terms) << self.cuts})
        from flint import fmpz_poly

        polynomial = fmpz_poly([1 << self.cuts])
        for term, power in terms:
            polynomial *= fmpz_poly([term[k] for k in range(max(term, default=0) + 1)]) ** power
        return +Counter(dict(enumerate(map(int, polynomial.coeffs()))))


@dataclass(eq=False)
class Factors:
    """The `products` of some definitions, by label."""

    factors: list[Factor] = field(default_factory=list)
    products: dict[str, Product] = field(default_factory=dict)

    @staticmethod
    def of(definitions: Mapping[str, Definition], problem: Problem) -> "Factors | None":
        """None unless every definition needs only a number. It does not depend on their order."""
        if problem.required or not all(each._may_need_only_a_number() for each in definitions.values()):
            return None
        networks: dict[str, Network] = {}
        for label, definition in sorted(definitions.items()):
            with blamed(definition):
                if (network := definition.same_count_as(no_regions(problem))) is None:
                    return None
                if checked_network(network).inputs != problem.network.inputs:
                    raise ValueError(f"same_count_as must give a network with {problem.network.inputs} inputs")
            networks[label] = network
        found = Factors()
        for network in dict.fromkeys(networks.values()):
            labels = [label for label in networks if networks[label] is network]
            product = found._add(network, problem, any(definitions[label].lower_dimensional for label in labels))
            if product.has_faces and sum(k * n for k, n in product.faces.items()) > MOST_CODIMENSIONS:
                return None
            found.products |= {each: product._replace(has_faces=definitions[each].lower_dimensional) for each in labels}
        return found

    def _add(self, network: Network, problem: Problem, has_faces: bool) -> Product:
        larger, cuts, faces = groups_of(network, problem.domain) or ([(network, problem.domain, 1)], 0, Counter())
        powers = {}
        for part, domain, copies in larger:
            own = problem if part is problem.network else Problem(part, domain, problem.engine)
            powers[len(self.factors)] = copies
            self.factors.append(Factor(own, self.factors[-1].stop if self.factors else 0, has_faces))
        return Product(cuts, faces, powers, has_faces)

    @property
    def outline(self) -> list[Any]:
        """What positions mean, as JSON data."""
        return [[each.problem.neurons, is_arrangement(each.problem)] for each in self.factors]

    def at(self, position: int) -> int:
        """The index of the factor that has a position."""
        return bisect_right(self.factors, position, key=lambda factor: factor.start) - 1


def numbers_in(stream: Stream | FlatStream) -> Generator[Numbers, None, None]:
    """The numbers of a factor's regions, in place of each batch."""
    if isinstance(stream, FlatStream):
        yield from stream
        return
    unlisted = 0
    for batch in stream:
        found = Counter(dict(enumerate(np.bincount(stream.problem.dimension - batch.dimensions).tolist())))
        found[0], unlisted = found[0] + stream.unlisted - unlisted, stream.unlisted
        yield +found


class FactorStream:
    """The stream and the collector of a range of the factors' positions. It has counted those before `position`."""

    full = False

    def __init__(self, factors: Factors, start: int, stop: int, first_pass: bool) -> None:
        self._factors, self._first_pass = factors, first_pass
        self.position, self.stop = start, stop
        self._numbers: dict[int, Numbers] = {}  # by factor
        self._current: tuple[Factor, Stream | FlatStream] | None = None

    def positions(self) -> Generator[int, None, None]:
        began = time.monotonic()
        while self.position < self.stop:
            factor = self._factors.factors[index := self._factors.at(self.position)]
            if time.monotonic() > began + LONG_SECONDS:
                expect_much_work(factor.problem)
            ends = self.position - factor.start, min(self.stop, factor.stop) - factor.start
            self._current = factor, (stream := factor.stream(*ends, self._first_pass))
            with closing(steps := numbers_in(stream)):
                for found in steps:
                    self._numbers.setdefault(index, Counter()).update(found)
                    self.position = factor.start + stream.position
                    yield self.position
            self._current = None
            if self.position < self.stop:
                list(in_turn([factor.problem]))

    def flush(self) -> Flush:
        numbers, self._numbers = self._numbers, {}
        return Flush({"numbers": numbers}, {})

    def split(self) -> tuple[int, int] | None:
        """Give up the later half of the factors, or else a part of the last. Returns that range, if there is one."""
        first, last = map(self._factors.at, (self.position, self.stop - 1))
        if first < last:
            cut = self._factors.factors[(first + last + 1) // 2].start
        elif self._current and (given := self._current[1].split()):
            cut = self._current[0].start + given[0]
        else:
            return None
        given, self.stop = (cut, self.stop), cut
        return given
