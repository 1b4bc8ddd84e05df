"""`boundary`, against the scores at the corners that brute force finds."""

from dataclasses import replace

import pytest
from conditions import CONDITIONS, SIDE, at, parts
from networks import random_layers, random_network
from pspace_plugins.boundary import Boundary

import pspace
from pspace.model.network import Squash
from pspace.testing import check_definition

BOX = pspace.box([(-SIDE, SIDE)])


def crossed(part, sign):
    scores = [[sign * at(form, point) for form in part.function] for point in part.corners]
    scores = [row if len(row) > 1 else [0, *row] for row in scores]
    return not any(all(row[k] == max(row) for row in scores) for k in range(len(scores[0])))


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("kind", ["random", "ternary", "one-ulp", "zero-bias", "duplicated", "badly-scaled"])
@pytest.mark.parametrize("most_vertices", [0, 64])
def test_it_counts_the_regions_in_which_no_output_always_wins(kind, engine, most_vertices, monkeypatch):
    monkeypatch.setattr("pspace_plugins.boundary.MOST_VERTICES", most_vertices)
    total = 0
    for seed, outputs, where in [
        (0, 1, None),
        (1, 1, None),
        (2, 2, None),
        (3, 4, None),
        (4, 3, None),
        (5, 3, "y0 > 0"),
    ]:
        layers = random_layers((2, 3, 3, outputs), seed, kind)
        proper = [part for part in parts(layers, CONDITIONS.get(where, ())).values() if part.proper]
        both, network = [Boundary(), Boundary(lowest_wins=True)], pspace.Network.from_layers(layers)
        counts = [*pspace.count(network, both, domain=BOX, where=where, engine=engine, jobs=1).counts.values()]
        assert counts == [sum(crossed(part, sign) for part in proper) for sign in (1, -1)]
        total += sum(counts)
    assert total


@pytest.mark.parametrize(
    ("weights", "bias", "expected"),
    [([1, -1], 0, 0), ([1, 1], 0, 0), ([0, 0], 0, 0), ([1, 1], "-1e-400", 2), ([1, 1], "1e-400", 0), ([1, 0], -5, 1)],
)
def test_touching_is_not_crossing(weights, bias, expected):
    network = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([weights], [bias])])
    assert check_definition(Boundary, network) == expected


@pytest.mark.parametrize("domain", [BOX, None])
def test_floats_decide_all_regions_of_a_usual_network(domain, monkeypatch):
    network = random_network((2, 12, 12, 4), 0)
    expected = sum(map(Boundary().accepts, pspace.regions(network, domain=domain)))
    monkeypatch.setattr(Boundary, "accepts", None)
    monkeypatch.setattr("pspace_plugins.boundary.FEWEST_ROWS", 0)
    assert pspace.count(network, Boundary, domain=domain, jobs=1, engine="compiled").counts == {"boundary": expected}
    assert expected > 10


def test_it_follows_the_models_outputs_through_what_is_set_aside():
    plain = random_network((2, 8, 3), 1)

    def count(squashes, lowest_wins=False):
        network = replace(plain, set_aside="scaled Tanh", squashes=tuple(squashes))
        return pspace.count(network, Boundary(lowest_wins), domain=BOX).counts["boundary"]

    rising, falling = [Squash("Tanh", 2, 1)] * 3, [Squash("Tanh", -2, 1)] * 3
    assert count(falling) == count(rising, lowest_wins=True) != count(rising)
    with pytest.raises(pspace.InputError, match="another decision boundary"):
        count([*rising[:2], falling[0]])
