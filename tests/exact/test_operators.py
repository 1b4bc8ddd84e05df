"""Convolutions that are kept as operators, against the same ones written out when they were read."""

import pickle
from itertools import product

import numpy as np
import pytest
from convolutional import BODIES, WEIGHTS, convolutional, image_slice, images

import pspace
from pspace.exact import convolution, operators
from pspace.exact.limbs import from_limbs, to_limbs
from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.exact.products import modulo
from pspace.formats import limits
from pspace.formats.tracing import tracer, windows
from pspace.model.problem import Problem


def fields(matrix):
    return matrix.shape, matrix.rows.tolist(), matrix.columns.tolist(), matrix.numerators.tolist(), matrix.denominator


@pytest.mark.parametrize("bits", [0, 14, 15, 16, 31, 47, 61, 62, 63, 64, 500])
def test_limbs_hold_integers_of_any_size(bits):
    integers = np.array([[sign * ((1 << bits) + step) for step in (-1, 0)] for sign in (1, -1)], object)
    limbs = to_limbs(integers)
    assert (sum(limb.astype(object) << 16 * place for place, limb in enumerate(limbs)) == integers).all()
    assert (from_limbs(limbs) == integers).all()
    assert (from_limbs(to_limbs(integers * [0, 1])) == integers * [0, 1]).all()
    if bits < 63:
        assert (from_limbs(to_limbs(words := integers.astype(np.int64) | 1 << 62)) == words).all()


@pytest.mark.parametrize(("body", "weights"), [*product(BODIES, WEIGHTS)])
def test_an_operator_is_the_matrix_that_it_stands_for(body, weights, monkeypatch):
    monkeypatch.setattr(convolution, "_GATHERED_AT_ONCE", 200)
    network, plain = convolutional(body, weights, 1), convolutional(body, weights, 1, operators=False)
    network, generator = pickle.loads(pickle.dumps(network)), np.random.default_rng(0)
    assert isinstance(network.hidden[0].weights, Operator)
    assert network(images(0, 1)[0]) == plain(images(0, 1)[0])
    for ours, theirs in zip((*network.hidden, network.output), (*plain.hidden, plain.output), strict=True):
        assert ours.biases == theirs.biases
        assert fields(ours.weights.lowest_terms()) == fields(theirs.weights)
        columns = generator.integers(-9, 9, (ours.weights.shape[1], 20))
        mixes, long = Matrix.of(generator.integers(-2, 2, (2, ours.width))), Matrix.of(columns.astype(object) ** 50)
        assert ((mixes @ ours.weights).dense() == (mixes @ theirs.weights).dense()).all()
        for right in (long, long.column_range(0, 2)):
            assert ((ours.weights @ right).dense() == (theirs.weights @ right).dense()).all()
        expected = theirs.weights.floats() @ columns
        assert np.allclose(ours.weights.in_floats()(columns * 1.0), expected, atol=1e-12 * abs(expected).max())


@pytest.mark.parametrize(("body", "weights"), [*product(BODIES, WEIGHTS)])
def test_transposes_supports_and_residues_write_nothing_out(body, weights, monkeypatch):
    monkeypatch.setattr(operators, "MOST_WRITTEN_OUT", 0)
    generator = np.random.default_rng(0)
    for stage in Problem(convolutional(body, weights, 1)).circuit.stages:
        matrix = stage.weights
        dense = matrix.numerators_times(np.identity(matrix.shape[1], object))
        assert (matrix.transposed().numerators_times(np.identity(stage.width, object)) == dense.T).all()
        sizes = generator.integers(5, size=(matrix.shape[1], 2)).astype(object)
        signs = generator.random(sizes.shape) < 0.05
        pairs = [
            (matrix.magnitudes_times(sizes), abs(dense) @ sizes),
            (matrix.reached(signs), (dense != 0) @ signs),
            (matrix.signs_times(signs), (dense > 0) @ signs | (dense < 0) @ signs[:, ::-1]),
        ]
        for found, expected in pairs:  # where two paths share an entry, they may cancel
            assert (found >= expected if body in ("averaged", "grouped", "linear") else found == expected).all()
        for prime in (101, 2097143, (1 << 30) - 35):
            columns = generator.integers(-(prime // 2), prime // 2, sizes.shape)
            found = modulo(matrix, prime)(columns.astype(float))
            assert abs(found).max() <= prime / 2 + 2
            assert not ((found.astype(int) - dense @ columns.astype(object)) % prime).any()


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64])
def test_filters_at_the_ends_of_any_type_of_integer(kind, monkeypatch):
    monkeypatch.setattr(tracer, "LARGE_CONVOLUTION", 0)
    low, high, prime = np.iinfo(kind).min, np.iinfo(kind).max, 2097143
    (x,) = (recorder := tracer.Tracer([(1, 1, 2)])).inputs
    sums = windows.convolve(x, np.array([[[low, high]]], kind), None, windows.Window([2]), 1)
    matrix, ones = recorder.network([sums]).output.weights, np.ones((2, 1), object)
    assert isinstance(matrix, Operator)
    assert matrix.magnitudes_times(ones).item() == high - low
    assert int(modulo(matrix, prime)(ones.astype(float)).item()) % prime == (low + high) % prime


def test_a_prime_that_divides_the_denominator_of_a_factor():
    matrix = Problem(convolutional("plain", "thirds", 1)).circuit.stages[1].weights
    assert matrix.terms[0].convolution.denominator == 3
    found = modulo(matrix, 3)(np.identity(matrix.shape[1]))
    assert not ((found.astype(int) - matrix.dense_numerators()) % 3).any()


@pytest.mark.parametrize(("body", "weights"), [*product(BODIES, WEIGHTS)])
def test_the_circuit_keeps_the_scales_on_which_fingerprints_depend(body, weights):
    for domain in (image_slice(2, 2, "1/3"), None):
        ours, theirs = (Problem(convolutional(body, weights, 2, operators=kept), domain) for kept in (True, False))
        for stage, expected in zip(ours.circuit.stages, theirs.circuit.stages, strict=True):
            assert (stage.scale, fields(stage.weights)) == (expected.scale, fields(expected.weights))


def test_a_checkpoint_of_written_out_convolutions_resumes(tmp_path):
    network, plain = convolutional("residual", "float32", 3), convolutional("residual", "float32", 3, operators=False)
    settings = {"domain": image_slice(3, 1, 1), "jobs": 1, "engine": "reference"}
    expected = pspace.count(plain, ["proper", "affine"], checkpoint=False, **settings).counts
    settings["checkpoint"] = tmp_path / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pspace.geometry.stream.BATCH_SECONDS", 0)
        patch.setattr("pspace.runs.work.PATIENCE", 0)
        patch.setattr("pspace.runs.work.Task.seconds", 0)
        stopped = pspace.count(plain, ["proper", "affine"], until=lambda now: now.bounds["proper"][0] > 3, **settings)
    assert not stopped.complete
    with pytest.raises(pspace.CheckpointError, match="another network"):
        pspace.count(convolutional("residual", "float32", 4), ["proper", "affine"], **settings)
    assert pspace.count(network, ["proper", "affine"], **settings).counts == expected
    with pytest.raises(pspace.CheckpointError, match="another network"):
        pspace.count(convolutional("residual", "float32", 4), ["proper", "affine"], **settings)
    assert pspace.count(network, ["proper", "affine"], **settings).counts == expected


def test_the_limits_on_convolutions(monkeypatch):
    network = convolutional("plain", "float32", 0)
    monkeypatch.setattr(operators, "MOST_WRITTEN_OUT", 100)
    with pytest.raises(pspace.InputError, match=r"written out, in 720 weights, which is past the limit of 100"):
        network.hidden[0].weights.dense()
    monkeypatch.setattr(limits, "MAX_CONVOLVED", 700)
    with pytest.raises(pspace.InputError, match="take 720 or more multiplications, which is past the limit of 700"):
        convolutional("plain", "float32", 0)


@pytest.mark.parametrize(("body", "weights"), [*product(["pooled", "residual", "leaky"], ["float32", "ternary"])])
def test_the_region_of_an_image_in_the_whole_space(body, weights, monkeypatch):
    network, plain = convolutional(body, weights, 1), convolutional(body, weights, 1, operators=False)
    monkeypatch.setattr(operators, "MOST_WRITTEN_OUT", 0)
    cases = [(np.random.default_rng(0).random(32), None), (images(1, 1, flat=True)[0], image_slice(1, 2, 1, flat=True))]
    for point, domain in cases:
        ours, theirs = (pspace.region_at(each, point, domain=domain) for each in (network, plain))
        assert (ours.pattern, ours.dimension, ours.function) == (theirs.pattern, theirs.dimension, theirs.function)
