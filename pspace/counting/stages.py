"""What each stage after the search does to one lot. It is the same in a worker and in the coordinator.

From the first stage on, the members of a class lie together, and a record's first word no longer holds its
fingerprint but its `Place`. Until they are compared, all records with one fingerprint count as a class.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pspace.counting.keys import Keys
from pspace.counting.lots import ListedGroup, Listing, classes_of, joined, listing_of, recent_regions
from pspace.counting.scratch import Scratch
from pspace.counting.spill import WORD, Piece
from pspace.counting.spread import spread
from pspace.counting.states import States
from pspace.counting.store import sharing_a_hash
from pspace.definitions.definition import Components, blamed
from pspace.definitions.groups import Census, Groups
from pspace.exact.rationals import Array

RUN_ROWS = 1 << 14  # the most members that `consume_classes` sees at once
_BITS = 21  # a chunk has fewer rows


class Place(NamedTuple):
    """For each record: the size of its class, its number in that, and the number of its component's root."""

    size: Array
    number: Array
    root: Array

    @staticmethod
    def of(records: Array) -> "Place":
        words = records[:, 0].astype(np.int64)
        return Place(words >> 2 * _BITS, (words >> _BITS) & ((1 << _BITS) - 1), words & ((1 << _BITS) - 1))

    @staticmethod
    def in_runs(names: Array) -> "Place":
        """Where each run of equal names is a class."""
        starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
        return Place.of_sizes(np.diff(starts, append=len(names)))

    @staticmethod
    def of_sizes(sizes: Array) -> "Place":
        size = sizes.repeat(sizes)
        return Place(size, np.arange(len(size)) - (np.cumsum(sizes) - sizes).repeat(sizes), np.zeros_like(size))

    @property
    def class_of(self) -> Array:
        return np.arange(len(self.number)) - self.number

    @property
    def classes(self) -> int:
        return int(np.count_nonzero(self.number == 0))

    @property
    def components(self) -> int:
        return int(np.count_nonzero(self.number == self.root))

    def on(self, records: Array) -> list[Piece]:
        return Piece.of(_named(records, self.size << 2 * _BITS | self.number << _BITS | self.root))


class Found(NamedTuple):
    """What a stage has made of a lot: more `keys`, components beyond one for each key, and the hooks' states."""

    keys: int = 0
    components: int = 0
    totals: dict[str, str] | None = None
    records: Iterable[Piece] = ()  # for the next stage


def sort(records: Array, singles: bool) -> Found:
    """Count the fingerprints. A record that shares its own with no other is done with, unless `singles` are wanted."""
    rows = np.argsort(records[:, 0], kind="stable") if singles else sharing_a_hash(records[:, 0])
    place = Place.in_runs(records[rows, 0])
    # Records come in about the order of their patterns. A lot of classes that begin near each other shares much of
    # the kernel's work, and so costs no more than its part of all.
    firsts = np.flatnonzero(place.number == 0)
    firsts = firsts[np.argsort(rows[firsts])]
    place = Place.of_sizes(sizes := place.size[firsts])
    kept = records.take(rows[firsts.repeat(sizes) + place.number], axis=0)
    return Found(len(records) - len(kept) + len(firsts), records=place.on(kept))


def compare(records: Array, scratch: Scratch, keys: Keys, keep: bool) -> Found:
    before = Place.of(records)
    class_of = classes_of(_named(records, before.class_of), spread(keys, scratch), scratch)
    order = np.argsort(class_of, kind="stable")
    place = Place.in_runs(class_of[order])
    return Found(place.classes - before.classes, records=place.on(records.take(order, axis=0)) if keep else ())


def join(records: Array, scratch: Scratch, keys: Keys, keep: bool) -> Found:
    place = Place.of(records)
    class_of = place.class_of
    place = place._replace(root=joined(records, class_of, keys, scratch) - class_of)
    return Found(components=place.components - place.classes, records=place.on(records) if keep else ())


def show(records: Array, scratch: Scratch, keys: Keys, label: str, counts: tuple[int, int, int | None]) -> Found:
    """Show the groups to the hooks of `keys.definition`. `counts` has the census's regions, keys and components."""
    place, joins = Place.of(records), isinstance(keys.definition, Components)
    class_of = place.class_of
    component_of = class_of + place.root if joins else None
    totals = shown(lambda kind: [listing_of(records, class_of, component_of, kind)], scratch, keys, label, counts)
    return Found(components=(place.components - place.classes) * joins, totals=totals)


def shown(
    listings: Callable[[bool], Iterable[Listing]],
    scratch: Scratch,
    keys: Keys,
    label: str,
    counts: tuple[int, int, int | None],
) -> dict[str, str]:
    """The saved state of the hooks, from the listings of some classes and of their components."""
    definition, problem = keys.definition, keys.problem
    states, census = States({label: definition}), Census(problem.network, len(problem.axes), *counts, None)
    states.add_saved(scratch.watch("totals", states.save) or {})
    region, hooks = recent_regions(problem, scratch.resources.memory), definition._hooks()
    for hook, of_components in hooks:
        for number, listing in enumerate(listings(of_components)):
            with blamed(definition):
                chosen = definition._chosen(Groups(census, listing.sizes, listing.components))
            cursor, values = f"{of_components} {number}", scratch.values
            while (waiting := values.get(f"{cursor} waiting")) or len(
                chosen := chosen[chosen >= values.get(cursor, 0)]
            ):
                if waiting:
                    with (
                        scratch.step("group", [cursor, waiting[0]]) as step,
                        blamed(definition),
                        step.explaining_a_full_database(f"the database of {label}"),
                    ):
                        state = hook(ListedGroup(listing, waiting[0], census, keys, region, step))
                    done, waiting = waiting[:1], waiting[1:]
                else:
                    run = chosen[: max(1, np.searchsorted(np.cumsum(listing.sizes[chosen[:RUN_ROWS]]), RUN_ROWS))]
                    state, dealt = (None, run < 0) if of_components else _shown_together(listing, run, keys)
                    done, waiting, values[cursor] = run[dealt], run[~dealt].tolist(), int(run[-1]) + 1
                if state is not None:
                    with blamed(definition):
                        states.add(label, state)
                values[f"{cursor} waiting"] = waiting
                values["shown"] = values.get("shown", 0) + int(listing.sizes[done].sum()) / len(hooks)
                scratch.poll()
    return states.save()


def _shown_together(listing: Listing, run: Array, keys: Keys) -> tuple[Any, Array]:
    """What the hook `consume_classes` makes of some classes, and which of them it has dealt with."""
    definition, sizes = keys.definition, listing.sizes[run]
    if sizes[0] > RUN_ROWS or not definition._keeps("consume_classes", "consume_class"):
        return None, run < 0
    parts = [part for name in listing.names[run].tolist() for part in listing.read(name, 0)]
    records, components = map(np.concatenate, zip(*parts, strict=True))
    with blamed(definition):
        return definition._consumed(keys.batch(records), np.arange(len(run)).repeat(sizes), components)


def rows_done(scratch: Scratch) -> int:
    """About how many of a lot's records any stage has dealt with."""
    return scratch.total("equal", "compared", "drawn", "rest", "joined", "shown")


def _named(records: Array, names: Array) -> Array:
    return np.column_stack([names.astype(WORD), records[:, 1:]])
