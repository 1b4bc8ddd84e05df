"""The input ranges of a .nnet file, and the ways in which other tools write its header."""

import json
import pickle
from fractions import Fraction
from pathlib import Path

import pytest

import pspace
from pspace.cli.main import main
from pspace.model.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::pspace.PspaceWarning")
# With u and v the normalized inputs, it is relu(u) + 2 relu(v) + 4 relu(u + v - 1).
LAYERS = "1,0,\n0,1,\n1,1,\n0,\n0,\n-1,\n1,2,4,\n0,\n"
# u = (x - 12) / 4 and v = (y - 24) / 8 run from -1/2 to 1/2, so the third neuron is never on.
HEADER = "2,2,1,3,\n2,3,1,\n0,\n10,20,\n14,28,\n12,24,0,\n4,8,1,\n"
RANGES = pspace.box([(10, 14), (20, 28)])


def load(header=HEADER, name="n.nnet", **options):
    Path(name).write_text(header + LAYERS)
    return pspace.load(name, **options)


def proper(network, domain=None):
    return pspace.count(network, ["proper"], domain=domain, jobs=1, engine="reference").counts["proper"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_ranges_are_the_default_domain(capsys):
    with pytest.warns(pspace.PspaceWarning, match="the domain is the input ranges"):
        assert proper(load()) == 4
    assert proper(load(output_relu=True).with_output_relu(), RANGES) == proper(load(output_relu=True))
    assert proper(load(normalized=True)) == 7
    assert pickle.loads(pickle.dumps(Problem(load()))).domain == RANGES
    assert main(["count", "n.nnet", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["domain"] == {"box": [["10", "14"], ["20", "28"]]}
    assert printed.err.count("the domain is the input ranges") == 1


@pytest.mark.parametrize(
    "domain",
    [
        lambda excess: pspace.box([(10, 14), (20, 28 + excess)]),
        lambda excess: pspace.ball([12, 24], 2 + excess),
        lambda excess: pspace.through([[10 - excess, 21], [13, 28]]),
        lambda excess: pspace.through([[10, 20], [12, 20], [12 + excess, 28]]),  # only its fourth corner is outside
        lambda excess: pspace.through([[14 + excess, 20]]),
        lambda excess: pspace.polyhedron([[-1, 0], [0, -1], [1, 1]], [-10, -20, 34 + excess]),
        lambda excess: pspace.polyhedron([[2, -1], [-2, 1], [1, 0], [-1, 0]], [0, 0, 14 + excess, -10]),
    ],
)
def test_a_domain_may_touch_the_ranges_but_not_leave_them(domain):
    assert proper(load(), domain(0)) >= 1
    with pytest.raises(pspace.DomainError, match="leaves the range") as refusal:
        proper(load(output_relu=True), domain(Fraction(1, 10**40)))
    assert "--normalized" not in str(refusal.value)


@pytest.mark.parametrize(
    "command",
    [
        "count",
        "estimate",
        "inspect",
        "regions",
        "region --at 0,0",
        "graph",
        "plot -o p.png",
        "more-than 1",
        "equivalent n.nnet",
    ],
)
def test_every_command_refuses_and_names_the_units_that_fit(command, capsys):
    load()
    assert main([*command.split(), "n.nnet", "--box", "-0.5:0.5"]) == 2
    assert "add --normalized" in capsys.readouterr().err
    assert main([*command.split(), "n.nnet", "--box", "-inf:inf"]) == 2
    assert "--normalized" not in capsys.readouterr().err


def test_points_outside(capsys):
    assert load()([100, 0]) == load()([14, 20]) == (0.5,)
    assert load(normalized=True)([100, 0]) == (496,)
    with pytest.raises(pspace.DomainError, match="the point leaves the range 20:28 of input 1"):
        pspace.region_at(load(), [11, 0])
    assert main(["region", "n.nnet", "--at", "11,0"]) == 2
    assert "leaves the range 20:28" in capsys.readouterr().err


def test_comparing_with_a_network_that_does_not_clamp():
    with pytest.warns(pspace.PspaceWarning, match="does not clamp"):
        pspace.save(load(), "n.json")
    for pair in (load(), pspace.load("n.json")), (pspace.load("n.json"), load()):
        assert pspace.equivalent(*pair).answer
        with pytest.raises(pspace.DomainError, match="leaves the range"):
            pspace.equivalent(*pair, domain=pspace.box([(10, 28)]))
    assert main(["equivalent", "n.json", "n.nnet"]) == main(["equivalent", "n.nnet", "n.json"]) == 0
    with pytest.raises(pspace.DomainError, match="different ranges"):
        pspace.equivalent(load(), load(HEADER.replace("14,28", "15,28"), "wider.nnet"))
    assert main(["equivalent", "n.nnet", "wider.nnet"]) == 2
    assert main(["equivalent", "n.nnet", "wider.nnet", "--box", "10:14,20:28"]) == 0


def test_copies_keep_the_ranges():
    assert proper(pspace.build.power(load(), 2)) == 16


@pytest.mark.parametrize(
    ("header", "point", "value", "sides"),
    [
        ("2,2,1,3,\n2,3,1,\n0,\n-9,-9,0,-3,\n9,9,100,3,\n1,2,35,0,7,\n2,4,100,6,10,\n", [3, 6], 77, [(-9, 9)] * 2),
        ("2, 2, 1, 3,\n2, 3, 1,\nnot used\n-6e4,-6e4,\n6e4,6e4,\n0,0,0,\n1,1,1,\n", [1, 1], 7, [(-6e4, 6e4)] * 2),
        ("2,2,1,3,\n2,3,1,\nunused\n-5\n5\n0\n1\n", [1, 1], 7, [(-5, 5)] * 2),
        ("2\n2,3,1\n0\n0\n0\n0\n0\n", [1, 1], 7, None),
        ("2,2,1,3\n2,3,1\n0\n-Inf,-inf\nInf,inf\n0,0,0\n1,1,1\n", [1, 1], 7, None),
        ("2,2,1,3\n2,3,1\n0\n0, -Inf\nInf, 1\n0,0,0\n1,1,1\n", [1, 5], 7, [(0, None), (None, 1)]),
    ],
)
def test_headers_of_other_tools(header, point, value, sides):
    network = load(header)
    assert network(point) == (value,)
    assert Problem(network).domain == pspace.box(sides or [(None, None)] * 2)
