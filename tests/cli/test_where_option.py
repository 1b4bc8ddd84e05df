"""`--where`, as a user runs it."""

import json

import pytest

import pspace
from pspace.cli.main import main


@pytest.fixture
def ramps(tmp_path):
    """relu(x) + relu(y), with its four quadrants."""
    path = tmp_path / "ramps.json"
    pspace.save(pspace.Network.from_layers([([[1, 0], [0, 1]], [0, 0]), ([[1, 1]], [0])]), path)
    return str(path)


def test_each_part_of_a_union_is_under_every_condition(ramps, tmp_path, capsys):
    (union := tmp_path / "union.json").write_text('[{"box": [[-1, 1]]}, {"box": [[-1, 0]]}]')
    command = ["measure", ramps, "--domain", str(union), "-m", "proper", "-m", "volume", "-m", "max", "--json"]
    assert main([*command, "--where", "-y0<0", "--where", "y0 <= 1/2"]) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["where"], first["domain"]) == ("-y0<0 and y0 <= 1/2", {"box": [["-1", "1"]] * 2})
    assert (first["counts"], first["values"]["max"]["exact"]) == ({"proper": 3}, "1/2")
    assert first["values"]["volume"]["lower"] <= 1.125 <= first["values"]["volume"]["upper"] < 1.12501
    assert (second["counts"], second["values"]["volume"]["exact"]) == ({"proper": 0}, "0")
    assert second["details"]["max"] == {"empty": True}


def test_the_greatest_of_nothing_is_said_plainly(ramps, tmp_path, capsys):
    measures = ["-m", "min", "-m", "volume", "-m", "volume-histogram", "-o", str(tmp_path / "bins.png")]
    assert main(["measure", ramps, *measures, "--where", "y0 < 0", "--checkpoint", str(tmp_path / "run")]) == 0
    assert main(["status", str(tmp_path / "run")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for words in ("on R^2 where y0 < 0", "min none", "volume 0", "min has no value"):
        assert text.count(words) == 2


def test_the_views_show_only_the_networks_neurons(ramps, capfd):
    assert main(["graph", ramps, "--where", "y0 > 1"]) == 0
    assert sorted(capfd.readouterr().out.splitlines()) == ["01 11", "10 11"]
    assert main(["region", ramps, "--where", "y0 > 1", "--at", "2,-1"]) == 0
    record = json.loads(capfd.readouterr().out)
    assert record["pattern"] == "10"
    assert {"weights": ["1", "0"], "bias": "-1", "strict": True, "neuron": None} in record["inequalities"]
    assert main(["region", ramps, "--where", "y0 > 1", "--at", "1,-1"]) == 2
    assert "does not meet the condition" in capfd.readouterr().err


def test_estimates_and_questions(ramps, capsys):
    assert main(["estimate", ramps, "--where", "y0 > 0", "--seconds", "0.1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"]["regions"] == 3
    assert [main(["more-than", k, ramps, "--where", "y0 > 0"]) for k in "23"] == [0, 1]
    assert main(["more-than", "0", ramps, "--where", "y0 < 0"]) == 1


@pytest.mark.parametrize("command", ["count", "estimate", "regions", "graph"])
def test_a_bad_condition_is_bad_input(command, ramps, capsys):
    assert main([command, ramps, "--where", "y0 > y1"]) == 2
    assert capsys.readouterr().err.endswith("the output is y0\n    y0 > y1\n         ^^\n")
