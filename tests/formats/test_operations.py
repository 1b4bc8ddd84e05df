"""The operations that all readers share, held against torch and NumPy."""

from functools import partial

import numpy as np
import pytest
from gmpy2 import mpq

from pspace.formats.onnx.images import IMAGE_OPERATORS
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.einsum import einsum
from pspace.formats.tracing.resizing import Interpolation, resize
from pspace.formats.tracing.tracer import Tracer
from pspace.formats.tracing.windows import Window, convolve_transposed
from pspace.support.errors import InputError


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_same(ours, theirs, shape):
    tracer, x = Tracer([shape]), np.random.default_rng(0).normal(size=shape) * 3
    result, right = ours(tracer.inputs[0]), np.asarray(theirs(x))
    assert result.shape == right.shape
    np.testing.assert_allclose(np.array(tracer.network([result])(x.ravel()), float), right.ravel(), atol=1e-11)


@pytest.mark.parametrize("seed", range(30))
def test_transposed_convolutions(seed, torch):
    random, rank, groups = np.random.default_rng(seed), 1 + seed % 3, 1 + seed % 2
    kernel, strides, dilations = random.integers(1, 4, (3, rank)).tolist()
    pads, extra = random.integers(0, 2, rank).tolist(), random.integers(0, strides).tolist()
    w, b = random.normal(size=(4, 2, *kernel)), random.normal(size=2 * groups)
    window = Window(kernel, strides, dilations, [(amount, amount) for amount in pads])
    theirs = getattr(torch.nn.functional, f"conv_transpose{rank}d")
    assert_same(
        lambda x: convolve_transposed(x, w, b, window, groups, extra),
        lambda x: theirs(*map(torch.tensor, (x, w, b)), strides, pads, extra, groups, dilations),
        (1, 4, *[3] * rank),
    )


@pytest.mark.parametrize("size", [(7, 9), (2, 3), (1, 5)])
@pytest.mark.parametrize(
    ("how", "options"),
    [
        (Interpolation("nearest", "asymmetric", "floor"), {"mode": "nearest"}),
        (Interpolation("nearest", rounding="round_prefer_ceil"), {"mode": "nearest-exact"}),
        (Interpolation(), {"mode": "bilinear"}),
        (Interpolation(coordinates="align_corners"), {"mode": "bilinear", "align_corners": True}),
        (Interpolation("cubic"), {"mode": "bicubic"}),
        (Interpolation(antialias=True, exclude_outside=True), {"mode": "bilinear", "antialias": True}),
        (
            Interpolation("cubic", cubic=mpq(-1, 2), antialias=True, exclude_outside=True),
            {"mode": "bicubic", "antialias": True},
        ),
    ],
)
def test_resizing(how, options, size, torch):
    assert_same(
        lambda x: resize(x, size, how),
        lambda x: torch.nn.functional.interpolate(torch.tensor(x), size, **options),
        (1, 2, 4, 5),
    )


def test_resizing_does_not_round():
    tracer = Tracer([(2,)])
    thirds = resize(tracer.inputs[0], [4], Interpolation(coordinates="align_corners"))
    assert tracer.network([thirds])([0, 1]) == (0, mpq(1, 3), mpq(2, 3), 1)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bi,oi->bo", [(1, 3), (4, 3)]),
        ("ba, Ca", [(2, 3), (4, 3)]),
        ("ii", [(3, 3)]),
        ("iij->ji", [(3, 3, 2)]),
        ("i,j", [(2,), (3,)]),
        ("i,i", [(2,), (2,)]),
        (",ij->j", [(), (2, 3)]),
        ("...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("a...b,b->...a", [(2, 3, 4, 2), (1,)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 2)]),
        ("ij,kl,j->k", [(2, 3), (3, 4), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    arrays = [np.asarray(np.random.default_rng(1).normal(size=shape)) for shape in shapes]
    for k, shape in enumerate(shapes):
        assert_same(
            lambda x, k=k: einsum(equation, *arrays[:k], x, *arrays[k + 1 :]),
            lambda x, k=k: np.einsum(equation, *arrays[:k], x, *arrays[k + 1 :]),
            shape,
        )


@pytest.mark.parametrize("equation", ["i", "ijk", "ij,j", "ij->k", "ij->ii", "i.j", "ij->i->j"])
def test_an_equation_that_does_not_fit_is_refused(equation):
    with pytest.raises(InputError, match="does not fit"):
        einsum(equation, np.ones((2, 2)))


def test_blocks_and_the_hard_sigmoid(torch):
    functional, shape = torch.nn.functional, (1, 8, 2, 4)
    for name, theirs in (("DepthToSpace", functional.pixel_shuffle), ("SpaceToDepth", functional.pixel_unshuffle)):
        ours = partial(IMAGE_OPERATORS[name], blocksize=2, mode="CRD")
        assert_same(ours, lambda x, theirs=theirs: theirs(torch.tensor(x), 2), shape)
    assert_same(ops.hard_sigmoid, lambda x: functional.hardsigmoid(torch.tensor(x)), shape)
