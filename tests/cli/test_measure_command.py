"""`pspace measure`, as a user runs it."""

import json
from fractions import Fraction

import pytest
from places import ROOT

import pspace
from pspace.cli.main import main
from pspace.cli.results import finding, findings_data, so_far
from pspace.definitions.values import exact_value

RANDOM = str(ROOT / "docs" / "examples" / "random.json")


@pytest.fixture
def ramps(tmp_path):
    """(relu(x) + relu(y)) / 3, with its four quadrants."""
    path = tmp_path / "ramps.json"
    pspace.save(pspace.Network.from_layers([([[1, 0], [0, 1]], [0, 0]), ([["1/3", "1/3"]], [0])]), path)
    return str(path)


def test_values_witnesses_and_bins_as_text(ramps, capsys):
    assert (
        main(
            ["measure", ramps, "--box", "-1:1", "-m", "max", "-m", "lipschitz", "-m", "facet-histogram", "-m", "proper"]
        )
        == 0
    )
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1].startswith("max 2/3 ")
    assert lines[2].startswith("lipschitz 0.471404520791 to 0.471404520792 ")
    assert {"max witness point: (1, 1)", "max witness pattern: 11", "lipschitz witness direction: (1, 1)"} <= set(lines)
    assert lines[-1].startswith("4 4 ")


@pytest.mark.parametrize("command", ["count", "measure"])
def test_an_infinite_value_says_so(command, ramps, capsys):
    assert main([command, ramps, "-d", "max"]) == 0
    assert "max  infinite" in capsys.readouterr().out
    assert main([command, ramps, "-d", "max", "-d", "min", "--json"]) == 0
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["values"] == {
        "max": {"lower": "inf", "upper": "inf", "exact": "inf"},
        "min": {"lower": 0, "upper": 0, "exact": "0"},
    }


@pytest.mark.parametrize("number", ["1/10", "-1/3", "1e400", "-7e-400", "123456789012345678901234567890/7", 0.1])
def test_printed_bounds_are_still_bounds(number):
    value = exact_value(number)
    result = pspace.Result({}, {}, True, values={"v": (value, value)})
    for reader in (float, Fraction):
        ends = json.loads(json.dumps(findings_data(result)), parse_float=reader)["values"]["v"]
        assert Fraction(ends["lower"]) <= value == Fraction(ends["exact"]) <= Fraction(ends["upper"])
    shown = list(map(Fraction, finding(result, "v").split(" to ")))
    assert shown[0] <= value <= shown[-1]


def test_a_stopped_run_and_its_status_show_what_it_has(tmp_path, capsys):
    words = ["measure", RANDOM, "--box", "-2:2", "-m", "volume", "-m", "min", "-m", "facet-histogram", "-j", "1"]
    assert main([*words, "--engine", "reference", "--time-limit", "0", "--checkpoint", str(tmp_path / "run")]) == 75
    stopped = capsys.readouterr().out
    assert main(["status", str(tmp_path / "run")]) == 0
    for text in (stopped, capsys.readouterr().out):
        assert "at least" in text
        assert "at most" in text
        assert "facet-histogram so far:" in text
    partial = pspace.Result({}, {"proper": (7, None), "mine": (3, None)}, False, values={"max": (exact_value(2), None)})
    assert so_far(partial, 7) == ["mine at least 3", "max at least 2"]


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_histograms_are_drawn(ending, start, ramps, tmp_path):
    pytest.importorskip("matplotlib")
    path = tmp_path / f"picture.{ending}"
    assert main(["measure", ramps, "--box", "-1:2", "-m", "volume-histogram:base=2", "-o", str(path)]) == 0
    assert path.read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("measure NET", "choose from"),
        ("measure NET -m volume", "infinite"),
        ("measure NET -m max:output=1", "its only output is 0"),
        ("measure NET -m max -o a.png", "none was asked for"),
        ("measure NET -m facet-histogram -o a.gif", ".png, .svg or .pdf"),
        ("more-than 2 NET -d volume", "use `pspace measure`"),
    ],
)
def test_bad_input(words, message, ramps, capsys):
    assert main([ramps if word == "NET" else word for word in words.split()]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


def test_a_plugin_may_take_the_name_of_a_built_in_measure(ramps, tmp_path, capsys):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "import pspace\nclass Mine(pspace.Count):\n    name = 'lipschitz'\n"
        "@pspace.hookimpl\ndef pspace_definitions():\n    return [Mine]\n"
    )
    assert main(["count", ramps, "--plugin", str(plugin), "-d", "lipschitz", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["counts"] == {"lipschitz": 4}


def test_a_long_pattern_is_cut_short_in_text_only(tmp_path, capsys):
    path = str(tmp_path / "wide.json")
    pspace.save(pspace.Network.from_layers([([[1]] * 2001, [1] * 2001), ([[1] * 2001], [0])]), path)
    assert main(["measure", path, "--box", "0:1", "-m", "max"]) == 0
    assert f"max witness pattern: {'1' * 40} and 1,961 more bits" in capsys.readouterr().out
    assert main(["measure", path, "--box", "0:1", "-m", "max", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["witnesses"]["max"]["pattern"] == "1" * 2001
