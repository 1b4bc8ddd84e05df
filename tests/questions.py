"""Networks, and copies of them, for the tests and benchmarks of the paper's questions."""

import numpy as np
from gmpy2 import mpq
from threadpoolctl import threadpool_limits

import pspace
from pspace.exact.matrix import Matrix
from pspace.geometry.stream import Stream
from pspace.model.network import Layer
from pspace.model.problem import Problem


def tangled_network(shape, seed):
    """Small whole weights, with skip connections and leaky neurons."""
    generator = np.random.default_rng(seed)
    layers = []
    for nodes, width in zip(np.cumsum(shape), shape[1:], strict=False):
        weights = Matrix.of(generator.integers(-2, 3, (width, nodes)))
        biases = tuple(mpq(int(bias)) for bias in generator.integers(-1, 2, width))
        slopes = tuple(mpq(int(top), 4) for top in generator.choice([0, 1, -4, 4], width))
        layers.append(Layer(weights, biases, slopes if len(layers) < len(shape) - 2 else ()))
    return pspace.Network(shape[0], tuple(layers[:-1]), layers[-1])


def shuffled(layers, seed, scales=(1,)):
    """The same function from (weights, biases) arrays, with the neurons permuted and multiplied by some `scales`."""
    generator, copies = np.random.default_rng(seed), []
    order, factors = np.arange(layers[0][0].shape[1]), 1
    for weights, biases in layers[:-1]:
        weights = weights[:, order] / factors
        order, factors = generator.permutation(len(biases)), generator.choice(scales, len(biases))
        copies.append((weights[order] * factors[:, None], biases[order] * factors))
    return [*copies, (layers[-1][0][:, order] / factors, layers[-1][1])]


def nudged(layers, layer, row, column):
    """A copy in which one weight is the next float64."""
    copies = [(weights.astype(float), biases) for weights, biases in layers]
    copies[layer][0][row, column] = np.nextafter(copies[layer][0][row, column], np.inf)
    return copies


@threadpool_limits.wrap(1, "blas")
def live_weights(layers, points):
    """For each layer but the first, at how many of the points each weight joins two neurons that lead to the output."""
    values, on = points, []
    for weights, biases in layers[:-1]:
        values = np.maximum(values @ weights.T + biases, 0)
        on.append(values > 0)
    leading, counts = np.ones((len(points), len(layers[-1][1])), bool), {}
    for layer in reversed(range(1, len(layers))):
        counts[layer] = leading.T.astype("f4") @ on[layer - 1].astype("f4") * (layers[layer][0] != 0)
        leading = on[layer - 1] & (leading.astype("f4") @ (layers[layer][0] != 0) > 0)
    return counts


def pruned(layers, domain, engine="auto"):
    """A copy without the neurons that are off on every region of the domain."""
    stream = Stream(Problem(pspace.Network.from_layers(layers), domain, engine=engine))
    ever_on = np.any([batch.patterns.any(axis=0) for batch in stream], axis=0)
    kept = [slice(None), *np.split(ever_on, np.cumsum([len(biases) for _, biases in layers[:-2]])), slice(None)]
    return [(weights[kept[k + 1]][:, kept[k]], biases[kept[k + 1]]) for k, (weights, biases) in enumerate(layers)]
