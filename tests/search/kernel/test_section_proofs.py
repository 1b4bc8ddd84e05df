"""The proof of a level set's face, in emulated walks, against exact arithmetic. Rows and suggestions are spoiled."""

import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import mesh_oracle
import numpy as np
import pytest
from emulator import Ints
from gmpy2 import mpq
from kernel_harness import Kernel, exact
from networks import random_layers

import pspace
from pspace.model.condition import Comparison
from pspace.model.patterns import bit_rows, packed_rows
from pspace.model.problem import Problem
from pspace.search.kernel.sections import whole_walk


class Examiner:
    """Stands in for the proof, and first tries it on other input."""

    def __init__(self, routines, problem, spoil):
        self.routines, self.problem, self.spoil, self.prove = routines, problem, spoil, routines.prove_section
        self.outcomes, self.generator = Counter(), random.Random(0)

    def __call__(self, w, cell, plane, count, patterns):
        bits = [self.routines.is_on(w.pattern, k) for k in range(w.neurons)]
        walls = self.true_walls(w, bits)
        _, vertices, _ = self.region(walls)
        for _ in range(12 if plane >= 0 else 0):
            packed = packed_rows(np.array([bits] * 64))
            with self.spoil(self, w, cell, plane, [*walls]) as corners:
                proved = bool(self.prove(w, cell, plane, corners, Ints(packed.ctypes.data)))
            self.outcomes[proved] += 1
            if proved:
                facet = [point for point in vertices if walls[plane] @ point == 0]
                self.check(w, plane, walls, facet, bit_rows(packed[:corners], w.neurons))
        return False

    def true_walls(self, w, bits):
        unit, hull = np.identity(w.size, object) * mpq(1), self.problem.hull
        walls = {2 * k + 2 + up: unit[-1] + (1 - 2 * up) * unit[k] for k in range(w.size - 1) for up in range(2)}
        walls |= {2 * (w.size + 1 + k): np.array(row, object) for k, row in enumerate(hull.rows)}
        forms = self.problem.walls(bits)
        return walls | {2 * (w.first_neuron + k) + 1 - bits[k]: np.array(forms[k], object) for k in range(w.neurons)}

    def region(self, walls):
        nothing = pspace.Network.from_layers([([[0] * self.problem.dimension], [0])])
        ((_, cell, outputs),) = mesh_oracle.regions(nothing, self.problem.hull.sides, walls.values())
        return *cell, outputs

    def check(self, w, plane, walls, facet, positive):
        found = []
        for index, bits in enumerate(positive.tolist()):
            corner = w.corners + index
            own = {corner.before, corner.after, plane}
            (point,) = [point for point in facet if not any(walls[wall] @ point for wall in own)]
            found.append(point)
            assert max(abs(exact(corner.point.read(w.size)[1:]) - point[:-1])) <= corner.doubt <= 2.0**-16
            assert bits == [int(wall % 2 == 0 and walls[wall] @ point > 0) for wall in [*walls][-w.neurons :]]
            zero = [wall for wall in walls if walls[wall] @ point == 0]
            ranks = [mesh_oracle.rank(walls[wall] for wall in zero[:k]) for k in range(len(zero) + 1)]
            assert own == {wall for wall, rise in zip(zero, np.diff(ranks), strict=True) if rise}
        assert sorted(found) == sorted(facet)
        steps, inward = np.array(found[1:])[:, :-1] - found[0][:-1], walls[plane][:-1]
        if w.size == 3:
            assert steps[0, 0] * inward[1] > steps[0, 1] * inward[0]
        else:
            assert (np.cross(steps[:-1], steps[1:]) @ inward < 0).all()


@contextmanager
def moved_wall(examiner, w, cell, plane, walls):
    """One row is off by all that its bound allows, which hides any tie."""
    generator, count = examiner.generator, examiner.routines.suggest_section(w, cell, plane)
    own = [plane, *((w.corners + k).after for k in range(count))]
    wall = generator.choice([each for each in generator.choice([own, walls]) if each > w.always] or [plane])
    row, step = w.rows + wall * w.pitch, generator.choice([2.0**-24, 2.0**-24, 2.0**-10]) * (wall > w.always)
    saved = row.read(w.pitch)
    row[generator.randrange(w.size)] += generator.choice([-step, step])
    row[w.size] -= step * (1 + 2.0**-20)
    yield examiner.routines.suggest_section(w, cell, plane)
    row.write(saved)


@contextmanager
def wrong_corners(examiner, w, cell, plane, walls):
    generator, routines = examiner.generator, examiner.routines
    clip, ignored = routines.clip, generator.choice(walls)
    routines.clip = lambda w, wall, count: count if wall == ignored else clip(w, wall, count)
    corners = [w.corners + k for k in range(routines.suggest_section(w, cell, plane))]
    routines.clip, pairs = clip, [(corner.before, corner.after) for corner in corners]
    backwards = [pair[::-1] for pair in pairs[::-1]]
    pairs = generator.choice([pairs, pairs, pairs, backwards, pairs[1:], pairs[::-1], pairs * 2, pairs + pairs[1:], []])
    for index, pair in enumerate(pairs):
        (w.corners + index).before, (w.corners + index).after = pair
    yield len(pairs)


@pytest.mark.parametrize("inputs", [2, 3])
@pytest.mark.parametrize("spoil", [moved_wall, wrong_corners])
def test_a_proved_section_is_true(spoil, inputs, monkeypatch):
    outcomes = Counter()
    for seed in range(12):
        layers = random_layers((inputs, 4, 3, 1), seed, ["ternary", "ternary", "duplicated"][seed % 3])
        network = pspace.Network.from_layers(layers)
        domain = pspace.polyhedron([[1] * inputs], [1 + seed % 2], within=pspace.box([(-1, 1)]))
        where = (Comparison((mpq(-1),), network([["1/2", 0][seed % 2], *["-1/2"] * (inputs - 1)])[0]),)
        problem, routines = Problem(network, replace(domain, where=where)), Kernel(monkeypatch).routines
        routines.prove_section = examiner = Examiner(routines, problem, spoil)
        with np.errstate(all="ignore"):
            list(whole_walk(problem, 0).pieces())
        outcomes += examiner.outcomes
    assert min(outcomes[True], outcomes[False]) > 20
