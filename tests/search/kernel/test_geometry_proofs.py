"""The proofs of vertices and volumes, emulated, on rows whose true forms are as far off as their bounds allow."""

import numpy as np
import pytest
from emulator import Emulator, pointer_to
from gmpy2 import mpq
from kernel_harness import Kernel, exact
from networks import random_network

import pspace
from pspace.exact.matrix import common_denominator
from pspace.exact.vertices import DoubleDescription
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.search.engines import Engine
from pspace.search.kernel import layout, polytopes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the kernel lets infinities and NaN arise


@pytest.fixture
def routines(monkeypatch):
    routines, as_polytope = Emulator(polytopes.survey, fused=False), pointer_to(layout.Polytope)
    monkeypatch.setattr(polytopes, "compiled_survey", lambda size: lambda at: routines.survey(as_polytope(at)))
    return routines


def random_cell(generator, dimension, cuts):
    """The rows of a box that is 0.8 wide, and of some cuts. Half of those pass very near a corner."""
    sides = np.column_stack([np.full(2 * dimension, 0.4), np.kron(np.identity(dimension), [[1], [-1]])])
    normals = generator.normal(size=(cuts, dimension))
    near = generator.choice([-1, 1], cuts) * 10 ** generator.uniform(-5, -2, cuts)
    depths = abs(normals).sum(axis=1) * np.where(np.arange(cuts) % 2, generator.uniform(0.1, 0.4, cuts), 0.4 + near)
    rows = np.concatenate([sides, np.column_stack([depths, normals])])
    return rows / abs(rows).sum(axis=1, keepdims=True)


def survey(rows, errors):
    count, size = rows.shape
    surveyor = polytopes.Surveyor(size, np.arange(count), is_box=True, orientation=1)
    padded = np.zeros((count + 1, surveyor.pitch))
    padded[:count, :size], padded[:count, size], padded[count, 0] = rows, -errors, 1
    return surveyor.survey(np.array([count]), padded[count:], np.arange(count), padded[:count], vertices=True)


def check(found, true_rows):
    """What has been proved holds for these rows."""
    forms = [common_denominator(np.roll(exact(row), -1))[0].tolist() for row in true_rows]
    truth = DoubleDescription(forms, len(forms[0]) - 1)
    assert found.facet_numbers.tolist() == truth.facets
    bases = [sum(on << k for k, on in enumerate(row)) for row in truth.incidences]
    assert sorted(found.bases.tolist()) == sorted(bases)
    for basis, (point, errors) in zip(found.bases.tolist(), found.points, strict=True):
        assert (abs(exact(point[1:]) - truth.vertices[bases.index(basis)]) <= exact(errors[1:])).all()
    value, upper = exact(found.volumes[0])
    assert abs(truth.volume() - value) <= upper - value


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_what_is_proved_holds_for_any_rows_within_the_bounds(routines, dimension):
    generator, proved = np.random.default_rng(dimension), 0
    for _ in range(40):
        rows = random_cell(generator, dimension, generator.integers(3))
        errors = 10 ** generator.uniform(-5, -2.5) * generator.choice([1, 1, 1e-6], len(rows))
        if (found := survey(rows, errors)).vertex_counts[0]:
            proved += 1
            for signs in (1, -1, *generator.choice([-1, 1], (2, len(rows)))):
                moved = rows.copy()
                moved[:, 0] += 0.99 * errors * signs
                check(found, moved)
    assert 10 < proved < 40


@pytest.mark.parametrize("fault", ["moved", "lost", "twice", "relabelled", "wall-skipped", "opposite"])
def test_a_misled_survey_is_right_or_abstains(routines, fault):
    generator, suggest, cut, abstained = np.random.default_rng(1), routines.suggest_vertices, routines.cut, 0

    def misled(p, walls):
        status, vertex = suggest(p, walls), int(generator.integers(p.vertices))
        points, bases = p.points.read(p.vertices * p.pitch), p.bases.read(p.vertices)
        if fault == "moved":
            p.points[vertex * p.pitch + 1] += 10 ** generator.uniform(-6, 0)
        elif fault == "lost":
            p.vertices -= 1
        elif fault == "twice":
            p.points.write(points + points[-p.pitch :]), p.bases.write(bases + bases[-1:])
            p.vertices += 1
        elif fault == "relabelled":
            p.bases[vertex], p.bases[0] = bases[0], bases[vertex]
        elif fault == "opposite":
            p.points.write([-x for x in points])
        return status

    routines.suggest_vertices = misled
    if fault == "wall-skipped":
        routines.cut = lambda p, row, bit: cut(p, row, bit) if row[1] * row[2] == 0 else 0
    for _ in range(12):
        rows = random_cell(generator, int(generator.integers(2, 4)), 2)
        found = survey(rows, np.full(len(rows), 1e-14))
        abstained += not found.vertex_counts[0]
        if found.vertex_counts[0]:
            check(found, rows)
    assert abstained


def test_more_vertices_and_facets_than_there_is_room_for(routines, monkeypatch):
    monkeypatch.setattr(polytopes, "FIRST_ROOM", 8)
    normals = np.random.default_rng(0).normal(size=(24, 3))
    rows = np.column_stack([np.full(24, 0.1), normals / np.linalg.norm(normals, axis=1, keepdims=True) / 2])
    found = survey(rows, np.full(24, 1e-14))
    assert found.facet_counts.tolist() == [24]
    check(found, rows)


def geometry_of(monkeypatch, network, side):
    kernel = Kernel(monkeypatch)
    problem = Problem(network, pspace.box([side]), "compiled")
    regions = list(pspace.regions(network, domain=problem.domain, engine="reference"))
    assert problem.derived(Engine).uses_kernel()
    borrowed = problem.derived(Engine).borrow()
    packed = pack([region.position for region in regions], network.neurons)
    return kernel, (problem, borrowed), next(borrowed.geometries()), regions, packed


def test_forms_and_maxima_hold_even_when_the_simplex_is_misled(monkeypatch):
    kernel, _alive, geometry, regions, packed = geometry_of(monkeypatch, random_network((2, 3, 3, 1), 2), ("-1/3", 2))
    rows = np.arange(len(regions))
    forms = geometry.forms(packed, rows, np.full(len(rows), 6))
    truths = [(*region.function.weights[0], *region.function.biases) for region in regions]
    for values, errors, truth in zip(forms.values, forms.errors, truths, strict=True):
        assert (abs(exact(values) - truth) <= exact(errors)).all()
    for misled in (False, True):
        if misled:
            kernel.mislead(np.random.default_rng(0))
        maxima = geometry.maxima(packed, (mpq(1),), (mpq(0),) * 3)
        assert np.isfinite(maxima.errors).sum() > len(regions) / 2
        for value, error, region, truth in zip(maxima.values, maxima.errors, regions, truths, strict=True):
            assert not np.isfinite(error) or abs(mpq(value) - region.maximize(truth[:2], truth[2]).value) <= error


def test_a_neuron_that_takes_a_corner_or_repeats_a_facet_grazes(monkeypatch):
    for second, expected in (([1, 1, 2], [True, False]), ([2, 0, 0], [True, True]), ([1, 1, 3], [False, False])):
        rows = np.array([[1, 0, 0], second])
        network = pspace.Network.from_layers([(rows[:, :2], rows[:, 2]), ([[1, 1]], [0])])
        _, _alive, geometry, _, packed = geometry_of(monkeypatch, network, (-1, 1))
        assert (geometry.grazed(packed) >= expected).all()
        assert geometry.grazed(packed).any() == any(expected)
