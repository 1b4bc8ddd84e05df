"""A batch's columns on both engines, against each region's exact numbers and against plain enumeration."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from gmpy2 import mpq
from networks import KINDS, random_layers, random_network, with_skips_and_slopes

import pspace
from pspace.exact.matrix import Matrix, determinant, inverse
from pspace.geometry import fallback
from pspace.search.engines import Engine
from pspace.support import fallbacks

BOX = pspace.box([(-1, 2)])
DOMAINS = {
    "box": lambda inputs: BOX,
    "space": lambda inputs: None,
    "half-open": lambda inputs: pspace.box([(0, None), *[(-1, 1)] * (inputs - 1)]),
    "huge": lambda inputs: pspace.box([(-(10**9), 10**9)]),
    "tiny": lambda inputs: pspace.box([("0.3", "0.300000000001")]),
    "simplex": lambda inputs: pspace.polyhedron(
        [*(-np.identity(inputs, int)).tolist(), [1] * inputs], [1] * (inputs + 1)
    ),
    "corner-cut": lambda inputs: pspace.polyhedron([[1] * inputs], ["0.7"], within=BOX),
}
SHAPES = [(1, 6, 6, 2), (2, 5, 5, 2), (3, 4, 4, 2)]


def whole(network, domain, engine):
    batches = list(pspace.batches(network, domain=domain, engine=engine))
    packed, dimensions = (np.concatenate([getattr(b, name) for b in batches]) for name in ("packed", "dimensions"))
    return pspace.Batch(batches[0].problem, packed, dimensions).proper()


def holds(enclosure, truth):
    truth = np.array(truth, object).reshape(enclosure.shape)
    pairs = zip(enclosure.values.flat, enclosure.errors.flat, truth.flat, strict=True)
    return all(
        v == t if math.isinf(v) else t not in (math.inf, -math.inf) and abs(mpq(v) - t) <= e for v, e, t in pairs
    )


def by_region(column, counts):
    return [column[end - count : end] for end, count in zip(np.cumsum(counts), counts, strict=True)]


def check_columns(network, domain):
    """The kernel's columns, on a domain whose coordinates are the inputs, against the reference engine's regions."""
    batch, reference = whole(network, domain, "compiled"), whole(network, domain, "reference")
    regions, found = list(reference), batch.enclosures
    for name in ("packed", "facet_counts", "vertex_counts", "facet_neurons", "bounded", "neighbours"):
        assert np.array_equal(getattr(batch, name), getattr(reference, name)), name
    functions = [np.column_stack(region.function) for region in regions]
    assert holds(found.functions, functions)
    assert holds(batch[batch.bounded].enclosures.volumes, [region.volume for region in regions if region.bounded])
    outputs, inputs = [1, mpq(-1, 3)], [mpq(1, 7)] * network.inputs
    forms = [outputs @ function + [*inputs, 2] for function in functions]
    highest = [region.maximize(form[:-1], form[-1]).value for region, form in zip(regions, forms, strict=True)]
    assert holds(batch.maxima(outputs=outputs, inputs=inputs, bias=2), highest)
    vertices, incidences = (by_region(column, batch.vertex_counts) for column in (found.vertices, batch.incidences))
    facets, neurons = (by_region(column, batch.facet_counts) for column in (found.facet_forms, batch.facet_neurons))
    for row, (region, fast) in enumerate(zip(regions, batch, strict=True)):
        walls = [(*facet.inequality.weights, facet.inequality.bias) for facet in region.facets]
        assert holds(facets[row][neurons[row] >= 0], walls)
        exact = {
            tuple(sum(a * x for a, x in zip(wall, (*v, 1), strict=True)) == 0 for wall in walls): []
            for v in region.vertices
        }
        for v in region.vertices:
            exact[tuple(sum(a * x for a, x in zip(wall, (*v, 1), strict=True)) == 0 for wall in walls)].append(v)
        for k, incidence in enumerate(incidences[row]):
            assert any(holds(vertices[row][k], v) for v in exact[tuple(incidence[: len(walls)].tolist())])
        if network.inputs <= 2 and region.vertices:
            turns = [region.vertices[k:] + region.vertices[:k] for k in range(len(region.vertices))]
            assert any(holds(vertices[row], turn) for turn in turns[: 1 if network.inputs == 1 else None])
        point, error = (
            list(map(mpq, each[row])) for each in (found.interior_points.values, found.interior_points.errors)
        )
        assert all(
            np.dot(w.weights, point) + w.bias + np.dot(np.abs(w.weights), error) > 0 for w in region.inequalities
        )
        assert (fast.interior_point, fast.inequalities) == (region.interior_point, region.inequalities)
        for shift in (0, mpq(1, 10**40), mpq(-1, 1000), 1) if highest[row] != math.inf else ():
            limit = forms[row][-1] - highest[row] + shift
            assert fast.reaches(forms[row][:-1], limit) == (shift > 0)
    return batch


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("domain", ["box", "space"])
def test_every_bound_holds_on_every_kind_of_network(kind, shape, domain):
    check_columns(random_network(shape, 5, kind), DOMAINS[domain](shape[0]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("domain", list(DOMAINS)[2:])
def test_every_bound_holds_on_every_kind_of_domain(shape, domain):
    check_columns(random_network(shape, 6), DOMAINS[domain](shape[0]))


@pytest.mark.parametrize("seed", range(3))
def test_skips_and_slopes(seed):
    check_columns(with_skips_and_slopes(seed), BOX)


@pytest.mark.parametrize("scale", [1e-200, 1e-70, 1e70, 1e150])
def test_outputs_near_the_ends_of_the_range(scale):
    *hidden, (weights, biases) = random_layers((2, 4, 4, 2), 1)
    check_columns(pspace.Network.from_layers([*hidden, (weights * scale, biases * scale)]), BOX)


def test_outputs_that_read_only_the_last_neuron():
    *hidden, (weights, biases) = random_layers((2, 4, 20, 2), 1)
    check_columns(pspace.Network.from_layers([*hidden, (weights * (np.arange(20) == 19), biases)]), BOX)


def test_a_turn_to_precise_forms_amid_a_column_mixes_no_scales(monkeypatch):
    batch = whole(random_network((2, 5, 5, 2), 5, "one-ulp"), BOX, "compiled")
    expected = [np.column_stack(region.function) for region in whole(batch.network, BOX, "reference")]
    kernel, rounded = batch.problem.derived(Engine).idle[0], batch.problem.derived(Engine).rounded
    kernel.rounded, visit = rounded, kernel.visit

    def visit_and_turn(*given):
        kernel.rounded = replace(rounded, precise=True)
        return ((first, [2 * column for column in columns]) for first, columns in visit(*given))

    monkeypatch.setattr(kernel, "visit", visit_and_turn)
    assert holds(batch.enclosures.functions, expected)


def test_a_first_layer_that_misses_a_direction():
    check_columns(random_network((3, 2, 4, 2), 1), None)


@pytest.mark.parametrize("domain", ["box", "space", "simplex"])
def test_a_generic_network_needs_no_exact_work(domain):
    batch = whole(random_network((3, 12, 12, 2), 2), DOMAINS[domain](3), "compiled")
    bounded = batch[batch.bounded]
    for column in (batch.vertices, batch.functions, batch.facet_forms, batch.interior_points, bounded.volumes):
        assert np.isfinite(column).all()
    assert (batch.maxima(outputs=[1, 0]).values >= batch.minima(outputs=[1, 0]).values).all()
    assert fallback.UNPROVED not in batch.problem.derived(fallbacks.Fallbacks).seconds


@pytest.mark.parametrize(
    "shape", [(1, 40, 40, 1), (2, 24, 24, 24, 1), (2, *[24] * 14, 1), (3, 16, 16, 1), (5, 7, 6, 1)]
)
def test_volumes_add_up_to_the_domain(shape):
    total = whole(random_network(shape, 3), BOX, "compiled").enclosures.volumes.sum()
    assert holds(total, 3 ** shape[0])
    assert total.errors < 1e-7 * total.values


@pytest.mark.parametrize("kind", KINDS)
def test_exact_volumes_add_up_to_the_domain(kind):
    assert sum(region.volume for region in whole(random_network((3, 4, 3, 1), 4, kind), BOX, "reference")) == 27


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias"])
def test_exact_vertices_are_those_of_all_triples_of_inequalities(kind):
    for region in whole(random_network((3, 4, 3, 1), 7, kind), BOX, "reference"):
        walls, expected = np.array([(*each.weights, each.bias) for each in region.inequalities], object), set()
        for rows in map(np.array, combinations(walls, 3)):
            if determinant(Matrix.of(rows[:, :-1])):
                point = -inverse(Matrix.of(rows[:, :-1])).dense() @ rows[:, -1]
                expected |= {tuple(point)} if (walls @ [*point, 1] >= 0).all() else set()
        assert sorted(region.vertices) == sorted(expected)


def test_a_slanted_plane_has_its_own_coordinates_and_its_true_area():
    plane = pspace.through([[0] * 30, [1] * 30, [1, -1] * 15], [(0, 1), (0, 2)])
    batch = whole(random_network((30, 10, 10, 2), 1), plane, "compiled")
    assert batch.vertices.shape[1] == 2
    assert holds(batch.enclosures.volumes.sum(), 60)
    assert batch.vertices.min(axis=0).tolist() == [0, 0]
    assert batch.vertices.max(axis=0).tolist() == [1, 2]


def test_maxima_on_a_wide_box():
    batch = whole(random_network((70, 3, 3, 2), 1), BOX, "compiled")
    truth = [region.maximize(region.function.weights[0], region.function.biases[0]).value for region in batch]
    assert holds(batch.maxima(outputs=[1, 0]), truth)
    assert holds(batch.enclosures.functions, [np.column_stack(region.function) for region in batch])
    assert fallback.UNPROVED not in batch.problem.derived(fallbacks.Fallbacks).seconds
    with pytest.raises(pspace.DomainError, match="limited to 12 dimensions"):
        batch.volumes.sum()


@pytest.mark.parametrize("inputs", [2, 70])
def test_maxima_where_an_output_is_zero_need_no_exact_work(inputs):
    first, second = np.random.default_rng(0).normal(size=(3, inputs)), np.array([[1.0, -1, 1]])
    network = pspace.Network.from_layers([(first, [0.1, 0.2, 0.3]), (second, [-0.1]), ([[1]], [0])])
    batch = whole(network, BOX, "compiled")
    found, is_off = batch.maxima(outputs=[1]), np.array([not region.pattern[-1] for region in batch])
    assert fallback.UNPROVED not in batch.problem.derived(fallbacks.Fallbacks).seconds
    assert is_off.any()
    assert (found.upper == 0).tolist() == (found.lower <= 0).tolist() == is_off.tolist()


def test_a_maximum_that_floats_cannot_tell_from_zero_is_not_taken_for_it():
    tiny = Fraction(1, 2**80)
    network = pspace.Network.from_layers([([[1, 1], [1, 1]], [3, 3 - tiny]), ([[1, -1]], [0])])
    assert holds(whole(network, BOX, "compiled").maxima(outputs=[1]), [tiny])


def test_rows_in_any_order_and_none():
    batch = whole(random_network((2, 6, 6, 1), 1), BOX, "compiled")
    picked, polygons = batch[[5, 2, 5]], by_region(batch.vertices, batch.vertex_counts)
    assert np.allclose(picked.vertices, np.concatenate([polygons[5], polygons[2], polygons[5]]))
    assert np.allclose(picked.volumes, batch.volumes[[5, 2, 5]])
    for name in ("vertices", "volumes", "functions", "facet_forms", "interior_points", "incidences", "neighbours"):
        assert len(getattr(batch[:0], name)) == 0


def test_an_unbounded_region_has_no_volume():
    with pytest.raises(pspace.DomainError, match="unbounded"):
        whole(random_network((2, 3, 1), 1), None, "auto").volumes.sum()


def test_much_exact_work_is_announced_once(monkeypatch):
    monkeypatch.setattr(fallbacks, "SLOW_SECONDS", 0.0)
    monkeypatch.setattr(fallbacks, "SLOW_SHARE", 0.0)
    batch = whole(random_network((3, 6, 1), 1, "zero-bias"), BOX, "compiled")
    with pytest.warns(pspace.PspaceWarning) as caught:
        assert holds(batch[:9].enclosures.volumes.sum() + batch[9:].enclosures.volumes.sum(), 27)
    assert sum("cannot prove the geometry" in str(each.message) for each in caught) == 1


def test_loose_volumes_are_proved_again_with_precise_forms(monkeypatch):
    """Or else a sum would get its digits from exact arithmetic."""
    network, box = random_network((2, *[12] * 6, 1), 0), pspace.box([(-1, 1)])
    plain = whole(network, box, "compiled").enclosures.volumes
    monkeypatch.setattr("pspace.search.kernel.geometry.LOOSE_VOLUME", plain.errors.sum() / 8)
    batch = whole(network, box, "compiled")
    assert batch.enclosures.volumes.errors.sum() < plain.errors.sum() / 8
    assert abs(batch.volumes - plain.values).sum() <= plain.errors.sum()
    assert fallback.UNPROVED not in batch.problem.derived(fallbacks.Fallbacks).seconds
