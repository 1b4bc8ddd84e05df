"""`pspace regions` and `pspace region`, against forward passes and the library's exact regions."""

import json
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from networks import KINDS, SMALL_CASES, random_layers, random_network, small_case

import pspace
from pspace.cli.main import main
from pspace.geometry.columns import Columns
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.views import records
from pspace.views.records import FIELDS, Records

DOMAINS = {
    "space": None,
    "box": pspace.box([(-1, 1), ("-1/3", 2), (0, "inf")]),
    "pinned": pspace.box([(-1, 1), ("1/3", "1/3"), (-2, 2)]),
    "slice": pspace.through([(0, 0, 1), (0, 1, "1/3"), (0, -2, 1)], [(-1, 1)]),
    "polyhedron": pspace.polyhedron([[1, 1, 1], [-1, -1, -1], [1, 0, 0], [-1, 2, 0]], [0, 0, 1, 1]),
    "point": pspace.box([(1, 1)]),
}
DEGENERATE = [case for case in SMALL_CASES[:24] if case["counts"]["activation"] < 50 and "1e400" not in case["name"]]


def written(network, domain, fields=FIELDS, *, floats, lower_dimensional=False, **parsers):
    problem = Problem(network, domain)
    writer = Records(problem, fields, floats=floats, part=None)
    text = b"".join(
        piece for batch in Stream(problem, lower_dimensional=lower_dimensional) for piece in writer.lines(batch)
    )
    return [json.loads(line, **parsers) for line in text.splitlines()]


def numbers(values):
    return np.array([[float(Fraction(value)) for value in row] for row in values])


def function_rows(record):
    return numbers([*row, bias] for row, bias in zip(*record["function"].values(), strict=True))


def slack(inequality, point):
    terms = zip(inequality["weights"], point, strict=True)
    return sum(Fraction(weight) * Fraction(x) for weight, x in terms) + Fraction(inequality["bias"])


def assert_floats_agree(network, domain):
    exact, floats = (written(network, domain, floats=flag, lower_dimensional=True) for flag in (False, True))
    assert [(a["pattern"], a["dimension"]) for a in exact] == [(b["pattern"], b["dimension"]) for b in floats]
    regions = pspace.regions(network, domain=domain, lower_dimensional=True)
    for true, near, region in zip(exact, floats, regions, strict=True):
        np.testing.assert_allclose(function_rows(near), function_rows(true), rtol=1e-8)
        inner = [each for each in region.inequalities if each.neuron is not None]
        assert true["inequalities"] == json.loads(json.dumps([i._asdict() for i in region.inequalities], default=str))
        if region.proper:
            assert all(slack(each, true["interior_point"]) > 0 for each in true["inequalities"])
        # Floats leave out a strict inequality that takes away less than a facet.
        on_facets = {neuron for facet in region.facets for neuron in facet.neurons}
        may_go = {each.neuron for each in inner if each.strict and each.neuron not in on_facets}
        given = {each["neuron"] for each in near["inequalities"]}
        kept = [each for each in true["inequalities"] if each["neuron"] in given or each["neuron"] not in may_go]
        assert [(a["neuron"], a["strict"]) for a in kept] == [(b["neuron"], b["strict"]) for b in near["inequalities"]]
        np.testing.assert_allclose(
            *(numbers([*each["weights"], each["bias"]] for each in side) for side in (near["inequalities"], kept)),
            rtol=1e-8,
        )
        # Either the float point is inside, or the region is so thin that it is a few roundings from an exact point.
        if not np.allclose(near["interior_point"], numbers([true["interior_point"]]), rtol=1e-15, atol=0):
            assert all(slack(each, near["interior_point"]) > 0 for each in true["inequalities"])


def assert_engines_give_the_same_inequalities(network, domain):
    def listed(engine):
        return [region.inequalities for region in pspace.regions(network, domain=domain, engine=engine)]

    found = listed("compiled")
    assert found == listed("reference")
    with pytest.MonkeyPatch.context() as patch:  # without the help of facets
        patch.setattr(
            "pspace.geometry.inequalities._Constraints.on_facets", lambda walls: ([*range(len(walls._forms))], set())
        )
        assert found == listed("reference")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("domain", DOMAINS)
def test_the_kernel_does_not_change_the_inequalities(kind, domain):
    assert_engines_give_the_same_inequalities(random_network((3, 4, 3, 1), 5, kind), DOMAINS[domain])


def test_the_kernel_does_not_change_degenerate_inequalities():
    for case in DEGENERATE:
        assert_engines_give_the_same_inequalities(*small_case(case))


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_of_two_neurons_that_take_away_one_corner_the_first_is_kept(engine):
    network = pspace.Network.from_layers([([[1, 1], [1, 2], [-1, 0]], [0, 0, 0]), ([[1, 1, 1]], [0])])
    *_, region = pspace.regions(network, domain=pspace.box([(0, "inf")]), engine=engine)
    assert [(each.neuron, each.weights) for each in region.inequalities] == [
        (0, (1, 1)),
        (None, (1, 0)),
        (None, (0, 1)),
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("domain", DOMAINS)
def test_floats_agree_with_exact_numbers(kind, domain):
    assert_floats_agree(random_network((3, 4, 3, 2), len(domain), kind), DOMAINS[domain])


@pytest.mark.parametrize("case", DEGENERATE, ids=lambda case: case["name"])
def test_floats_agree_on_degenerate_networks(case):
    assert_floats_agree(*small_case(case))


def test_floats_follow_slopes_and_skip_connections():
    from pspace.exact.matrix import Matrix
    from pspace.exact.rationals import vector
    from pspace.model.network import Layer

    generator = np.random.default_rng(1)
    layers = [
        Layer(Matrix.of(generator.normal(size=(width, nodes))), vector(generator.normal(size=width)), vector(slopes))
        for width, nodes, slopes in [(3, 2, ["1/10", -1, 0]), (2, 5, [2, "1/3"]), (2, 7, [])]
    ]
    assert_floats_agree(pspace.Network(2, tuple(layers[:2]), layers[2]), pspace.box([(-3, 3)]))


@pytest.mark.parametrize("kind", KINDS)
def test_each_line_describes_the_network_at_its_point(kind):
    network = random_network((2, 4, 4, 2), 5, kind)
    lines = written(network, pspace.box([(-2, 2)]), floats=False, lower_dimensional=True)
    for line in lines:
        point = line["interior_point"]
        rows = zip(*line["function"].values(), strict=True)
        assert tuple(slack({"weights": row, "bias": bias}, point) for row, bias in rows) == network(point)
        holders = [
            other["pattern"]
            for other in lines
            if all(
                slack(each, point) > 0 or (slack(each, point) == 0 and not each["strict"])
                for each in other["inequalities"]
            )
        ]
        assert holders == [line["pattern"]]
        region = pspace.region_at(network, point, domain=pspace.box([(-2, 2)]))
        assert ("".join(map(str, region.pattern)), region.dimension) == (line["pattern"], line["dimension"])


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias"])
def test_ordinary_floats_need_no_exact_arithmetic(monkeypatch, kind):
    monkeypatch.setattr(Records, "_text", None)
    monkeypatch.setattr("pspace.views.precision.exact_forms", None)
    problem = Problem(random_network((2, 16, 16, 1), 3, kind), pspace.box([(-2, 2)]), "compiled")
    writer = Records(problem, FIELDS, floats=True, part=None)
    assert b"".join(piece for batch in Stream(problem) for piece in writer.lines(batch)).count(b"\n") > 10


def test_a_deep_network_on_a_narrow_box_keeps_its_digits():
    assert_floats_agree(random_network((2, *[12] * 20, 1), 3), pspace.box([("0.1", "0.11")]))


@pytest.mark.parametrize("kind", ["random", "ternary", "eight-bit", "pruned"])
@pytest.mark.parametrize("domain", ["box", "slice"])
@pytest.mark.parametrize("error", [1e-10, 1e-6, np.inf])
def test_a_loose_bound_is_not_taken_for_a_number(monkeypatch, kind, domain, error):
    forms = Columns.forms

    def blurred(columns, rows, nodes):
        found = forms(columns, rows, nodes)
        return pspace.Enclosure(found.values + min(error, 1) * 0.9, found.errors + error)

    monkeypatch.setattr(Columns, "forms", blurred)
    assert_floats_agree(random_network((3, 4, 3, 2), 1, kind), DOMAINS[domain])


def test_cancellation_is_worked_out_exactly():
    network = pspace.Network.from_layers([([[1], [1], [1]], [0, 0, 0]), ([[2.0**80, 0.1, -(2.0**80)]], [0])])
    assert [line["function"]["weights"] for line in written(network, None, floats=True)] == [[[0]], [[0.1]]]


@pytest.mark.parametrize("power", [200, -200, 400, -400])
def test_numbers_outside_the_range_of_floats_keep_their_value(power):
    network = pspace.Network.from_layers([([[f"1e{power}"]], [0]), ([[f"3e{power}"]], [1])])
    _, on = written(network, None, floats=True, parse_float=Decimal)
    assert on["function"] == {"weights": [[Decimal(f"3e{2 * power}")]], "biases": [1]}
    assert on["inequalities"][0]["weights"] == [Decimal(f"1e{power}")]


def test_the_text_does_not_depend_on_the_size_of_a_chunk(monkeypatch):
    network, domain = random_network((2, 5, 5, 2), 0), pspace.box([(-2, 2)])
    whole = written(network, domain, floats=True)
    monkeypatch.setattr(records, "CHUNK_NUMBERS", 1)
    assert written(network, domain, floats=True) == whole


@pytest.fixture
def command(tmp_path, capsys):
    """Runs a command on |x| + relu(y - 1/3), and gives its status, lines and error text."""
    path = tmp_path / "net.json"
    layers = [
        {"weights": [[1, 0], [-1, 0], [0, 1]], "biases": [0, 0, "-1/3"]},
        {"weights": [[1, 1, 1]], "biases": [0]},
    ]
    path.write_text(json.dumps({"layers": layers}))

    def run(name, *words):
        status = main([name, str(path), *words])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_fields_and_limits(command):
    patterns = ["010", "011", "100", "101"]
    assert command("regions") == (0, [{"pattern": pattern, "dimension": 2} for pattern in patterns], "")
    assert len(command("regions", "--lower-dimensional")[1]) == 6
    for limit in (0, 1, 4, 9):
        lines = command("regions", "--limit", str(limit), "--fields", "pattern")[1]
        assert lines == [{"pattern": pattern} for pattern in patterns[:limit]]
    line = command("regions", "--fields", "function, interior-point,function")[1][1]
    assert list(line) == ["function", "interior_point"]
    assert line["function"] == {"weights": [["-1", "1"]], "biases": ["-1/3"]}


def test_the_parts_of_a_domain_are_numbered_and_share_the_limit(command):
    balls = ["--ball", "0,0;5,5;0,5", "--radius", "0.1"]
    lines = command("regions", *balls, "--limit", "4")[1]
    assert [(line["part"], line["pattern"]) for line in lines] == [(0, "010"), (0, "100"), (1, "101"), (2, "011")]
    assert command("region", *balls, "--at", "5,5", "--fields", "pattern")[1] == [{"part": 1, "pattern": "101"}]


def test_a_point_on_a_kink_has_its_own_region(command):
    status, lines, _ = command("region", "--at", "0,1/3;-1,0.34")
    assert status == 0
    assert [(line["pattern"], line["dimension"]) for line in lines] == [("000", 1), ("011", 2)]
    assert list(lines[0]) == list(FIELDS)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["regions", "--fields", "colour"], "no field 'colour'"),
        (["regions", "--limit", "-1"], "not a whole number"),
        (["region", "--at", "1,2,3"], "needs 2 numbers"),
        (["region", "--at", "1,nan"], "not a finite number"),
        (["region", "--at", "0,0;2,0", "--box", "-1:1"], "point 1 lies outside the domain"),
    ],
)
def test_bad_input_is_named(command, words, message):
    status, lines, error = command(*words)
    assert (status, lines) == (2, [])
    assert message in error


def test_a_closed_pipe_is_quiet(tmp_path):
    (first, first_bias), (last, last_bias) = random_layers((30, 40, 1), 0)
    np.savez(tmp_path / "net.npz", W0=first, b0=first_bias, W1=last, b1=last_bias)
    words = [sys.executable, "-m", "pspace", "regions", tmp_path / "net.npz", "--engine", "reference"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert len(json.loads(process.stdout.readline())["pattern"]) == 40
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")
