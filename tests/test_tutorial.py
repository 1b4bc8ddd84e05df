"""What the tutorial and the walkthrough on training compute, against plain numpy. `test_docs.py` runs them whole."""

import numpy as np
import pytest
from networks import random_layers
from pages import BLOCK
from places import ROOT

import pspace


def code_with(words, page):
    blocks = BLOCK.finditer((ROOT / "docs" / page).read_text(encoding="utf-8"))
    return next(block["code"] for block in blocks if words in block["code"])


def names_from(code):
    exec(code, names := {"__name__": "page"})
    return names


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_steep_measures_slopes_along_a_slice(engine):
    steep = names_from(code_with("class Steep(", "tutorial.md"))["Steep"]
    layers, corners = random_layers((20, 8, 8, 3), 0), np.random.default_rng(0).normal(size=(3, 20))
    corners[:, :2] *= 1e-3  # so the weights that read only the first two inputs are huge
    network, plane = pspace.Network.from_layers(layers), pspace.through(corners, [(-1, 1)])
    slopes = []
    for region in pspace.regions(network, domain=plane):
        jacobian = np.linalg.qr((corners[1:] - corners[0]).T)[0]
        for (weights, _), on in zip(layers, [*np.split(np.array(region.pattern), 2), np.ones(3)], strict=True):
            jacobian = on[:, None] * (weights @ jacobian)
        slopes.append(np.linalg.norm(jacobian, axis=1).max())
    limit = float(np.mean(slopes))
    found = pspace.count(network, [steep(limit)], domain=plane, engine=engine, jobs=1).counts["steep"]
    assert 0 < found == sum(slope > limit for slope in slopes) < len(slopes)


@pytest.mark.parametrize(("limit", "count"), [("1/3", 0), (f"{10**40 - 1}/{3 * 10**40}", 1), ("-1", 2), ("0", 1)])
def test_steep_settles_a_slope_at_the_limit_exactly(limit, count):
    names = names_from(code_with("class Steep(", "tutorial.md"))
    ramp = pspace.Network.from_layers([([["1/5", "4/15"]], [0]), ([[1]], [0])])
    assert pspace.count(ramp, [names["Steep"](names["Fraction"](limit))], engine="compiled").counts == {"steep": count}


def test_the_walkthrough_on_density_is_short_and_agrees_with_a_grid(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    code = code_with("density.png", "walkthroughs.md")
    assert len(code.splitlines()) < 20
    names = names_from(code.replace("range(25)", "range(2)").replace("range(1, 26)", "range(1, 3)"))
    names["pyplot"].close(names["figure"])
    classifier, steps, areas = names["classifier"], names["data"][1:3] - names["data"][0], names["areas"]
    values, patterns = names["data"][0] + (np.indices((300, 300)).reshape(2, -1).T + 0.5) / 300 @ steps, []
    for weights, biases in zip(classifier.coefs_[:-1], classifier.intercepts_, strict=False):
        values = np.maximum(values @ weights + biases, 0)
        patterns.append(values > 0)
    shares = np.unique(np.packbits(np.hstack(patterns), axis=1), axis=0, return_counts=True)[1] / len(values)
    whole = np.linalg.det(steps @ steps.T) ** 0.5
    assert 0.8 * len(areas) <= len(shares) <= len(areas) == pytest.approx(names["history"][-1][0] * whole)
    np.testing.assert_allclose(np.sort(shares)[-10:] * whole, np.sort(areas)[-10:], rtol=0.05)
