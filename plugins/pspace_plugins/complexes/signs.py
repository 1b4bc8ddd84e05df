"""What the signs and zeros of a network's weights prove, on any domain."""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

import pspace


class Signs:
    """It keeps no network alive."""

    def __init__(self, network: pspace.Network) -> None:
        self._inputs, self._hidden, self._output = network.inputs, network.hidden, network.output
        self._nodes = network.inputs + network.neurons

    @cached_property
    def live(self) -> int:
        """The neurons with a path to an output, as the bits of a position.

        They make a network with the same function. Its proper regions are a complex, whose cells are the unions of
        the regions that agree in these bits.
        """
        read, end = self._output.weights.transposed().reached(np.ones((self._output.width, 1), bool)), self._nodes
        for layer in reversed(self._hidden):
            end -= layer.width
            read[:end] |= layer.weights.transposed().reached(read[end : end + layer.width])
        bits = read[self._inputs :, 0]
        return int.from_bytes(np.packbits(bits).tobytes()) >> -len(bits) % 8

    @cached_property
    def has_convex_outputs(self) -> bool:
        """Whether each output is convex or concave by the rules for sums, and for rising convex functions of those.

        The sets on which such an output has one function are the faces of its graph, which are a complex. The open
        connected regions are the common refinement of those, and so a complex too.
        """
        convex, concave, start = np.ones(self._nodes, bool), np.ones(self._nodes, bool), self._inputs
        for layer in self._hidden:
            up, down = _curvatures(layer, convex, concave)
            slopes, own = np.array(layer.slopes or [0] * layer.width, object), slice(start, start + layer.width)
            convex[own] = up & (slopes <= 1) & (down | (slopes >= 0))
            concave[own] = down & (slopes >= 1)
            if layer.maxima:  # its nodes are read only as their sum
                convex[own], concave[own] = layer.maxima.spread(layer.maxima.reduced(np.logical_and, up)), False
            start += layer.width
        return bool(np.logical_or(*_curvatures(self._output, convex, concave)).all())


def _curvatures(layer: Any, convex: Any, concave: Any) -> list[Any]:
    """Which of a layer's sums are proved to be convex, and which concave, given the same for the nodes."""
    bends = layer.weights.signs_times(~np.column_stack([convex, concave])[: layer.weights.shape[1]])
    return list(~bends.T)


_known: WeakKeyDictionary[pspace.Network, Signs] = WeakKeyDictionary()


def signs_of(network: pspace.Network) -> Signs:
    return _known.get(network) or _known.setdefault(network, Signs(network))
