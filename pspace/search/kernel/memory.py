"""The arrays behind one `layout.Walk`."""

import math
from functools import cached_property
from typing import Any, get_args, get_type_hints

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit
from pspace.model.patterns import packed_width
from pspace.search.kernel import layout
from pspace.search.kernel.access import WIDE
from pspace.search.kernel.arrays import aligned_zeros, bands_of
from pspace.search.kernel.budget import body_floats, walk_bytes
from pspace.search.kernel.columns import Output
from pspace.search.kernel.jit.debug import address_of, row_addresses
from pspace.search.kernel.jit.machine import STRIP, Struct
from pspace.search.kernel.prove.bounds import ALWAYS_VALUE
from pspace.search.kernel.pruning import FIRST_CREDIT, GUARD_LEVELS
from pspace.search.kernel.rounding import LARGEST_FORM, FloatLayer, RoundedProblem, rounding_slack
from pspace.search.kernel.units import unit_fields
from pspace.search.kernel.walk import compiled_walk, dimensions
from pspace.support.memory import require_memory

BATCH_BYTES = 2**19
MOST_OBJECTIVES = 8
MOST_GENERATORS, RELAXATION_BYTES = 512, 2**24
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
COLUMNS = {name: get_args(hint) for name, hint in get_type_hints(Output, include_extras=True).items()}


class Structure:
    """Structures in memory, and the arrays that their pointers keep alive."""

    def __init__(self, kind: type[Struct], count: int = 1) -> None:
        self.memory = kind.allocate(count)
        self.arrays: dict[tuple[int, str], Any] = {}

    def set(self, index: int = 0, /, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self.arrays[index, name], value = value, address_of(value)
            self.memory[name][index] = value

    def __getitem__(self, name: str) -> Any:
        """A field of the first structure."""
        return self.arrays[0, name] if (0, name) in self.arrays else self.memory[name][0].item()


class WalkMemory:
    """A walk's memory. Its stack has room for `cell_capacity` cells of `row_capacity` rows."""

    def __init__(self, rounded: RoundedProblem, cell_capacity: int, row_capacity: int) -> None:
        self.rounded, self.cell_capacity, self.row_capacity = rounded, cell_capacity, row_capacity
        coordinates, self.neurons = rounded.coordinates, len(rounded.slopes)
        self.size, self.pitch, self.block, _ = dimensions(coordinates.size).values()
        self.first_neuron = self.size + 1 + len(rounded.other_rows)
        self.first_far_row = self.first_neuron - coordinates.far_rows
        self.words = packed_width(self.neurons) // 8
        self.walk, self.residues = Structure(layout.Walk), Structure(layout.ResidueTables)
        self._readouts = max(rounded.outputs, MOST_OBJECTIVES)
        require_memory(
            rounded.nbytes + walk_bytes(self.neurons, coordinates, cell_capacity, row_capacity), "the kernel"
        )
        self._describe_walls()
        self._describe_layers()
        self._make_stack()
        scratch = 8 * self.pitch + self.neurons + row_capacity
        queue_capacity = 8 * self.neurons + self.first_neuron + 64
        self.walk.set(
            **dimensions(self.size),
            conic=rounded.coordinates.conic,
            slack=rounded.slack,
            tag_mask=(1 << max(row_capacity + 4, self.size).bit_length()) - 1,
            first_far_row=self.first_far_row,
            first_neuron=self.first_neuron,
            neurons=self.neurons,
            residues=self.residues.memory,
            queue=np.zeros(queue_capacity + 4, np.int64),
            queue_capacity=queue_capacity,
            words=self.words,
            pattern=np.zeros(self.words + 1, np.int64),
            ties=np.zeros(2 * self.neurons, np.int64),
            directions=aligned_zeros(min(self.size, WIDE) + 2, self.pitch),
            sides=aligned_zeros(6 * self.pitch + 8),
            unit_quads=np.identity(4),
            scratch=aligned_zeros(scratch),
            scratch_ints=np.zeros(scratch, np.int64),
            registers=aligned_zeros(8 * self.pitch),
        )
        self._make_columns()
        if coordinates.is_wide:
            self._describe_zonotope()
        self._advance, self._address = compiled_walk(coordinates.compiled_size), address_of(self.walk.memory)

    def _describe_walls(self) -> None:
        coordinates, size = self.rounded.coordinates, self.size
        self._first_guard = self.first_neuron + self.neurons + self._readouts
        items = self._first_guard + 4 + GUARD_LEVELS * (len(self.rounded.required) + MOST_OBJECTIVES)
        rows, strict = aligned_zeros(items, 2, self.pitch), np.zeros((items, 2), np.int64)
        rows[range(size), :, range(size)] = 1, -1
        rows[:size, :, 0] += coordinates.is_box
        rows[:size, :, size] = -4 * self.rounded.slack
        rows[size, :, size] = ALWAYS_VALUE
        rows[size + 1 : self.first_neuron, :, : size + 1] = self.rounded.other_rows[:, None]
        rows[size + 1 : self.first_neuron, 1, :size] *= -1
        openers = np.full(size + 1, -1)
        for k, neuron in enumerate(coordinates.openers):
            openers[k] = k if neuron is None else self.first_neuron + neuron
        strict[self.first_neuron :, 0] = 1
        strict[:size, 0] = openers[:size] >= self.first_neuron
        strict[0, 0] |= not (coordinates.is_box or coordinates.conic)  # no input lies at infinity
        allowed, required = np.full(self.first_neuron + self.neurons, layout.BOTH), self.rounded.required
        allowed[: self.first_neuron] = layout.ON
        allowed[len(allowed) - len(required) :] = [layout.ON if bit else layout.OFF for bit in required]
        allowed[self.first_neuron :][: len(coordinates.prefix)] = np.where(coordinates.prefix, layout.ON, layout.OFF)
        free, fixed, negated = aligned_zeros(3, self.pitch)
        free[coordinates.is_box : size], negated[:size] = 1, -1
        fixed[0], fixed[size], negated[size] = coordinates.is_box, 1, 1
        self.walk.set(
            is_box=coordinates.is_box,
            offset=coordinates.is_box,
            rows=rows,
            strict=strict,
            allowed=allowed,
            comparisons=len(required),
            reach=np.where(np.arange(2 * items) < 2 * size * coordinates.is_box, 2.0, np.inf),
            openers=openers,
            free=free,
            fixed=fixed,
            negated=negated,
        )

    def _describe_layers(self) -> None:
        layers, group = self.rounded.layers, 8 * (self.size + 1)
        widths = [*(layer.width for layer in layers), self._readouts]
        self._layers = Structure(layout.LayerForms, len(widths))
        self._starts = np.cumsum([0, *(-(-width // 8) * group for width in widths)])
        self._forms = aligned_zeros(2, self._starts[-1])
        self._forms_address = address_of(self._forms)
        for index, layer in enumerate(layers):
            self._set_layer(index, layer)
        if self.rounded.limbs:
            self._describe_limbs()
        nodes = map(np.arange, widths)
        places = [start + node // 8 * group + node % 8 for start, node in zip(self._starts, nodes, strict=False)]
        self.walk.set(
            depth=len(layers),
            layers=self._layers.memory,
            layer_of=np.repeat(np.arange(len(widths)), widths),
            places=np.concatenate(places),
            slopes=np.append(self.rounded.slopes, np.zeros(4)),  # the last quad may reach past them
            queued=np.zeros(self.neurons, np.int64),
        )

    def _describe_limbs(self) -> None:
        layers, self._limbs = self.rounded.limbs, [Structure(layout.LayerLimbs) for _ in self.rounded.limbs]
        strip = STRIP * (self.size * (1 + max(int(each.scalars["levels"]) for each in layers)) + 5)
        starts = np.cumsum([0, *(len(layer.direct) * strip for layer in layers)]).tolist()
        nodes = [np.arange(layer.width) for layer in self.rounded.layers[: len(layers)]]
        places = np.concatenate(
            [at + node // STRIP * strip + node % STRIP for at, node in zip(starts, nodes, strict=False)]
        )
        forms, sums = aligned_zeros(starts[-1]), aligned_zeros(np.diff(starts).max())
        shared = {"all_forms": forms, "sums": sums, "places": places, "lists": np.zeros(2 * self.neurons, np.int64)}
        for index, (layer, limbs) in enumerate(zip(layers, self._limbs, strict=True)):
            limbs.set(**layer.scalars, **shared, count=layer.count, strip=strip, direct=layer.direct)
            limbs.set(weights=layer.weights, table=layer.weights[0].size, forms=address_of(forms) + 8 * starts[index])
            limbs.set(digits=layer.digits, planes=len(layer.digits), plane=layer.weights.size // 2)
            limbs.set(bands=self.rounded.layers[index].first_source + bands_of(layer.weights[0]))
            limbs.set(lengths=layer.lengths, shortest=layer.lengths.min(initial=len(layer.digits)))
            limbs.set(wild_error=math.inf if self.rounded.is_steep else 2 * LARGEST_FORM)
            self._layers.set(index, precise=1, limbs=limbs.memory)

    def _describe_zonotope(self) -> None:
        found, size, pitch = self.rounded.zonotope, self.size, self.pitch
        self._zonotope, self._projection = zonotope, projection = (
            Structure(layout.Zonotope),
            Structure(layout.Projection),
        )
        count, weights, lengths = pitch, self.walk["free"], self.walk["free"]
        if found:
            dimension = len(found.weights)
            count = 16 * (-(-dimension // 16) | 1)  # no power of two, which would crowd the caches
            generators, (weights, lengths) = aligned_zeros(pitch, count), aligned_zeros(2, count)
            whitening, gram = aligned_zeros(2, pitch, pitch)
            generators[1:size, :dimension], weights[:dimension] = found.generators, found.weights
            whitening[1:size, 1:size], gram[1:size, 1:size] = found.whitening, found.gram
            lengths[:dimension] = 1 / found.weights
            zonotope.set(is_reduced=1, generators=generators, whitening=whitening, blur=found.blur)
            projection.set(gram=gram, free_gram=aligned_zeros(pitch, pitch), free_weights=aligned_zeros(count))
        zonotope.set(count=count, slopes=aligned_zeros(count), preimage=aligned_zeros(count))
        zonotope.set(anchor=aligned_zeros(pitch), offset=aligned_zeros(pitch))
        walls, actives = self.row_capacity + 8, (min(self.row_capacity, size) + 7) & ~3
        projection.set(weights=weights, lengths=lengths, length=lengths.sum(), pitch=actives)
        projection.set(directions=aligned_zeros(actives, pitch), inverse=aligned_zeros(actives, actives))
        projection.set(curvature=aligned_zeros(pitch if found else 1, pitch))
        projection.set(origin=aligned_zeros(pitch), entering=aligned_zeros(pitch))
        projection.set(**{name: np.zeros(walls, np.int64) for name in ("walls", "places", "active_walls")})
        projection.set(
            **{name: aligned_zeros(walls) for name in ("multipliers", "trial", "amounts", "products", "ratios")}
        )
        self.walk.set(wide=1, zonotope=zonotope.memory, projection=projection.memory)

    def _set_layer(self, index: int, layer: FloatLayer) -> None:
        start = self._starts[index]
        self._layers.set(index, first=layer.first, width=layer.width, first_source=layer.first_source)
        self._layers.set(index, weights=layer.weights, bands=layer.first_source + bands_of(layer.weights))
        forms, base = (self._forms_address + 8 * int(part * self._starts[-1] + start) for part in range(2))
        self._layers.set(index, direct=layer.direct, forms=forms, base=base if index else forms, base_stamp=-1)

    def describe_maxima(self, circuit: Circuit) -> None:
        self.walk.set(**unit_fields(circuit, self.rounded.exponents))
        for index, stage in enumerate(circuit.hidden):
            self._layers.set(index, has_maxima=stage.maxima is not None)

    def set_readout(self, layer: FloatLayer) -> None:
        self._set_layer(len(self.rounded.layers), layer)
        self.walk.set(readout_slack=max(rounding_slack(layer.first - layer.first_source) / self.rounded.slack, 1))

    def _make_stack(self) -> None:
        """On a wide box, only the two cells for the simplex method's experiments have tables and boxes of their own."""
        count, pitch, is_wide = self.cell_capacity + 3, self.pitch, self.rounded.coordinates.is_wide
        self.cells = layout.Cell.allocate(count)
        whole, length = (
            [count - 3, count - 1] if is_wide else list(range(count)),
            body_floats(self.size, self.row_capacity),
        )
        self._bodies = aligned_zeros(len(whole), length)
        for index, name in enumerate(["witness", "middle", "radius", "chart", "orthant", "columns", "table"]):
            if is_wide:
                self.cells[name] = address_of(self._root) + 8 * index * pitch
            self.cells[name][whole] = row_addresses(self._bodies) + 8 * index * pitch
        if is_wide:
            self._witnesses, self._walls = (
                aligned_zeros(count, pitch),
                np.zeros((count, self.row_capacity + 8), np.int64),
            )
            bare = np.delete(np.arange(count), whole)
            self.cells["is_bare"][bare], self.cells["walls"] = 1, row_addresses(self._walls)
            self.cells["witness"][bare[1:]] = row_addresses(self._witnesses)[bare[1:]]
        self.walk.set(cells=self.cells, cell_capacity=self.cell_capacity, row_capacity=self.row_capacity)

    @cached_property
    def _root(self) -> Array:
        """The body of the first cell."""
        return aligned_zeros(6 * self.pitch + self.block) if self.rounded.coordinates.is_wide else self._bodies[0]

    def _make_columns(self) -> None:
        self._output, self._columns = Structure(Output), {name: Structure(kind) for name, (kind, _) in COLUMNS.items()}
        self._wanted: tuple[str, ...] = ()
        self._output.set(**{name: column.memory for name, column in self._columns.items()})
        self.walk.set(output=self._output.memory)

    def allocate_column(self, name: str, room: int = 0) -> None:
        """With `room` for one region's entries, if those are more than its walls and outputs."""
        entries = COLUMNS[name][1]
        room += self.row_capacity + self.size + self.first_neuron + self.rounded.outputs
        width = self.walk[entries.width] if isinstance(entries.width, str) else entries.width
        shape = [width] if width else []
        limit = max(BATCH_BYTES // (8 * math.prod(shape)), 256)
        values = np.empty((limit + room, *shape), np.int64).view(entries.dtype)
        self._columns[name].set(values=values, width=math.prod(shape), limit=limit)

    def needed_capacities(self) -> tuple[int, int]:
        """Twice the room for cells, or for rows, where the walk is near the end of it."""
        top = self.walk["top"]
        return self.cell_capacity << (top + 1 >= self.cell_capacity), self.row_capacity << int(
            self.cells["rows"][top] + 2 >= self.row_capacity
        )

    def restart(self) -> None:
        """Put the whole domain on the stack, with its rows queued."""
        coordinates, size = self.rounded.coordinates, self.size
        witness, middle, radius, chart, orthant, columns = self._root[: 6 * self.pitch].reshape(6, -1)
        witness[:] = chart[:] = orthant[:] = 0
        middle[:], radius[:] = self.walk["fixed"], self.walk["free"]
        if coordinates.is_box:
            witness[:] = middle + radius * np.sin(np.arange(self.pitch)) / 64  # on no round hyperplane
            if self.rounded.zonotope:
                witness[:] = middle
            chart[0] = 1
        columns.view(np.int64)[:size] = 2 * np.arange(size) if coordinates.is_box else 2 * size
        items = [k for k, neuron in enumerate(coordinates.openers) if neuron is None]
        items += range(size + 1, self.first_far_row)
        self.walk["queue"][: len(items)] = items
        state = ["rows", "layer", "next", "end", "window_end", "opened", "missing", "cuts", "ties", "weight"]
        self.cells[state][0] = (0, -1, 0, len(items), 0, size * coordinates.is_box, -1, 0, 0, 1.0)
        self.cells[["grazed", "pinned", "unguarded", "met", "step"]][0] = 0, 0, 0, 0, layout.PLAIN
        self.walk.set(top=0, answer=layout.UNKNOWN, visited=0)

    def start_pruning(self) -> None:
        """Any guards so far are dropped. A steep network gets none, since its relaxed forms could overflow."""
        if self.rounded.is_steep:
            return
        self.walk.set(prunes=1, relaxation=self.relaxation.memory)
        self.cells[["guards", "unguarded", "due", "met"]] = -1, 1, 0, 0

    @cached_property
    def relaxation(self) -> Structure:
        nodes, found, eights = self.neurons + self._readouts + 8, Structure(layout.Relaxation), 8 * (self.size + 1)
        groups, lanes = np.divmod(self.walk["places"], eights)
        columns = self.size + min(self.neurons, MOST_GENERATORS, RELAXATION_BYTES // (8 * nodes))
        group = 8 * (columns | 1)  # no power of two, which would crowd the caches
        found.set(forms=aligned_zeros(groups[-1] + 1, group), places=groups * group + lanes, most_columns=columns)
        found.set(
            slack=rounding_slack(nodes + 2 * columns), first_item=self._first_guard, products=aligned_zeros(nodes, 8)
        )
        floats = ("errors", "spreads", "extents", "lows", "highs", "gains", "shifts", "radii")
        found.set(**{name: np.zeros(nodes) for name in floats})
        found.set(**{name: np.zeros(nodes, np.int64) for name in ("columns", "generators", "sources", "unsure")})
        found.set(credit=FIRST_CREDIT)
        return found

    def advance(self) -> int:
        return self._advance(self._address)

    def want(self, names: tuple[str, ...]) -> None:
        """Record these columns of `Output` from now on, and no others."""
        for name in {*self._wanted, *names}:
            if not self._columns[name]["limit"]:
                self.allocate_column(name)
            self._columns[name].set(wanted=name in names, count=0)
        self._wanted = names
        self.walk.set(full=0, keeps_cells=any(COLUMNS[name][1].reads_cell for name in names))

    def take_columns(self) -> list[Array]:
        """What has been recorded in each wanted column since the last call."""
        taken = []
        for column in map(self._columns.__getitem__, self._wanted):
            taken.append(column["values"][: column["count"]].copy())
            column.set(count=0)
        self.walk.set(full=0)
        return taken

    def bits(self, length: int) -> tuple[int, ...]:
        """The start of the current pattern."""
        return tuple(np.unpackbits(self.walk["pattern"].view(np.uint8), count=length, bitorder="little").tobytes())

    @property
    def neuron(self) -> int:
        """The one in question."""
        return int(self.walk["item"] - self.first_neuron)

    def deciding_bits(self) -> tuple[int, ...]:
        """Those that give the neuron in question its test: the ones before it, or all those of its maximum."""
        return self.bits(int(self.walk["unit_stops"][self.neuron]) or self.neuron)

    def is_off_wanted(self) -> bool:
        """Whether the walk wants the part of the top cell where that test is not positive."""
        leader, step = self.walk["leaders"][self.neuron], self.cells["step"][self.walk["top"]]
        return bool(leader < 0 or (leader > self.neuron and step != layout.SURVEYING))

    def relative_error(self) -> float:
        """The error bound of the item in question, whose row has norm 1."""
        return float(-self.walk["rows"][self.walk["item"], 0, self.size])

    def tied_neurons(self) -> list[int]:
        """The top cell's `ties`."""
        return list(self.walk["ties"][: 2 * self.cells["ties"][self.walk["top"]] : 2].tolist())

    def neuron_walls(self) -> dict[int, int]:
        """The wall of each neuron that the top cell has kept. With the domain, these describe its closure."""
        top = self.walk["top"]
        if self.rounded.coordinates.is_wide:
            listed = self._walls[top, : self.cells["rows"][top]].tolist()
            return {wall // 2 - self.first_neuron: wall for wall in listed if wall // 2 >= self.first_neuron}
        body, rows, opened = self._bodies[top], self.cells["rows"][top], self.cells["opened"][top]
        listed = body[6 * self.pitch :].view(np.int64).reshape(-1, self.size + 3, 4)[1:, -1].ravel()[:rows]
        orthant = body[4 * self.pitch :]
        walls = {item: 2 * k + int(orthant[k] < 0) for k, item in enumerate(self.walk["openers"][:opened].tolist())}
        walls |= {wall // 2: wall for wall in listed.tolist()}
        return {item - self.first_neuron: wall for item, wall in walls.items() if item >= self.first_neuron}


def kernel_words(packed: Array) -> Array:
    """Packed patterns in the kernel's order of bits."""
    return np.frombuffer(packed.tobytes().translate(_MIRRORED), np.int64).reshape(len(packed), -1)
