"""Which problems are folded."""

from contextlib import suppress

import numpy as np

from pspace.exact.operators import Operator
from pspace.model.problem import Problem

MOST_DIMENSIONS = 32  # of a domain that is no box
MOST_VARIABLES = 512  # in a fold
LARGE_CONVOLUTIONAL, LARGE_SPARSE = 1 << 20, 1 << 24  # in the weights that the kernel would hold, zeros included
LARGE_WIDE = 1 << 22
CORNERS = 8


def is_worth_folding(problem: Problem) -> bool:
    """Whether the network is large, and the domain a small box, or else bounded and of few dimensions.

    In few dimensions the kernel is quick on a dense network as it is.
    """
    layers = [layer.weights for layer in problem.network.hidden]
    if not (problem.dimension and layers):
        return False
    if problem.dimension > MOST_DIMENSIONS:
        is_large = problem.hull.is_box and has_large_forms(problem)
        return is_large and _changing_share(problem) * problem.neurons <= MOST_VARIABLES
    dense = sum(weights.shape[0] * (weights.shape[1] - weights.first_column) for weights in layers)
    is_convolutional = any(isinstance(weights, Operator) for weights in layers) and dense > LARGE_CONVOLUTIONAL
    is_sparse = dense > max(LARGE_SPARSE, 8 * sum(weights.size for weights in layers))
    return (is_convolutional or is_sparse) and len(problem.axes) == problem.dimension and problem.hull.bounds([])


def has_large_forms(problem: Problem) -> bool:
    """Whether the neurons' forms and weights are too many to hold as dense matrices."""
    return problem.neurons * (problem.dimension + max(layer.width for layer in problem.searched.hidden)) > LARGE_WIDE


def _changing_share(problem: Problem) -> float:
    """Of the first layer's neurons, between some corners of a box. It is a guess, which spares a hopeless fold."""
    layer, choices = problem.network.hidden[0], np.random.default_rng(0).integers(2, size=(problem.dimension, CORNERS))
    with suppress(OverflowError), np.errstate(all="ignore"):
        corners = np.take_along_axis(np.array(problem.hull.sides, float), choices, axis=1)
        inputs = problem.hull.embedding.in_floats()(np.vstack([corners, np.ones(CORNERS)]))
        sums = layer.weights.in_floats()(inputs) + np.array(layer.biases, float)[:, None]
        bits = layer.maxima.winners(sums.T).T if layer.maxima else sums > 0
        return float((bits != bits[:, :1]).any(axis=1).mean())
    return 1.0
