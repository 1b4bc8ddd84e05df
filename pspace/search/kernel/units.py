"""The tables from which the kernel knows a circuit's maxima."""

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
        "copied": _copied(circuit),
        "leaders": np.full(circuit.neurons, -1),
        "standings": np.zeros(circuit.neurons, np.int64),
    }


def _copied(circuit: Circuit) -> Array:
    """For each entry that is just one earlier node, as in a pool, that neuron. Those of a unit have one weight."""
    found = np.full(circuit.neurons, -1)
    for stage in circuit.hidden:
        if maxima := stage.maxima:
            reads, terms = stage.reads, np.bincount(stage.weights.rows, minlength=stage.width)
            alone = np.flatnonzero(terms[reads.rows] == 1)
            units = maxima.unit_of(reads.rows[alone])
            alike = alone[reads.integers[alone] == reads.integers[alone[np.searchsorted(units, units)]]]
            found[stage.first + reads.rows[alike]] = reads.columns[alike]
    return found
