"""The exact model of a piecewise linear network."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.exact.rationals import Vector, vector
from pspace.model.maxima import Maxima
from pspace.support.errors import InputError, NetworkError

if TYPE_CHECKING:
    from pspace.model.input_ranges import InputRanges


@dataclass(frozen=True, eq=False)
class Layer:
    """Affine functions of the nodes so far: the network's inputs, then the neurons of every earlier layer.

    A neuron passes its pre-activation g on where g > 0, and ``slope * g`` elsewhere. Empty `slopes` mean ReLU.
    In a layer of `maxima`, all neurons are their entries instead, and only the winners pass anything on.
    """

    weights: Matrix
    biases: Vector
    slopes: Vector = ()
    maxima: Maxima | None = None

    @property
    def width(self) -> int:
        return self.weights.shape[0]


class Squash(NamedTuple):
    """A model's output is ``scale * name(z) + shift``, where z is the network's. An empty name leaves z as it is."""

    name: str = ""
    scale: mpq = mpq(1)
    shift: mpq = mpq(0)
    group: tuple[int, ...] = ()  # the outputs that a Softmax or LogSoftmax takes together


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Hidden layers of neurons, and an affine output. `notes` say what a reader assumed, rounded or set aside."""

    inputs: int
    hidden: tuple[Layer, ...]
    output: Layer
    notes: tuple[str, ...] = ()
    set_aside: str | None = None  # the name of a last Softmax, Sigmoid or Tanh that is not part of this model
    input_ranges: "InputRanges | None" = None  # inputs are clamped to these, so a domain must lie within them
    squashes: tuple[Squash, ...] = ()  # what is `set_aside`, for each output
    gives_only_a_label: bool = False  # the model does not give the outputs themselves, but says which one wins

    def __post_init__(self) -> None:
        nodes = self.inputs
        for index, layer in enumerate((*self.hidden, self.output)):
            if not layer.width:
                raise NetworkError(f"layer {index} has no neurons")
            if layer.weights.shape[1] != nodes:
                raise NetworkError(f"layer {index} reads {layer.weights.shape[1]} nodes, but {nodes} come before it")
            if len(layer.biases) != layer.width:
                raise NetworkError(
                    f"layer {index} has {layer.width} rows of weights but {len(layer.biases)} biases; "
                    "give one row and one bias for each neuron"
                )
            if layer.slopes and len(layer.slopes) != layer.width:
                raise NetworkError(f"layer {index} has {layer.width} neurons but {len(layer.slopes)} slopes")
            if layer.maxima and (layer.slopes or not layer.maxima.fills(layer.width)):
                raise NetworkError(f"layer {index} has maxima, so each neuron must be an entry of one, with no slope")
            nodes += layer.width

    @staticmethod
    def from_layers(layers: Iterable[tuple[Any, Any]]) -> "Network":
        """A chain of ``(weights, biases)``, one row per neuron, with ReLU after every layer but the last.

        >>> Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], ["1/2"])])([-2])
        (mpq(5,2),)
        """
        built: list[Layer] = []
        inputs = first_read = nodes = 0
        for index, (weights, biases) in enumerate(layers):
            try:
                matrix = weights if isinstance(weights, Matrix) else Matrix.of(weights)
                offsets = vector(biases)
            except InputError as error:
                raise NetworkError(f"layer {index}: {error}") from None
            if not built:
                inputs = nodes = matrix.shape[1]
            if matrix.shape[1] != nodes - first_read:
                raise NetworkError(
                    f"layer {index} has {matrix.shape[1]} weights in a row, but layer {index - 1} has "
                    f"{nodes - first_read} neurons; weights need one row per neuron, so they may be transposed"
                )
            built.append(
                Layer(replace(matrix, shape=(matrix.shape[0], nodes), columns=matrix.columns + first_read), offsets)
            )
            first_read, nodes = nodes, nodes + matrix.shape[0]
        if not built or not inputs:
            raise NetworkError("a network needs at least one layer and one input")
        return Network(inputs, tuple(built[:-1]), built[-1])

    @property
    def neurons(self) -> int:
        return sum(layer.width for layer in self.hidden)

    @cached_property
    def maxima(self) -> Maxima | None:
        """The neurons that are entries of maxima, if any are: ``maxima.starts[k]`` up to ``maxima.stops[k]``."""
        return Maxima.among((layer.width, layer.maxima) for layer in self.hidden)

    @property
    def has_operators(self) -> bool:
        """Whether it keeps some large convolutions as they are, and not as their entries."""
        return any(isinstance(layer.weights, Operator) for layer in (*self.hidden, self.output))

    @property
    def may_write_out(self) -> bool:
        """Whether its convolutions are small enough to be held as matrices."""
        return all(layer.weights.may_write_out for layer in (*self.hidden, self.output))

    @property
    def outputs(self) -> int:
        return self.output.width

    @property
    def shape(self) -> tuple[int, ...]:
        """The inputs, the width of each hidden layer, and the outputs."""
        return (self.inputs, *(layer.width for layer in self.hidden), self.outputs)

    def ranking(self) -> int:
        """1 if the model's highest output is always this network's highest, and -1 if it is always the lowest.

        Raises `InputError` if what was `set_aside` may decide otherwise. A single output decides by its sign.
        """
        first, *others = set(self.squashes) or {Squash()}
        if others or (self.outputs == 1 and (first.shift or first.name not in ("", "Sigmoid", "Tanh"))):
            raise InputError(
                f"the model ends in {self.set_aside}, which is set aside, and the numbers before it have another "
                "decision boundary; cut the model off before it"
            )
        return 1 if first.scale > 0 else -1

    def with_output_relu(self) -> "Network":
        """The same network with a ReLU on each output."""
        nodes = self.inputs + self.neurons
        copy = Matrix.selection(range(nodes, nodes + self.outputs), nodes + self.outputs)
        return replace(self, hidden=(*self.hidden, self.output), output=Layer(copy, (mpq(0),) * self.outputs))

    def __call__(self, point: Sequence[object]) -> Vector:
        """The exact outputs at a point, which is first clamped to any `input_ranges`."""
        nodes = list(vector(point))
        if len(nodes) != self.inputs:
            raise InputError(f"the point has {len(nodes)} coordinates, but the network has {self.inputs} inputs")
        if self.input_ranges:
            nodes = list(self.input_ranges.clamp(tuple(nodes)))

        def before_activation(layer: Layer) -> Vector:
            sums = layer.weights.numerators_times(np.array(nodes, object)[:, None])[:, 0]
            return tuple(sums * mpq(1, layer.weights.denominator) + layer.biases)

        for layer in self.hidden:
            sums, slopes = np.array(before_activation(layer), object), layer.slopes or (mpq(0),) * layer.width
            nodes += np.where(layer.maxima.winners(sums) if layer.maxima else sums > 0, sums, sums * slopes).tolist()
        return before_activation(self.output)

    def __repr__(self) -> str:
        return f"<Network {'-'.join(map(str, self.shape))}>"


def checked_network(given: object) -> Network:
    if not isinstance(given, Network):
        raise NetworkError(f"expected a Network, not {type(given).__name__}; get one from pspace.load")
    return given
