"""The reference search and its simplex, against the literal loop over all patterns and Fourier-Motzkin elimination."""

import random
from dataclasses import replace
from fractions import Fraction
from itertools import product

import pytest
from networks import KINDS, random_layers, using
from oracle import combined, feasible, negated

import pspace
from pspace.exact.forms import value_at
from pspace.exact.rationals import vector
from pspace.exact.simplex import Polyhedron
from pspace.geometry.stream import Stream
from pspace.model.hull import Hull
from pspace.model.problem import Problem


def rank(rows):
    rows, found = [list(row) for row in rows], 0
    while rows := [row for row in rows if any(row)]:
        pivot = rows.pop()
        column = next(k for k, a in enumerate(pivot) if a)
        rows = [[a - Fraction(row[column], pivot[column]) * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        found += 1
    return found


def dimension(constraints, inputs):
    """None for the empty set."""
    if not feasible(constraints):
        return None
    return inputs - rank(form[:-1] for form, _ in constraints if not feasible([*constraints, (form, True)]))


def literal_loop(layers, inputs, domain_rows):
    units = [tuple(Fraction(i == k) for k in range(inputs + 1)) for i in range(inputs + 1)]
    for pattern in product((0, 1), repeat=sum(len(biases) for _, biases in layers[:-1])):
        constraints, nodes, bits = [(row, False) for row in domain_rows], units[:-1], iter(pattern)
        for weights, biases in layers[:-1]:
            sums = [
                combined([*map(Fraction, (*row, bias))], [*nodes, units[-1]])
                for row, bias in zip(weights, biases, strict=True)
            ]
            on = [next(bits) for _ in sums]
            constraints += [(form, True) if bit else (negated(form), False) for form, bit in zip(sums, on, strict=True)]
            nodes = [tuple(a * bit for a in form) for form, bit in zip(sums, on, strict=True)]
        if (found := dimension(constraints, inputs)) is not None:
            yield pattern, found


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_search_finds_what_the_literal_loop_finds(kind, seed):
    generator = random.Random(seed)
    shape = generator.choice([(1, 3, 3, 1), (2, 3, 3, 1), (2, 2, 2, 2, 1), (3, 5, 1)])
    layers = random_layers(shape, seed, kind)
    rows = [[generator.randint(-1, 1) for _ in range(shape[0])] + [generator.randint(0, 1)] for _ in range(seed % 4)]
    domain = pspace.polyhedron([[-a for a in row[:-1]] for row in rows], [row[-1] for row in rows])
    regions = pspace.regions(
        pspace.Network.from_layers(layers), domain=domain, lower_dimensional=True, engine="reference"
    )
    assert [(region.pattern, region.dimension) for region in regions] == list(literal_loop(layers, shape[0], rows))


@pytest.mark.parametrize("seed", range(300))
def test_simplex_agrees_with_elimination_on_degenerate_systems(seed):
    generator = random.Random(seed)
    inputs = generator.randint(1, 3)
    cell, constraints = Polyhedron([(None, None)] * inputs), []
    for _ in range(8):
        form = [generator.randint(-1, 1) for _ in range(inputs)] + [generator.choice([0, 0, 0, 1, -1])]
        strict = generator.random() < 0.25
        part, expected = cell.cut(form, strict=strict), dimension([*constraints, (form, strict)], inputs)
        assert (part and part.dimension) == expected
        if part:
            cell, constraints = part, [*constraints, (form, strict)]
            for wall, _ in constraints:  # the point is in the relative interior
                assert (value_at(wall, cell.point()) > 0) == feasible([*constraints, (wall, True)])
                assert value_at(wall, cell.point()) >= 0


@pytest.mark.parametrize("seed", range(150))
def test_long_steps_give_what_blands_rule_does(seed, monkeypatch):
    generator = random.Random(seed)
    inputs, size = generator.randint(2, 9), generator.choice([1, 1, 50])
    sides = pspace.box([(generator.choice([-1, 0]), generator.randint(1, 2)) for _ in range(inputs)]).sides
    plain, walls = Polyhedron(sides), []
    monkeypatch.setattr("pspace.exact.simplex.LEAST_WIDE", 0)
    monkeypatch.setattr("pspace.exact.simplex.LONG_STEPS", generator.choice([1, 20]))
    wide = Polyhedron(sides)
    for _ in range(10):
        form, objective = (vector([generator.randint(-size, size) for _ in range(inputs + 1)]) for _ in range(2))
        if generator.random() < 0.3:  # it only touches the set
            form = (*form[:-1], form[-1] - value_at(form, plain.maximize(form)))
        strict = generator.random() < 0.25
        part, expected = wide.cut(form, strict=strict), plain.cut(form, strict=strict)
        assert (part and part.dimension) == (expected and expected.dimension)
        if part:
            wide, plain, walls = part, expected, [*walls, form]
            best, inner = wide.maximize(objective), wide.point()
            assert value_at(objective, best) == value_at(objective, plain.maximize(objective))
            assert all(low <= x <= high for point in (best, inner) for x, (low, high) in zip(point, sides, strict=True))
            for wall in walls:
                assert value_at(wall, best) >= 0
                assert (value_at(wall, inner) > 0) == (value_at(wall, plain.point()) > 0)


def test_the_coordinates_of_a_hull_do_not_depend_on_long_steps(monkeypatch):
    """A checkpoint's fingerprints are in them."""
    weights = [*range(1, 17)]
    domain = replace(pspace.box([(0, 1)] * 16), rows=(vector([*weights, -40]), vector([-a for a in weights] + [40])))
    found = Hull.of(domain, 16).embedding.dense().tolist()
    monkeypatch.setattr("pspace.exact.simplex.LEAST_WIDE", 99)
    assert found == Hull.of(domain, 16).embedding.dense().tolist()


def test_a_wide_box_takes_few_pivots(monkeypatch):
    pivots, pivot, generator = [], Polyhedron._pivot, random.Random(0)
    monkeypatch.setattr(Polyhedron, "_pivot", lambda *arguments: pivots.append(pivot(*arguments)))
    *walls, objective = (vector([generator.randint(-99, 99) for _ in range(400)] + [-2000]) for _ in range(5))
    Polyhedron(pspace.box([(0, 1)] * 400).sides).within(walls).maximize(objective)
    assert len(pivots) < 100


def test_simplex_ends_on_beales_cycling_example():
    walls = [["-1/4", 8, 1, -9, 0], ["-1/2", 12, "1/2", -3, 0], [0, 0, -1, 0, 1]]
    cell = Polyhedron(pspace.box([(0, None)] * 4).sides)
    for wall in walls:
        cell = cell.cut(vector(wall))
    past_the_optimum = vector(["3/4", -20, "1/2", -6, "-5/4"])
    assert cell.cut(past_the_optimum).point() == (1, 0, 1, 0)
    assert cell.cut(past_the_optimum, strict=True) is None


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_a_search_starts_and_stops_at_any_pattern(engine):
    problem = Problem(pspace.Network.from_layers(random_layers((2, 3, 3, 1), 5, "ternary")))

    def positions(start, stop):
        stream = Stream(using(engine, problem), start, stop, lower_dimensional=True)
        return [region.position for batch in stream for region in batch]

    whole = positions(0, 64)
    assert len(whole) > 8
    for middle in range(65):
        assert positions(0, middle) + positions(middle, 64) == whole
        assert positions(middle, min(middle + 1, 64)) == [middle] * (middle in whole)


def test_inputs_that_no_neuron_tells_apart_only_add_dimensions():
    layers = random_layers((40, 3, 2, 1), 0)
    narrow = pspace.Network.from_layers([([[1, 0, 0], [0, 1, 0], [0, 0, 1]], layers[0][1]), *layers[1:]])
    wide = list(pspace.regions(pspace.Network.from_layers(layers), engine="reference"))
    assert [region.pattern for region in wide] == [
        region.pattern for region in pspace.regions(narrow, engine="reference")
    ]
    assert {(region.dimension, region.bounded) for region in wide} == {(40, False)}
