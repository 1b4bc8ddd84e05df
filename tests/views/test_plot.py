"""Pictures, against forward passes at their points and the colours of their pixels."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from networks import KINDS, SMALL_CASES, random_layers, random_network, small_case
from places import TESTS

import pspace
from pspace.cli.main import main
from pspace.model.domain import restricted
from pspace.model.problem import Problem
from pspace.views.tiling import Tiling

SQUARE = pspace.box([(-2, 2)])
CASES = {case["name"]: case for case in SMALL_CASES}
PLUGIN = str(TESTS / "sample_plugin.py")


def tiled(network, domain=SQUARE):
    return Tiling(Problem(network, domain), lower_dimensional=True)


def input_at(tiling, point):
    problem = tiling.viewport.problem
    return problem.hull.lift_point(pspace.exact.rationals.vector(point[: problem.dimension]))


def assert_tiles(network, domain, area):
    tiling, total = tiled(network, domain), 0
    for pattern, corners in zip(
        tiling.partition.patterns, np.split(tiling.polygons.corners, tiling.polygons.starts[1:-1]), strict=True
    ):
        x, y = corners.T
        total += (own := (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)
        if own > 1e-7:
            assert pspace.region_at(network, input_at(tiling, corners.mean(axis=0))).pattern == tuple(pattern)
    assert total == pytest.approx(area, abs=1e-7)
    pairs = {tuple(map(tuple, tiling.partition.patterns[pair])) for pair in tiling.partition.edge_regions}
    return pairs, set(pspace.adjacency(network, domain=domain))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("domain", "area"),
    [
        (pspace.box([(-2, 2), (1, 1), ("-1/3", 3)]), 1),
        (pspace.through([(-1, -1, -1), (2, 0, 1), (0, 2, 1)]), 1),
        (pspace.through([(-1, -2, -1), (2, 2, 1)]), 1),
        (pspace.polyhedron([[1, 1, 1], [-1, -1, -1]], [1, -1], within=pspace.box([(-1, "inf")])), 0.5),
    ],
    ids=["box", "plane", "segment", "triangle"],
)
def test_polygons_tile_the_domain_and_hold_their_patterns(kind, domain, area):
    drawn, true = assert_tiles(random_network((3, 5, 4, 1), 2, kind), domain, area)
    assert drawn == true


@pytest.mark.parametrize(("scale", "shift"), [("1e400", 0), ("1e-400", 0), ("1e-30", 1)])
def test_sizes_that_floats_cannot_hold(scale, shift):
    scale = pspace.exact.rationals.rational(scale)
    rows = np.array([[1, 0], [1, 1], [1, -2]], object) / scale
    network = pspace.Network.from_layers([(rows, -shift * rows.sum(axis=1)), ([[1, 1, 1]], ["-1/2"])])
    domain = pspace.box([(shift - scale, shift + scale)])
    drawn, true = assert_tiles(network, domain, 1)
    assert len(drawn) == len(true) == 6
    pytest.importorskip("matplotlib")
    assert "share of its range" in pspace.plot(network, domain=domain, decision_boundary=True).axes[0].get_xlabel()


def test_a_sliver_does_not_take_its_boundary_with_it():
    sliver = pspace.Network.from_layers([([[1, 1], [-1, -1]], ["-1/3", "1/2"]), ([[1, 1]], [0])])
    thinner = pspace.Network.from_layers([([[1, 1], [-1, -1]], [0, "1e-40"]), ([[1, 1]], [0])])
    for network in (sliver, thinner):
        assert np.linalg.norm(np.diff(tiled(network).segments, axis=1), axis=2).max() > 1.2


@pytest.mark.parametrize(("outputs", "sign"), [(1, 1), (2, 1), (5, 1), (5, -1)])
def test_the_decision_boundary_parts_the_decisions(outputs, sign):
    layers = random_layers((2, 8, 6, outputs), 4)
    centre = pspace.Network.from_layers(layers)([0.1, 0.2])
    network = pspace.Network.from_layers([*layers[:-1], (layers[-1][0], layers[-1][1] - np.array(centre, float))])
    tiling = tiled(network)
    segments = tiling.decision_boundary(sign)

    def scores(point):
        return sign * np.array([*network(input_at(tiling, point)), *[0] * (outputs == 1)], float)

    for end in segments.reshape(-1, 2):
        second, first = np.sort(scores(end))[-2:]
        assert first - second < 1e-5
    changes = 0
    for y in np.linspace(0.013, 0.98, 9):
        xs = np.linspace(0, 1, 30)
        crossing = segments[(segments[:, 0, 1] < y) != (segments[:, 1, 1] < y)]
        at = np.array([np.interp(y, *ends[np.argsort(ends[:, 1])].T[::-1]) for ends in crossing])
        for k in np.flatnonzero(np.diff([scores((x, y)).argmax() for x in xs])):
            assert ((xs[k] <= at) & (at <= xs[k + 1])).any()
            changes += 1
    assert changes


@pytest.mark.parametrize(
    "last", [([[1, 0]], [0]), ([[1, 0], [0, 0], [0, 0]], [0] * 3), ([[2, 1], [1, 1]], ["1e30"] * 2)]
)
def test_a_decision_boundary_along_a_facet(last):
    segments = tiled(pspace.Network.from_layers([([[1, 0], [0, 1]], [-1, 0]), last])).decision_boundary(1)
    np.testing.assert_allclose(segments[..., 0], 0.75, atol=1e-6)
    assert (segments[..., 1].min(), segments[..., 1].max()) == (0, 1)


def test_regions_of_lower_dimension_are_placed():
    network, _ = small_case(CASES["max(-y,min(0,-x))"])
    assert np.sort(tiled(network).thin, axis=1).tolist() == [[[0, 0.5], [0.5, 0.5]], [[0.5, 0.5], [1, 0.5]]]


def test_too_many_regions_are_refused(monkeypatch):
    monkeypatch.setattr("pspace.views.partition.MAX_REGIONS", 3)
    with pytest.raises(pspace.InputError, match="at most 3 regions"):
        tiled(random_network((2, 5, 1), 0))


def colours_by_panel(figure, points):
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    for axes in figure.axes:
        for artist in [*axes.collections[1:], *axes.lines]:
            artist.set_visible(False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]
    return {
        axes.get_title(): [tuple(pixels[int(y), int(x)]) for x, y in axes.transData.transform(points)]
        for axes in figure.axes
    }


@pytest.mark.parametrize(("name", "side"), [("zanotti", (-6, 6)), ("bumps-2", (-1.5, 1.5))])
def test_each_panel_has_a_colour_for_each_thing_counted(name, side):
    pytest.importorskip("matplotlib")
    network, domain, counts = small_case(CASES[name])[0], pspace.box([side]), CASES[name]["counts"]
    centres = tiled(network, domain).polygons
    points = [side[0] + np.ptp(side) * own.mean(axis=0) for own in np.split(centres.corners, centres.starts[1:-1])]
    figure = pspace.plot(network, ["all", "my-affine", "my-open"], domain=domain, plugins=[PLUGIN])
    colours = colours_by_panel(figure, points)
    for definition in ("proper", "open-connected", "closed-connected", "affine"):
        assert len(set(colours[f"{definition}: {counts[definition]}"])) == counts[definition]
    assert f"activation: {counts['activation']}" in colours
    assert colours[f"my-open: {counts['open-connected']}"] == colours[f"open-connected: {counts['open-connected']}"]
    functions = [region.function for region in pspace.regions(network, domain=domain)]
    assert len(set(zip(functions, colours[f"my-affine: {counts['affine']}"], strict=True))) == counts["affine"]


@pytest.mark.parametrize("domain", [SQUARE, pspace.through([(0, 0), (2, 0), (0, 2)], [(-1, 1)])])
def test_convex_shows_the_cuts_of_its_complex(domain):
    """The strip from 0 to 1 borders two regions on its left. A cut from where they meet makes it face to face."""
    colors = pytest.importorskip("matplotlib.colors")
    (axes,) = pspace.plot(random_network((2, 4, 3, 1), 1, "ternary"), "convex", domain=domain).axes
    (cuts,) = (each for each in axes.collections if "#1b6e3c" in map(colors.to_hex, each.get_edgecolor()))
    ends = sorted((4 * cuts.get_paths()[0].vertices - 2).tolist())
    assert (axes.get_title(), ends) in [("convex: 6", [[0, 0], [1, side]]) for side in (-2, 2)]


def test_bounds_are_titled_as_bounds_and_uncounted_regions_are_grey():
    pytest.importorskip("matplotlib")

    class Right(pspace.Count):
        name = "right"

        def accepts(self, region):
            return region.pattern[0]

    class Vague(pspace.Components):
        name = "vague"

        def count(self, state):
            return state.components, state.regions

    figure = pspace.plot(small_case(CASES["max(-y,min(0,-x))"])[0], [Vague, Right], domain=SQUARE)
    colours = colours_by_panel(figure, [(-1, 1), (-1, -1), (1, -1)])
    assert list(colours) == ["vague: 3 to 5", "right: 3"]
    left, other, right = colours["right: 3"]
    assert left == other == (241, 241, 241, 255) != right


def test_a_line_shows_the_outputs_in_its_own_coordinate():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    network, axes = random_network((3, 6, 6, 2), 1), Figure().add_subplot()
    start, end = np.array([-2.0, 1, 0]), np.array([2.0, -1, 3])
    assert pspace.plot(network, domain=pspace.through([start, end], [(-1, 2)]), ax=axes) is axes.figure
    assert (axes.get_xlim(), axes.get_xlabel()) == ((-1, 2), "$u_{1}$")
    for u in np.linspace(-1, 2, 17):
        drawn = [np.interp(u, *curve.get_data()) for curve in axes.lines]
        np.testing.assert_allclose(drawn, np.array(network(start + u * (end - start)), float), atol=1e-9)


@pytest.fixture
def plot_command(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    Path("net.json").write_text(json.dumps(CASES["zanotti"]["network"]))
    return lambda words: main(["plot", "net.json", *words.split()])


def test_three_formats(plot_command):
    for name in ("a.png", "a.PDF", "a.svg"):
        assert plot_command(f"--box -5:5 --decision-boundary -o {name}") == 0
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert Path("a.PDF").read_bytes().startswith(b"%PDF")
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("-o a.png", 2, "bounded domain"),
        ("-o a.png --box 0:1,0:inf", 2, "bounded domain"),
        ("-o a.png --box 0:0,0:inf", 2, "bounded domain"),
        ("-o a.png --box 0:0", 2, "this one has 0"),
        ("-o a.png --box 0:1 -d nonesuch", 2, "no definition 'nonesuch'"),
        ("-o a.png --box 0:1 --dpi 0", 2, "the dpi is 0"),
        ("-o a.gif --box 0:1", 2, ".png, .svg or .pdf"),
        ("-o missing/a.png --box 0:1", 74, "cannot be written"),
    ],
)
def test_a_refusal_says_why_and_keeps_the_old_file(plot_command, capsys, words, status, message):
    Path("a.png").write_text("old")
    assert plot_command(words) == status
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "net.json"]
    assert Path("a.png").read_text() == "old"


def test_an_empty_list_of_domains_is_refused():
    with pytest.raises(pspace.InputError, match="list of domains is empty"):
        pspace.plot(pspace.build.example("max-min"), domain=[])


def test_a_picture_leaves_blank_what_does_not_meet_the_condition():
    network = random_network((2, 6, 6, 3), 1)
    figure = pspace.plot(network, domain=SQUARE, where="y0 > y1")
    (axes,) = figure.axes
    assert (
        axes.get_title() == f"proper: {len([*pspace.regions(network, domain=SQUARE, where='y0 > y1')])}\nwhere y0 > y1"
    )
    assert "edge of the condition" in [text.get_text() for text in figure.legends[0].get_texts()]
    points = np.random.default_rng(0).random((200, 2))
    filled = np.any([path.contains_points(points) for path in axes.collections[0].get_paths()], axis=0)
    assert filled.tolist() == [a > b for a, b, _ in map(network, 4 * points - 2)]
    assert 0 < filled.sum() < 200
    rim = tiled(network, restricted(network, SQUARE, "y0 > y1")).rim.reshape(-1, 2)
    assert max(abs(a - b) for a, b, _ in map(network, 4 * rim - 2)) < 1e-9


def test_a_curve_has_a_gap_where_the_condition_fails():
    absolute = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    (curve,) = pspace.plot(absolute, domain=SQUARE, where="y0 >= 1").axes[0].lines
    assert np.allclose(curve.get_xydata(), [[-2, 2], [-1, 1], [np.nan] * 2, [1, 1], [2, 2]], equal_nan=True)


@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize(("where", "faces"), [("y0 < -1", 0), ("y0 == 1/2", 1)])
def test_a_picture_may_have_no_proper_region(inputs, where, faces, tmp_path):
    ramp = pspace.Network.from_layers([([[1] * inputs], [0]), ([[1]], [0])])
    shown = ["activation", "proper", "open-connected", "affine"]
    figure = pspace.plot(ramp, shown, domain=SQUARE, where=where, decision_boundary=True, path=tmp_path / "a.png")
    assert [axes.get_title().split()[1] for axes in figure.axes] == [str(faces), "0", "0", "0"]
