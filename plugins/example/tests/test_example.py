from math import comb

import pytest
from pspace_example import Boundary, Bounded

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
