"""Float points of a domain, and moves among them, for the searches that only suggest a witness."""

import numpy as np

from pspace.decide.points import center
from pspace.exact.rationals import Array
from pspace.model.hull import Hull

LARGEST = 10**150  # numbers are cut off here, where their squares are still floats
SAMPLES = 1024
CLIMBERS = 32
TRIALS = 8  # for each climber, in each step


class Climbers:
    """Arrays have a column for each point, and a row for each hull coordinate."""

    def __init__(self, hull: Hull, generator: np.random.Generator) -> None:
        self._random = generator
        sides = [(-LARGEST if lo is None else lo, LARGEST if hi is None else hi) for lo, hi in hull.sides]
        self._lo, self._hi = floats(sides).T[:, :, None]
        self._width = self._hi - self._lo
        self._rows = floats(hull.rows).reshape(-1, hull.dimension + 1)
        self._center = floats(center(hull))[:, None]

    @np.errstate(all="ignore")
    def trials(self, places: Array, gradients: Array) -> Array:
        """The climbers' places, followed by their trials: uphill, at random or by another, at every scale."""
        reach = np.minimum(self._width, size(places))
        uphill = gradients * reach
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
    def fresh(self) -> Array:
        """Points all over the bounded sides and on their ends, and points at every scale, most of them near 1."""
        shape = (len(self._center), SAMPLES)
        spread = np.minimum(10 ** self._random.laplace(size=SAMPLES), self._width) / 10 ** self._random.random(shape)
        around = np.clip(0, self._lo, self._hi) + spread * self._random.standard_normal(shape)
        across = self._lo + self._width * self._random.uniform(-0.1, 1.1, shape)
        return self._inside(np.where((self._width < LARGEST / 2) & (np.arange(SAMPLES) % 4 > 0), across, around))

    @np.errstate(all="ignore")
    def roundings(self, place: Array) -> Array:
        """One point on ever finer binary grids, off the ends of the sides. All but the last few suit float32."""
        reach = np.minimum(self._width, size(place))
        steps = 2.0 ** (np.floor(np.log2(reach)) - np.array([2, 4, 6, 8, 11, 14, 17, 20, 23, 32, 48]))
        inner = np.floor(self._lo / steps) + 1, np.ceil(self._hi / steps) - 1
        points = np.nan_to_num(np.clip(np.rint(place / steps), *inner) * steps)
        return np.asarray(points[:, (self._rows[:, :-1] @ points + self._rows[:, -1:] > 0).all(axis=0)])

    def _inside(self, points: Array) -> Array:
        """Points moved into the sides, and then towards the center until they meet the rows."""
        points = np.clip(np.nan_to_num(points), self._lo, self._hi)
        room = self._rows[:, :-1] @ self._center + self._rows[:, -1:]
        overshoot = (self._rows[:, :-1] @ (self._center - points) / room).max(axis=0, initial=0) * 1.001
        return np.asarray(np.where(overshoot > 1, self._center + (points - self._center) / overshoot, points))


def winners(scores: Array) -> Array:
    """For each climber, the column of the best among its `trials`."""
    return np.asarray(scores.reshape(-1, CLIMBERS).argmax(axis=0) * CLIMBERS + np.arange(CLIMBERS))


def floats(values: object) -> Array:
    return np.asarray(np.clip(np.array(values, object), -LARGEST, LARGEST), float)


def size(points: Array) -> Array:
    return np.asarray(1 + np.abs(points).max(axis=0))
