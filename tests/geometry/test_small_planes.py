"""A small plane pays each fixed cost once."""

from networks import random_network

import pspace
from pspace.search.engines import Engine

NETWORK, SQUARE = random_network((2, 12, 12, 1), 0), pspace.box([(-1, 1)])


def test_the_columns_of_the_last_batch_reuse_the_kernel_that_found_it():
    batches = pspace.batches(NETWORK, domain=SQUARE, engine="compiled")
    found = 0
    while found < len(list(pspace.regions(NETWORK, domain=SQUARE))):
        found += len(batch := next(batches))
    (kernel,) = batch.problem.derived(Engine).idle
    assert batch.volumes.min() > 0
    assert batch.problem.derived(Engine).idle == [kernel]
    assert not list(batches)


def test_the_first_batch_is_as_large_as_memory_allows(monkeypatch):
    monkeypatch.setattr("pspace.geometry.stream.BATCH_SECONDS", 1000)
    (whole,) = pspace.batches(NETWORK, domain=SQUARE, engine="compiled")
    assert len(next(pspace.batches(NETWORK, domain=SQUARE, engine="compiled", memory="1M"))) == 16 < len(whole)
