"""The search for a level set's polygons: the kernel proves those that it can, and exact arithmetic does the rest."""

import queue
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.stream import Stream
from pspace.model.condition import Comparison
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.search.engines import Engine, section_walk
from pspace.search.sections import Sections
from pspace.support.errors import InputError
from pspace.support.fallbacks import Fallbacks
from pspace.support.stopping import giving_up_when
from pspace.views.levels.exact import exact_sections
from pspace.views.levels.stitching import as_text

if TYPE_CHECKING:
    from pspace.search.engines import SectionWalk

MOST_BYTES = 1 << 30
EXACT_NODES = 1 << 11  # the forms that are worked out together
UNPROVED = (
    "floats cannot prove the polygons in some regions; "
    "if the set passes through corners of regions, a slightly different level helps"
)


class _SectionList:
    """The polygons so far."""

    def __init__(self, problem: Problem, scores: Array) -> None:
        self._problem, self._scores, self._bytes = problem, scores, 0
        self.parts = [exact_sections(problem, scores, pack([], problem.neurons))]

    def add(self, part: Sections) -> None:
        self.parts.append(part)
        self._bytes += sum(column.nbytes for column in part)
        if self._bytes > MOST_BYTES:
            polygons = sum(len(each.sizes) for each in self.parts)
            raise InputError(
                f"a mesh may take {MOST_BYTES >> 20:,} MiB, and the first {polygons:,} polygons have filled that; "
                "narrow the domain"
            )

    def add_exactly(self, packed: Array) -> None:
        self.add(exact_sections(self._problem, self._scores, packed))

    def portions(self, packed: Array) -> Iterator[Array]:
        step = 1 + EXACT_NODES // (self._problem.neurons + 256)
        return (packed[start : start + step] for start in range(0, len(packed), step))


def traced(problem: Problem, scores: Array, jobs: int) -> Sections:
    """All polygons on which the best score changes hands. The problem's hull must be a box, which rows may cut."""
    engine, sections = Engine(problem), _SectionList(problem, scores)
    with closing(_exact_steps(problem, sections)) as steps:
        while not engine.wants_kernel():  # a small set is done before the kernel would have loaded
            began = time.monotonic()
            if next(steps, True):
                return Sections.joined(sections.parts)
            engine.exact_seconds += time.monotonic() - began
        if found := _filtered(problem, scores, jobs):
            return found
        deque(steps, 0)
    return Sections.joined(sections.parts)


def _exact_steps(problem: Problem, sections: _SectionList) -> Generator[None, None, None]:
    for batch in Stream(problem):
        yield
        yield from map(sections.add_exactly, sections.portions(batch.packed))


def _filtered(problem: Problem, scores: Array, jobs: int) -> Sections | None:
    """None if the kernel cannot be used."""
    sections, regions = _SectionList(problem, scores), []
    for winner in range(len(scores) - 1):
        gaps = np.delete(scores[winner] - scores, winner, axis=0)
        domain = replace(problem.domain, where=tuple(Comparison(tuple(gap[:-1]), gap[-1]) for gap in gaps))
        if not (walk := section_walk(Problem(problem.network, domain, problem.engine), winner)):
            return None
        with closing(_shared_out(walk, jobs)) as pieces:
            for part, packed in pieces:
                sections.add(part)
                regions.append(packed)
    if len(unproved := np.unique(np.concatenate(regions), axis=0)):
        names = as_text(unproved)
        for k, part in enumerate(sections.parts):
            is_redone = names[np.searchsorted(names[:-1], own := as_text(part.regions))] == own
            sections.parts[k] = part.picked(np.flatnonzero(~is_redone)) if is_redone.any() else part
    for some in sections.portions(unproved):
        with problem.derived(Fallbacks).timed(UNPROVED):
            sections.add_exactly(some)
    return Sections.joined(sections.parts)


def _shared_out(whole: "SectionWalk", jobs: int) -> Generator[tuple[Sections, Array], None, None]:
    """The pieces of a walk. The kernel runs outside the interpreter's lock, so the workers are threads."""
    results: queue.Queue[tuple[Sections, Array] | BaseException | None] = queue.Queue()
    stop, lock, unfinished = threading.Event(), threading.Lock(), 0

    def start(walk: "SectionWalk") -> None:
        nonlocal unfinished
        unfinished += 1
        pool.submit(work, walk)

    def work(walk: "SectionWalk") -> None:
        try:
            with giving_up_when(stop.is_set):
                for piece in walk.pieces():
                    if piece:
                        results.put(piece)
                    with lock:
                        if stop.is_set():
                            break
                        if unfinished < jobs and (rest := walk.split()):
                            start(rest)
            results.put(None)
        except BaseException as error:
            results.put(error)

    pool = ThreadPoolExecutor(jobs, "pspace-level-set")
    try:
        start(whole)
        while unfinished:
            if isinstance(result := results.get(), BaseException):
                raise result
            if result is None:
                with lock:
                    unfinished -= 1
            else:
                yield result
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
