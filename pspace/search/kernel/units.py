"""The tables from which the kernel knows a circuit's maxima, and its neurons that are equal."""

from itertools import pairwise

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit
from pspace.search.kernel.rounding import SMALLEST_POWER


def unit_fields(circuit: Circuit, exponents: Array) -> dict[str, Array]:
    """Those of a `layout.Walk`, given the exponents of the neurons' float forms."""
    stops, scales = np.zeros(circuit.neurons, np.int64), np.ones(circuit.neurons)
    if maxima := circuit.maxima:
        own = exponents[maxima.entries]
        stops[maxima.entries] = maxima.spread(maxima.stops)
        # A weight is raised in the same way, and the least error covers the change.
        powers = np.maximum(own - maxima.spread(maxima.reduced(np.maximum, own)), SMALLEST_POWER)
        scales[maxima.entries] = np.ldexp(1.0, powers)
    return {
        "unit_stops": stops,
        "entry_scales": scales,
        "leaders": np.full(circuit.neurons, -1),
        "standings": np.zeros(circuit.neurons, np.int64),
    }


def equal_neurons(circuit: Circuit) -> Array:
    """For each neuron, the first of its layer that weighs equal nodes in the same way, as on a flat background.

    Lemma: under the pattern of any point, those two have one form. For equal neurons have equal bits there, and units
    whose entries are equal in turn have their winners in the same place.
    """
    equals, nodes = np.arange(circuit.neurons), np.arange(circuit.sources + circuit.neurons)
    for stage in circuit.hidden:
        weights, own, seen = stage.weights, equals[stage.first : stage.first + stage.width], dict[object, int]()
        read, passed = nodes[weights.columns], nodes[circuit.sources + stage.first :][: stage.width]
        for row, (start, stop) in enumerate(pairwise(np.searchsorted(weights.rows, np.arange(stage.width + 1)))):
            terms = read[start:stop].tobytes(), stage.off_gains[row], *weights.integers[start:stop].tolist()
            own[row] = seen.setdefault(terms, stage.first + row)
        if not stage.maxima:
            passed[:] = circuit.sources + own
        for start, stop in pairwise([0, *stage.maxima.stops.tolist()] if stage.maxima else []):
            passed[start:stop] += seen.setdefault(own[start:stop].tobytes(), start) - start
    return equals


def equality_fields(circuit: Circuit, equals: Array) -> dict[str, Array]:
    """Those of a `layout.Walk` that follow from the `equal_neurons`, or from any part of them."""
    copied, last_equals = _copied(circuit), np.arange(circuit.neurons)
    if maxima := circuit.maxima:
        entries = maxima.entries[::-1]
        kinds = maxima.unit_of(entries) * circuit.neurons + equals[entries]
        _, lasts, places = np.unique(kinds, return_index=True, return_inverse=True)
        last_equals[entries] = entries[lasts[places]]
    return {"equals": equals, "last_equals": last_equals, "copied": np.where(copied < 0, -1, equals[copied])}


def _copied(circuit: Circuit) -> Array:
    """For each entry that is one earlier ReLU, as in a pool, that neuron. Those of a unit have one weight, above 0."""
    found, is_relu = np.full(circuit.neurons, -1), np.ones(circuit.neurons, bool)
    for stage in circuit.hidden:
        if maxima := stage.maxima:
            reads, terms = stage.reads, np.bincount(stage.weights.rows, minlength=stage.width)
            alone = np.flatnonzero((terms[reads.rows] == 1) & (reads.integers > 0) & is_relu[reads.columns])
            units = maxima.unit_of(reads.rows[alone])
            alike = alone[reads.integers[alone] == reads.integers[alone[np.searchsorted(units, units)]]]
            found[stage.first + reads.rows[alike]] = reads.columns[alike]
            is_relu[stage.first :][: stage.width] = False
    return found
