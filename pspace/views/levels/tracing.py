"""The search for a level set's polygons: the kernel proves those that it can, and exact arithmetic does the rest."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.stream import Stream
from pspace.model.condition import Comparison
from pspace.model.patterns import as_text, pack
from pspace.model.problem import Problem
from pspace.search.engines import Engine, section_walk
from pspace.search.sections import Sections
from pspace.support.errors import InputError
from pspace.support.fallbacks import Fallbacks
from pspace.support.pace import SLICE_SECONDS
from pspace.support.stopping import give_up_if_asked, giving_up_when
from pspace.views.levels.exact import exact_sections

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

    def take(part: Sections, unproved: Array) -> None:
        sections.add(part)
        regions.append(unproved)

    for winner in range(len(scores) - 1):
        gaps = np.delete(scores[winner] - scores, winner, axis=0)
        domain = replace(problem.domain, where=tuple(Comparison(tuple(gap[:-1]), gap[-1]) for gap in gaps))
        if not (walk := section_walk(Problem(problem.network, domain, problem.engine), winner)):
            return None
        _share_out(walk, jobs, take)
    if len(unproved := np.unique(np.concatenate(regions), axis=0)):
        names = as_text(unproved)
        for k, part in enumerate(sections.parts):
            is_redone = names[np.searchsorted(names[:-1], own := as_text(part.regions))] == own
            sections.parts[k] = part.picked(np.flatnonzero(~is_redone)) if is_redone.any() else part
    for some in sections.portions(unproved):
        with problem.derived(Fallbacks).timed(UNPROVED):
            sections.add_exactly(some)
    return Sections.joined(sections.parts)


def _share_out(whole: "SectionWalk", jobs: int, take: Callable[[Sections, Array], None]) -> None:
    """`take` each piece of a walk, one at a time. The kernel runs outside the interpreter's lock, so threads serve."""
    stop, lock, running = threading.Event(), threading.Lock(), set[Future[None]]()

    def work(walk: "SectionWalk") -> None:
        with giving_up_when(stop.is_set):
            for piece in walk.pieces():
                give_up_if_asked()
                with lock:
                    if piece:
                        take(*piece)
                    if sum(not each.done() for each in running.copy()) < jobs and (rest := walk.split()):
                        running.add(pool.submit(work, rest))

    with ThreadPoolExecutor(jobs, "pspace-level-set") as pool:
        try:
            with lock:
                running.add(pool.submit(work, whole))
            while running:  # the wait is short, since a walk that is split off meanwhile may fail
                for ended in wait(running.copy(), SLICE_SECONDS, FIRST_COMPLETED).done:
                    running.remove(ended)
                    ended.result()
        finally:
            stop.set()
