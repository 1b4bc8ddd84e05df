"""Which problems are folded."""

from pspace.exact.operators import Operator
from pspace.model.problem import Problem

MOST_DIMENSIONS = 32
LARGE_CONVOLUTIONAL, LARGE_SPARSE = 1 << 20, 1 << 24  # in the weights that the kernel would hold, zeros included


def is_worth_folding(problem: Problem) -> bool:
    """Whether the domain is bounded and of few dimensions, and the network large and convolutional or sparse."""
    if not 0 < problem.dimension <= MOST_DIMENSIONS:
        return False
    layers = [layer.weights for layer in problem.network.hidden]
    dense = sum(weights.shape[0] * (weights.shape[1] - weights.first_column) for weights in layers)
    is_convolutional = any(isinstance(weights, Operator) for weights in layers) and dense > LARGE_CONVOLUTIONAL
    is_sparse = dense > max(LARGE_SPARSE, 8 * sum(weights.size for weights in layers))
    return (is_convolutional or is_sparse) and len(problem.axes) == problem.dimension and problem.hull.bounds([])
