"""A search in floats for points at which a difference of networks is not zero. It proves nothing."""

from collections.abc import Iterator

import numpy as np

from pspace.decide.approximation import LARGEST, Approximation
from pspace.decide.guesses import Clause, Guess, guesses, meeting
from pspace.decide.merge import Merged, Merger
from pspace.decide.points import center
from pspace.exact.rationals import Array, Vector, rational
from pspace.model.hull import Hull

SAMPLES = 1024
CLIMBERS = 32
TRIALS = 8  # for each climber, in each step
STEPS = 24


class CounterexampleSearch:
    """Climbs towards the exceptions to some `guesses`, where they can also reach the output.

    `standing` holds those to which it has seen no exception. Points that are added to `hints` are climbed from.
    """

    def __init__(self, merger: Merger, merged: Merged, differing: Array, hull: Hull) -> None:
        self._merged, self._approximation = merged, Approximation(merged)
        self._random = np.random.default_rng(0)
        sides = [(-LARGEST if lo is None else lo, LARGEST if hi is None else hi) for lo, hi in hull.sides]
        self._lo, self._hi = _floats(sides).T[:, :, None]
        self._width = self._hi - self._lo
        self._rows = _floats(hull.rows).reshape(-1, hull.dimension + 1)
        self._center = _floats(center(hull))[:, None]
        self.hints: list[Vector] = []
        self._first = self._fresh()
        sums = self._approximation.sums(self._first)
        with np.errstate(all="ignore"):
            samples = sums / _size(self._first)
            self._units = samples.std(axis=1) + 1 / LARGEST
        self.guesses = guesses(merger, merged, differing, samples)
        on = sums > 0
        self.standing = {guess for guess in self.guesses if not meeting(guess.exceptions, on).any()}
        self._goals = [guess for guess in self.guesses if not meeting(self._goal(guess), on).any()]

    def steps(self) -> Iterator[Vector | None]:
        """Points that are worth an exact check, and None after each step. It never ends."""
        points = self._first
        while True:
            yield from self._promising(points, self._approximation.sums(points) > 0)
            if self._goals:
                # Later layers differ because earlier ones do, so the earliest gets most of the effort.
                layers = sorted({guess.layer for guess in self._goals})
                layer = layers[min(self._random.geometric(0.8), len(layers)) - 1]
                goals = [guess for guess in self._goals if guess.layer == layer]
                yield from self._climb(goals[self._random.integers(len(goals))], points)
            points = np.hstack([self._fresh(), _floats(self.hints).reshape(-1, len(points)).T])

    def _goal(self, guess: Guess) -> tuple[Clause, ...]:
        """An exception, with something on in every later layer."""
        return (*guess.exceptions, *(Clause(tuple(span)) for span in self._merged.spans[guess.layer + 1 :]))

    def _climb(self, guess: Guess, points: Array) -> Iterator[Vector | None]:
        goal = self._goal(guess)
        # Far out only the direction matters, and near the origin only the height; which serves is not known.
        relative = self._random.random() < 0.5
        for step in range(STEPS):
            sums = self._approximation.sums(points)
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
        """Each climber's best point, followed by its trials: uphill, at random or by another, at every scale."""
        heights = [sums[list(c.neurons)] / (self._units[list(c.neurons), None] * (1 if c.on else -1)) for c in goal]
        shortfalls = np.minimum([height.max(axis=0) for height in heights], 0)
        scores = np.nan_to_num(shortfalls.sum(axis=0) / (_size(points) if relative else 1), nan=-np.inf)
        if first:
            best = np.argsort(-scores)[:CLIMBERS]
            best[CLIMBERS // 2 :] = self._random.integers(len(scores), size=CLIMBERS // 2)
        else:
            best = scores.reshape(-1, CLIMBERS).argmax(axis=0) * CLIMBERS + np.arange(CLIMBERS)
        factors = np.zeros((len(sums), CLIMBERS))
        for clause, height, shortfall in zip(goal, heights, shortfalls, strict=True):
            nearest = np.array(clause.neurons)[height[:, best].argmax(axis=0)]
            factors[nearest, np.arange(CLIMBERS)] += (shortfall[best] < 0) / self._units[nearest] * (2 * clause.on - 1)
        places = points[:, best]
        reach = np.minimum(self._width, _size(places))
        uphill = self._approximation.gradients(factors, sums[:, best] > 0) * reach
        uphill[((places <= self._lo) & (uphill < 0)) | ((places >= self._hi) & (uphill > 0))] = 0
        uphill = np.nan_to_num(uphill / np.abs(uphill).max(axis=0))
        count = TRIALS * CLIMBERS
        noise = self._random.standard_normal((len(places), count)) * self._random.choice([0, 0.3, 3], count)
        moves = (np.tile(uphill, TRIALS) + noise) * np.tile(reach, TRIALS) * 10 ** self._random.uniform(-3.5, 0, count)
        # Climbers gather on ridges, where gradients zigzag, and the line through two of them leads along.
        others = places[:, self._random.integers(CLIMBERS, size=count // 4)]
        leaps = self._random.choice([-1, 1], count // 4) * 10 ** self._random.uniform(-1.5, 0.3, count // 4)
        moves[:, : count // 4] = (others - np.tile(places, TRIALS // 4)) * leaps
        return np.hstack([places, self._inside(np.tile(places, TRIALS) + moves)])

    @np.errstate(all="ignore")
    def _fresh(self) -> Array:
        """Points all over the bounded sides and on their ends, and points at every scale, most of them near 1."""
        shape = (len(self._center), SAMPLES)
        spread = np.minimum(10 ** self._random.laplace(size=SAMPLES), self._width) / 10 ** self._random.random(shape)
        around = np.clip(0, self._lo, self._hi) + spread * self._random.standard_normal(shape)
        across = self._lo + self._width * self._random.uniform(-0.1, 1.1, shape)
        return self._inside(np.where((self._width < LARGEST / 2) & (np.arange(SAMPLES) % 4 > 0), across, around))

    def _inside(self, points: Array) -> Array:
        """Points moved into the sides, and then towards the center until they meet the rows."""
        points = np.clip(np.nan_to_num(points), self._lo, self._hi)
        room = self._rows[:, :-1] @ self._center + self._rows[:, -1:]
        overshoot = (self._rows[:, :-1] @ (self._center - points) / room).max(axis=0, initial=0) * 1.001
        return np.asarray(np.where(overshoot > 1, self._center + (points - self._center) / overshoot, points))

    def _promising(self, points: Array, on: Array) -> Iterator[Vector | None]:
        columns = np.flatnonzero(self._approximation.nonzero(on, self._random))
        for point in points[:, self._random.permutation(columns)[:2]].T:
            yield tuple(rational(f"{x:.3g}") for x in point)  # a short witness is easier to read, if it serves
            yield tuple(rational(f"{x:.17g}") for x in point)
        yield None


def _floats(values: object) -> Array:
    return np.asarray(np.clip(np.array(values, object), -LARGEST, LARGEST), float)


def _size(points: Array) -> Array:
    return np.asarray(1 + np.abs(points).max(axis=0))
