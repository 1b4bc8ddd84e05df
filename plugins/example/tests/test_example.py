from fractions import Fraction
from math import comb

import numpy as np
import pytest
from pspace_example import Boundary, Bounded, BoundedVolume, Corners, Largest, crossed, crossed_exactly

import pspace
from pspace.testing import check_definition

ABSOLUTE_VALUE = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])


@pytest.mark.parametrize("definition", [Bounded, Boundary])
def test_the_count_is_dependable(definition):
    assert check_definition(definition) > 0


@pytest.mark.parametrize("lines", [2, 3, 6])
def test_lines_in_general_position_bound_a_known_number_of_regions(lines):
    tangents = [[2 * t, -1] for t in range(lines)], [-t * t for t in range(lines)]  # of a parabola
    network = pspace.Network.from_layers([tangents, ([[1] * lines], [0])])
    assert pspace.count(network, ["bounded"]).counts == {"bounded": comb(lines - 1, 2)}


@pytest.mark.parametrize(("threshold", "crossed"), [("-1", 0), ("0", 0), ("1/3", 2), ("1", 1), ("2", 0)])
def test_one_output_is_compared_with_the_threshold(threshold, crossed):
    result = pspace.count(ABSOLUTE_VALUE, [f"boundary:threshold={threshold}"], domain=pspace.box([(-1, 2)]))
    assert result.counts == {"boundary": crossed}


def test_a_tie_below_the_winner_is_no_boundary():
    # The scores are x+, 1 and 3 - x-: the winner changes at -2 and at 3, and only losers tie at 1.
    network = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 0], [0, 0], [0, -1]], [0, 1, 3])])
    assert check_definition(Boundary, network) == 2
    assert check_definition(Boundary, network, domain=pspace.box([(-3, 2)])) == 1


@pytest.mark.parametrize("outputs", [1, 2, 4])
@pytest.mark.parametrize("domain", [None, pspace.through([(0, 0, 1), (2, 1, 0), (-1, 2, 0)], [(-1, 1)])])
@pytest.mark.parametrize("spread", [1, 1000])  # weights of -1, 0 and 1 make many ties
def test_the_columns_agree_with_exact_arithmetic(outputs, domain, spread):
    generator = np.random.default_rng(outputs)
    rows = [generator.integers(-spread, spread + 1, shape) / spread for shape in [(5, 4), (4, 6), (outputs, 5)]]
    network = pspace.Network.from_layers((each[:, :-1], each[:, -1]) for each in rows)
    for batch in pspace.batches(network, domain=domain, engine="compiled"):
        assert crossed(batch, Fraction(0)).tolist() == [crossed_exactly(region, Fraction(0)) for region in batch]


@pytest.mark.parametrize("measure", [BoundedVolume, Largest, Corners])
def test_the_measure_is_dependable(measure):
    check_definition(measure)


def test_the_measures_of_a_grid():
    lines = [[1, 0], [1, 0], [1, 0], [0, 1], [0, 1]], [0, -1, -3, 0, -2]  # x = 0, 1 and 3, and y = 0 and 2
    result = pspace.measure(pspace.Network.from_layers([lines, ([[1] * 5], [0])]), [BoundedVolume, Largest, Corners])
    assert result.values["bounded-volume"] == pytest.approx((6, 6))
    assert result.values["largest"] == (4, 4)
    assert [(each.lower, each.regions) for each in result.bins["corners"]] == [(1, 4), (2, 6), (3, 0), (4, 2)]
