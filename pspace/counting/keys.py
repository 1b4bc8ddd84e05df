"""Records of regions, and the exact comparison of their keys.

A record is a row of words: a fingerprint of the key, the pattern, and, where regions may be of lower dimension, the
dimension. Different fingerprints prove different keys. For equal ones, the keys are made again from the patterns.
"""

import hashlib
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq, mpz

from pspace.counting.key_kinds import KeyKind, key_kind
from pspace.counting.residues import Residues
from pspace.counting.scratch import Scratch
from pspace.counting.spill import WORD, SpillBuffer
from pspace.counting.store import END, sharing_a_hash, within
from pspace.definitions.definition import Keyed, blamed
from pspace.exact.rationals import Array, rational
from pspace.geometry.batch import Batch
from pspace.model.patterns import pack, packed_of, packed_width, position_of, words_of
from pspace.model.problem import Problem
from pspace.search.facets import facet_masks
from pspace.search.modular import ModularCircuit
from pspace.support.stopping import give_up_if_asked

HASH_MASK = END - 1  # tests cut this to a few bits


class KeyWindow(NamedTuple):
    """The keys that one pass counts: those with a fingerprint from `low` up to `high`.

    When too many keys share a fingerprint, it joins the `path`, and a fresh hash of the exact keys tells those apart.
    """

    path: tuple[int, ...]
    low: int
    high: int
    kind: KeyKind | None = None  # which hashes the count began with, if not those that the definition's key asks for


class Keys(ABC):
    """The keys that a definition gives to the regions of a problem."""

    def __init__(self, definition: Keyed, problem: Problem, kind: KeyKind) -> None:
        self.definition, self.problem, self.kind = definition, problem, kind
        self._words = packed_width(problem.neurons) // 8
        self.width = 1 + self._words + definition.lower_dimensional

    @abstractmethod
    def _fingerprints(self, records: Array) -> Array:
        """Equal for equal keys, in any process. The first column is not read."""

    @abstractmethod
    def _exact(self, records: Array) -> Iterator[bytes]:
        """Equal just when the keys are."""

    @abstractmethod
    def _differ(self, records: Array) -> Array:
        """Whether each record but the first has another key than the one before it."""

    def as_saved(self, kind: KeyKind | None) -> "Keys":
        """These keys, with the hashes that a saved state holds. One that names no kind has the text of any own key."""
        unnamed: KeyKind = "function" if type(self.definition).key is Keyed.key else "other"
        return keys_of(self.definition, self.problem, kind or unnamed)

    @property
    def fingerprints_end(self) -> int:
        """They are spread evenly below this."""
        return END

    def records(self, batch: Batch, window: KeyWindow) -> Array:
        """The records of the regions whose keys are in a window."""
        records = np.empty((len(batch), self.width), WORD)
        records[:, 1 : 1 + self._words] = words_of(batch.packed)
        if self.definition.lower_dimensional:
            records[:, -1] = batch.dimensions
        records[:, 0] = self._fingerprints(records) & np.uint64(HASH_MASK)
        for depth, shared in enumerate(window.path, 1):
            records = within(records, shared, shared + 1)
            records[:, 0] = _hashes(self._exact(records), depth) & np.uint64(HASH_MASK)
        return within(records, window.low, window.high)

    def batch(self, records: Array) -> Batch:
        packed = packed_of(records[:, 1 : 1 + self._words])
        if self.definition.lower_dimensional:
            return Batch(self.problem, packed, records[:, -1].astype(np.int32))
        return Batch(self.problem, packed, np.full(len(records), self.problem.dimension, np.int32))

    def classes(self, records: Array, scratch: Scratch | None = None) -> tuple[Array, Array]:
        """The records that share their key with another: their indices, and for each the first index with its key."""
        shared = sharing_a_hash(records[:, 0])
        ordered = records.take(shared, axis=0)
        begins = np.diff(ordered[:, 0], prepend=np.uint64(END)) != 0
        runs, starts = np.cumsum(begins) - 1, np.append(np.flatnonzero(begins), len(shared))
        firsts, pairs = shared[starts[runs]], max(0, len(shared) - 1)
        differs = scratch.array("differs", pairs, bool) if scratch else np.zeros(pairs, bool)
        for part in scratch.slices("compared", pairs) if scratch else [slice(0, pairs)] * bool(pairs):
            differs[part] = self._differ(ordered[part.start : part.stop + 1])
        for run in np.unique(runs[1:][differs & ~begins[1:]]).tolist():  # different keys with one fingerprint are rare
            seen: dict[bytes, int] = {}
            colliding = np.arange(starts[run], starts[run + 1])
            for k, key in zip(colliding, self._exact(ordered[colliding]), strict=True):
                firsts[k] = seen.setdefault(key, shared[k])
                give_up_if_asked()
        several = np.bincount(firsts)[firsts] > 1
        return shared[several], firsts[several]

    def thinned(self, records: Array, scratch: Scratch | None = None) -> Array:
        """One record for each key."""
        members, firsts = self.classes(records, scratch)
        return np.delete(records, members[members != firsts], axis=0) if len(members) else records

    def all_equal(self, buffer: SpillBuffer, scratch: Scratch) -> bool:
        """Whether the records of a buffer have one key."""
        slices = scratch.read("equal", buffer, max(16, scratch.resources.chunk // (8 * self.width)))
        return not any(self._differ(np.concatenate([buffer.read(slice(0, 1)), rows])).any() for _, rows in slices)

    def facets(self, records: Array, rows: Array) -> tuple[Array, Array]:
        """The facets of some rows of records: for each its row, and its mask as words."""
        rows = rows[np.lexsort(records[rows, :0:-1].T)]
        owners, masks = facet_masks(self.problem, self.batch(records[rows]).packed)
        if any(self.problem.required):  # a strict comparison fails where it is zero, so such a facet joins nothing
            kept = ~(masks & pack([position_of(self.problem.required)], self.problem.neurons)).any(axis=1)
            owners, masks = owners[kept], masks[kept]
        return rows[owners], words_of(masks)

    def rows_for_facets(self, chunk: int) -> int:
        """A region has a dozen facets or so, and each makes a record twice as wide as its own."""
        return max(256, chunk // (128 * self.width))


class FunctionKeys(Keys):
    """Affine functions or their linear parts, for whole batches at once."""

    @cached_property
    def _residues(self) -> Residues:
        return Residues(self.problem, linear=self.kind == "linear")

    @property
    def fingerprints_end(self) -> int:
        return math.prod(self.problem.derived(ModularCircuit).fingerprinter.primes)

    def _fingerprints(self, records: Array) -> Array:
        return self._residues.fingerprints(records[:, 1 : 1 + self._words])

    def _exact(self, records: Array) -> Iterator[bytes]:
        for rows in self._residues.exact(records[:, 1 : 1 + self._words]):
            yield from (row.tobytes() for row in rows.astype("<u4"))

    def _differ(self, records: Array) -> Array:
        found: Array = records[1:, 0] != records[:-1, 0]
        found[~found] = self._residues.changes(records[:, 1 : 1 + self._words], np.flatnonzero(~found))
        return found


class PluginKeys(Keys):
    """Whatever a definition's own `key` returns, one region at a time."""

    def _fingerprints(self, records: Array) -> Array:
        return _hashes(self._exact(records), 0)

    def _exact(self, records: Array) -> Iterator[bytes]:
        with blamed(self.definition):
            for region in self.batch(records):
                yield _canonical(self.definition.key(region)).encode()

    def _differ(self, records: Array) -> Array:
        return np.fromiter((key != before for before, key in pairwise(self._exact(records))), bool)


def keys_of(definition: Keyed, problem: Problem, kind: KeyKind | None = None) -> Keys:
    kind = kind or key_kind(definition)
    return (PluginKeys if kind == "other" else FunctionKeys)(definition, problem, kind)


def _hashes(keys: Iterator[bytes], depth: int) -> Array:
    salt = depth.to_bytes(8)
    return np.frombuffer(b"".join(hashlib.blake2b(key, digest_size=8, salt=salt).digest() for key in keys), WORD)


def _digits(integer: int) -> str:
    return str(mpz(integer))  # Python's own conversion refuses long numbers


_SEQUENCES = (tuple, list)
_SPELLINGS: dict[type, Callable[[Any], str]] = {mpq: str, mpz: str, int: _digits, bool: _digits, str: ascii}


def _canonical(key: Any) -> str:
    """Text that is equal just when keys are. Numbers go by value, and lists and arrays count as tuples."""
    if isinstance(key, _SEQUENCES):
        return f"({','.join([_SPELLINGS.get(type(part), _canonical)(part) for part in key])})"
    if spell := _SPELLINGS.get(type(key)):
        return spell(key)
    if isinstance(key, float | np.floating):
        return str(float(key) if math.isinf(key) else rational(key))
    if isinstance(key, np.ndarray | np.bool | np.str_):
        return _canonical(key.tolist())
    if isinstance(key, numbers.Integral):
        return _digits(int(key))
    if isinstance(key, numbers.Rational | Decimal):
        return str(rational(key))
    if isinstance(key, str):
        return ascii(str.__str__(key))
    if key is None or isinstance(key, bytes):
        return ascii(key)
    if isinstance(key, frozenset | set):
        return f"{{{','.join(sorted(map(_canonical, key)))}}}"
    raise TypeError(f"a key cannot hold a {type(key).__name__}; use a function, a number, a string, or tuples of those")
