"""A search in floats for points at which a difference of networks is not zero. It proves nothing."""

from collections.abc import Iterator

import numpy as np

from pspace.decide.climbers import CLIMBERS, LARGEST, Climbers, floats, size, winners
from pspace.decide.guesses import Clause, Guess, guesses, meeting
from pspace.decide.merge import Merged, Merger
from pspace.exact.primes import primes_up_to
from pspace.exact.products import modulo
from pspace.exact.rationals import Array, Vector, rational
from pspace.model.floats import FloatNetwork
from pspace.model.hull import Hull

STEPS = 24


class CounterexampleSearch:
    """Climbs towards the exceptions to some `guesses`, where they can also reach the output.

    `standing` holds those to which it has seen no exception. Points that are added to `hints` are climbed from.
    """

    def __init__(self, merger: Merger, merged: Merged, differing: Array, hull: Hull) -> None:
        self._merged, self._floats = merged, FloatNetwork(merged.network())
        matrices = (*merged.hidden, merged.output)
        self._prime = next(each for each in primes_up_to(1 << 20) if all(m.denominator % each for m in matrices))
        self._residues = [modulo(matrix, self._prime) for matrix in matrices]
        self._random = np.random.default_rng(0)
        self._climbers = Climbers(hull, self._random)
        self.hints: list[Vector] = []
        self._first = self._climbers.fresh()
        sums = self._floats.sums(self._first)
        with np.errstate(all="ignore"):
            samples = sums / size(self._first)
            self._units = samples.std(axis=1) + 1 / LARGEST
        self.guesses = guesses(merger, merged, differing, samples)
        on = sums > 0
        self.standing = {guess for guess in self.guesses if not meeting(guess.exceptions, on).any()}
        self._goals = [guess for guess in self.guesses if not meeting(self._goal(guess), on).any()]

    def steps(self) -> Iterator[Vector | None]:
        """Points that are worth an exact check, and None after each step. It never ends."""
        points = self._first
        while True:
            yield from self._promising(points, self._floats.sums(points) > 0)
            if self._goals:
                # Later layers differ because earlier ones do, so the earliest gets most of the effort.
                layers = sorted({guess.layer for guess in self._goals})
                layer = layers[min(self._random.geometric(0.8), len(layers)) - 1]
                goals = [guess for guess in self._goals if guess.layer == layer]
                yield from self._climb(goals[self._random.integers(len(goals))], points)
            points = np.hstack([self._climbers.fresh(), floats(self.hints).reshape(-1, len(points)).T])

    def _goal(self, guess: Guess) -> tuple[Clause, ...]:
        """An exception, with something on in every later layer."""
        return (*guess.exceptions, *(Clause(tuple(span)) for span in self._merged.spans[guess.layer + 1 :]))

    def _climb(self, guess: Guess, points: Array) -> Iterator[Vector | None]:
        goal = self._goal(guess)
        # Far out only the direction matters, and near the origin only the height; which serves is not known.
        relative = self._random.random() < 0.5
        for step in range(STEPS):
            sums = self._floats.sums(points)
            on = sums > 0
            excepted = meeting(guess.exceptions, on)
            if excepted.any():
                self.standing.discard(guess)
                yield from self._promising(points[:, excepted], on[:, excepted])
                if meeting(goal, on).any():
                    self._goals.remove(guess)
                    return
            points = self._advanced(points, sums, goal, relative=relative, first=not step)
            yield None

    @np.errstate(all="ignore")
    def _advanced(self, points: Array, sums: Array, goal: tuple[Clause, ...], *, relative: bool, first: bool) -> Array:
        """Each climber's best point, followed by its trials."""
        heights = [sums[list(c.neurons)] / (self._units[list(c.neurons), None] * (1 if c.on else -1)) for c in goal]
        shortfalls = np.minimum([height.max(axis=0) for height in heights], 0)
        scores = np.nan_to_num(shortfalls.sum(axis=0) / (size(points) if relative else 1), nan=-np.inf)
        if first:
            best = np.argsort(-scores)[:CLIMBERS]
            best[CLIMBERS // 2 :] = self._random.integers(len(scores), size=CLIMBERS // 2)
        else:
            best = winners(scores)
        factors = np.zeros((len(sums), CLIMBERS))
        for clause, height, shortfall in zip(goal, heights, shortfalls, strict=True):
            nearest = np.array(clause.neurons)[height[:, best].argmax(axis=0)]
            factors[nearest, np.arange(CLIMBERS)] += (shortfall[best] < 0) / self._units[nearest] * (2 * clause.on - 1)
        return self._climbers.trials(points[:, best], self._floats.gradients(factors, sums[:, best]))

    def _promising(self, points: Array, on: Array) -> Iterator[Vector | None]:
        columns = np.flatnonzero(self._nonzero(on))
        for point in points[:, self._random.permutation(columns)[:2]].T:
            yield tuple(rational(f"{x:.3g}") for x in point)  # a short witness is easier to read, if it serves
            yield tuple(rational(f"{x:.17g}") for x in point)
        yield None

    def _nonzero(self, on: Array) -> Array:
        """The patterns under which the output is not the zero function. A few in a million are missed.

        Residues see a difference in the last bit as plainly as one in the first, where floats see only rounding.
        """
        sources, nodes = self._merged.sources, np.ones((self._merged.output.shape[1], on.shape[1]))
        nodes[: sources - 1] = self._random.integers(self._prime // 2, size=(sources - 1, on.shape[1]))
        for span, times in zip(self._merged.spans, self._residues, strict=False):
            nodes[sources + span.start : sources + span.stop] = times(nodes) * on[span.start : span.stop]
        return np.asarray(self._residues[-1](nodes).any(axis=0))
