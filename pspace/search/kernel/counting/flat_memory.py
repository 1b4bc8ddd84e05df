"""Python's side of the compiled count of an arrangement: its primes and arrays."""

import math
from functools import lru_cache
from itertools import takewhile

import numpy as np

from pspace.exact.primes import primes_up_to
from pspace.exact.rationals import Array
from pspace.search.arrangement import Arrangement, names_in, position_of_set
from pspace.search.kernel.arrays import aligned_zeros
from pspace.search.kernel.counting import flats
from pspace.search.kernel.counting.layout import Flat, FlatCounter
from pspace.search.kernel.jit.debug import address_of, row_addresses
from pspace.search.kernel.memory import Structure
from pspace.search.kernel.prove.ties import PRIME_BITS
from pspace.search.kernel.residues import residues_of, tie_primes

# A larger prime gives fewer equal keys by chance, and a smaller one has tables that stay in the processor's cache.
LEAST_PRIME_BITS, MOST_PRIME_BITS, KEYS_PER_HYPERPLANE = 13, 20, 48
MOST_TRIES = 50  # with primes that are all unlucky at one place
MOST_BYTES = 2**30
EFFORT = 4_000_000  # about a hundredth of a second


class CompiledFlats:
    """Counts ranges of one arrangement, one after another."""

    def __init__(self, arrangement: Arrangement, bits: Array, groups: int) -> None:
        self._rows, (count, size) = arrangement.rows, arrangement.rows.shape
        self._minor_bits = math.ceil(np.sort(bits)[-size:].sum())
        wanted = max(KEYS_PER_HYPERPLANE * count, 2**LEAST_PRIME_BITS)
        if self._minor_bits < MOST_PRIME_BITS:
            wanted = max(wanted, 2 << self._minor_bits)
        self._limit, self._prime, pitch = min(wanted, 2**MOST_PRIME_BITS), 0, (count + 7) & ~3
        self._stack, self.counter = Flat.allocate(size), Structure(FlatCounter)
        self._names, self._tables = aligned_zeros(size, pitch).view(np.int64), aligned_zeros(size, size * pitch)
        self._stack["names"], self._stack["rows"] = row_addresses(self._names), row_addresses(self._tables)
        self._stack["count"][0], self._names[0, :count] = count, np.arange(count)
        self.counter.set(
            size=size,
            pitch=pitch,
            flats=self._stack,
            **{name: np.zeros(size + 1, np.int64) for name in ("path", "start", "last", "blocks")},
            mixes=np.floor(np.sqrt(np.arange(2 * size) + 2.5) % 1 * 4096),
            keys=aligned_zeros(pitch),
            earlier=np.zeros(pitch, np.int64),
            groups=groups,
            primes=tie_primes(4 * groups).astype(float),
            residues=residues_of(self._rows.ravel(), tie_primes(4 * groups)),
            bits=bits,
            pivot_rows=aligned_zeros(groups, size, size, 4),
            pivot_columns=aligned_zeros(groups, size, size, 4),
            eliminated=np.zeros(groups, np.int64),
        )
        self._address, self._is_unlucky = address_of(self.counter.memory), True
        self._range: tuple[int, int] | None = None  # the one that the stack is about to count

    def step(self, start: int, stop: int) -> tuple[int, int] | None:
        """The number of sets in the front of a range, and the position after them. None if no prime will do."""
        counter = self.counter
        for _ in range(MOST_TRIES):
            if self._is_unlucky:
                self._is_unlucky = not self._take_next_prime()
                continue
            begins = (start, stop) != self._range
            if begins and not self._aim(start, stop):
                return 0, stop
            counter.set(effort=EFFORT, singles=0)
            status = flats.count_flats(self._address, int(begins))
            found = counter["singles"] + sum(times << t for t, times in enumerate(counter["blocks"].tolist()))
            counter["blocks"][:] = 0
            position = stop if status == flats.DONE else max(start, self._position())
            self._is_unlucky = status == flats.UNLUCKY
            self._range = None if self._is_unlucky else (position, stop)
            if position > start or not self._is_unlucky:
                return found, position
        return None

    def _position(self) -> int:
        top = self.counter["top"]
        return position_of_set([*self.counter["path"][:top].tolist(), int(self._names[top, self._stack["next"][top]])])

    def _aim(self, start: int, stop: int) -> bool:
        """Go back to the root, unless the range is empty. No set has as many names as the root has coordinates."""
        size, self._range = self.counter["size"], None
        first = names_in(start, size)
        if len(first) == size:
            start = position_of_set(first[:-1]) + position_of_set(first[-2:-1])
        for name, position in ("start", start), ("last", stop - 1):
            names = names_in(position, size)
            self.counter[name][:] = [*names, *[0] * (size + 1 - len(names))]
        self._stack[["at_start", "at_last"]][0] = 1, 1
        self.counter.set(top=0, unchanged=0)
        return start < stop

    def _take_next_prime(self) -> bool:
        """False if it is unlucky at the root. A prime may come again, since it is unlucky only in some places."""
        later = takewhile(lambda prime: 2 * prime > self._limit, primes_up_to(self._prime - 1))
        self._prime = prime = next(later, None) or next(primes_up_to(self._limit))
        half, inverses, rows = prime // 2, _inverses(prime), (self._rows % prime).astype(np.int64)
        leads = rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)]
        scaled = rows * inverses[leads][:, None] % prime
        if len({row.tobytes() for row in scaled}) < len(rows):
            return False
        self._tables[0].reshape(rows.shape[1], -1)[:, : len(rows)] = ((rows + half) % prime - half).T
        self._inverses, self._latest = np.roll(inverses, half).astype(float), np.zeros(prime + 1, np.int64)
        self.counter.set(inverses=address_of(self._inverses) + 8 * half, latest=address_of(self._latest) + 8 * half)
        self.counter.set(prime=prime, is_conclusive=prime.bit_length() > self._minor_bits)
        return True


@lru_cache(4)
def _inverses(prime: int) -> Array:
    """By Fermat's little theorem. That of zero is zero."""
    powers, found = np.arange(prime), np.ones(prime, np.int64)
    for place in range((prime - 2).bit_length()):
        found, powers = found * powers % prime if (prime - 2) >> place & 1 else found, powers * powers % prime
    return found


def compiled_flats(arrangement: Arrangement) -> CompiledFlats | None:
    """None if the arrangement is too small to need it, or its tables would be too large."""
    count, size = arrangement.rows.shape
    bits = np.array([math.log2(squares) / 2 + 2.0**-20 for squares in (arrangement.rows**2).sum(axis=1)])
    groups = int((np.sort(bits)[-size:].sum() + 1) / (4 * PRIME_BITS)) + 1
    if size < 3 or groups > 4096 or 8 * size * count * (size + 12 * groups) > MOST_BYTES:
        return None
    found, finished = CompiledFlats(arrangement, bits, groups), FlatCounter.allocate()
    finished["top"] = -1
    flats.count_flats(address_of(finished), 0)  # so that a failure to compile shows here
    return found
