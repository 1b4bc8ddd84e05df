"""`pspace.partition`, against forward passes and the shoelace formula."""

import numpy as np
import pytest
from networks import KINDS, random_layers

import pspace

SQUARE = pspace.box([(-2, 2), (1, 1), (-1, 2)])
PLANE = pspace.through([(-1, -1, 0), (2, 3, 0), (-1, -1, 2)], [(-1, 1)])
TRIANGLE = pspace.polyhedron([[1, 0, 1]], [1], within=pspace.box([(-1, "inf"), (0, 0), (-1, "inf")]))
LINE = pspace.through([(-1, -2, -1), (1, 1, 5)], [(-1, 2)])


def forward(layers, inputs):
    """The pre-activations of all neurons and the outputs, each with the sizes of the terms that make them."""
    found, values, sizes = [], inputs, np.abs(inputs) + 1
    for weights, biases in layers:
        values, sizes = values @ weights.T + biases, sizes @ np.abs(weights.T) + np.abs(biases)
        found.append(np.stack([values, sizes]))
        values = np.maximum(values, 0)
    return np.concatenate(found[:-1], axis=-1), found[-1]


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("domain", "area", "unit"), [(SQUARE, 12, 1), (PLANE, 40, 10), (TRIANGLE, 4.5, 1), (LINE, 21, 7)]
)
def test_the_arrays_describe_the_network(engine, kind, domain, area, unit, monkeypatch):
    monkeypatch.setattr("pspace.views.partition.CHUNK_BYTES", 5000)
    layers = random_layers((3, 5, 4, 2), 3, kind)
    network = pspace.Network.from_layers(layers)
    found = pspace.partition(network, domain=domain, engine=engine)
    assert list(map(tuple, found.patterns)) == [region.pattern for region in pspace.regions(network, domain=domain)]
    assert found.areas.sum() == pytest.approx(area)
    for polygon, own, function in zip(found.polygons, found.areas, found.functions, strict=True):
        x, y = polygon.T if domain is not LINE else (polygon[:, 0], None)
        size = x[1] - x[0] if y is None else (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
        assert unit * size == pytest.approx(own, abs=1e-8)
        outputs, sizes = forward(layers, found.coordinates.to_inputs(polygon))[1]
        assert (np.abs(polygon @ function[:, :-1].T + function[:, -1] - outputs) <= 1e-8 * sizes).all()

    sides = found.patterns[found.edge_regions]
    assert sorted(tuple(map(tuple, pair)) for pair in sides) == sorted(pspace.adjacency(network, domain=domain))
    assert (found.edge_neurons == (sides[:, 0] != sides[:, 1]).argmax(axis=1)).all()
    assert (found.edge_layers == (found.edge_neurons >= 5)).all()
    for ends, neuron, pair in zip(found.edges, found.edge_neurons, found.edge_regions, strict=True):
        values, sizes = forward(layers, found.coordinates.to_inputs(ends))[0][..., neuron]
        assert (np.abs(values) <= 1e-8 * sizes).all()
        for region in pair:
            assert np.abs(found.polygons[region] - ends[:, None]).max(axis=2).min(axis=1).max() < 1e-8


def test_a_line_has_breakpoints_in_order():
    network = pspace.Network.from_layers([([[1], [-1], [2]], [-1, "-1/2", "-1/2"]), ([[1, 1, 1]], [0])])
    found = pspace.partition(network, domain=pspace.box([(-1, 3)]))
    assert found.breakpoints.tolist() == pytest.approx([-0.5, 0.25, 1])
    assert found.edge_neurons.tolist() == [1, 2, 0]
    assert repr(found) == "<Partition of 4 regions>"


def test_an_affine_function_has_one_region_and_no_edge():
    found = pspace.partition(pspace.Network.from_layers([([[1, 2]], [3])]), domain=pspace.box([(0, 2)]))
    assert (found.areas.tolist(), found.functions.tolist(), found.edges.shape) == ([4], [[[1, 2, 3]]], (0, 2, 2))
    assert not hasattr(found, "breakpoints")


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        (pspace.box([(0, 1)]), "this one has 3; .* pspace.batches"),
        (pspace.box([(0, 0)]), "this one has 0"),
        (pspace.box([(0, 0), (0, 1), (0, "inf")]), "bounded domain"),
        (SQUARE, "at most 3 regions"),
    ],
)
def test_a_refusal_says_why(domain, message, monkeypatch):
    monkeypatch.setattr("pspace.views.partition.MAX_REGIONS", 3)
    with pytest.raises(pspace.InputError, match=message):
        pspace.partition(pspace.Network.from_layers(random_layers((3, 5, 4, 2), 3)), domain=domain)
