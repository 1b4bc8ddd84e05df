"""The adjacency graph, against the dimension in which each two closures meet."""

from itertools import combinations

import numpy as np
import pytest
from networks import KINDS, SMALL_CASES, random_network, small_case

import pspace
from pspace.cli.main import main
from pspace.exact.simplex import Polyhedron


def touching(network, domain):
    regions = list(pspace.regions(network, domain=domain))
    for first, second in combinations(regions, 2):
        common = Polyhedron([(None, None)] * network.inputs)
        for each in first.inequalities + second.inequalities:
            common = common and common.cut((*each.weights, each.bias))
        if common and common.dimension == network.inputs - 1:
            yield first.pattern, second.pattern


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("seed", [500, 0])
@pytest.mark.parametrize("kind", KINDS)
def test_edges_are_the_pairs_that_share_a_facet(kind, seed, engine):
    network, domain = random_network((2, 4, 3, 1), seed, kind), pspace.box([(-2, 2)]) if seed else None
    assert sorted(pspace.adjacency(network, domain=domain, engine=engine)) == list(touching(network, domain))


@pytest.mark.parametrize(
    "case",
    [case for case in SMALL_CASES if case["counts"]["proper"] <= 16 and not case["box"]],
    ids=lambda c: c["name"],
)
def test_degenerate_networks(case):
    network, _ = small_case(case)
    assert sorted(pspace.adjacency(network)) == list(touching(network, None))


def test_networkx_reads_a_grid(tmp_path, capsys):
    networkx = pytest.importorskip("networkx")
    net, edges = str(tmp_path / "grid.npz"), tmp_path / "edges.txt"
    np.savez(net, W0=[[1, 0], [1, 0], [-2, 0], [0, 1], [0, 1]], b0=[0, -1, 2, 0, 1], W1=np.ones((1, 5)), b1=[0])
    assert main(["graph", net, "-o", str(edges)]) == 0
    assert networkx.is_isomorphic(networkx.read_edgelist(edges), networkx.grid_2d_graph(3, 3))
    assert main(["graph", net]) == 0
    assert capsys.readouterr().out == edges.read_text()

    assert main(["graph", net, "--ball", "0,5;0,5;9,9", "--radius", "0.5"]) == 0
    assert capsys.readouterr().out == "0:00111 0:10111\n1:00111 1:10111\n"
