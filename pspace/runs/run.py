"""`count`, and the runs of several counts that the command makes."""

import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Literal

from pspace.counting.tally import DEFAULT_DISK, check_budgets
from pspace.definitions import Definition
from pspace.definitions.definition import check_problem
from pspace.definitions.registry import Registry, Request
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem, in_turn
from pspace.runs.automatic import AutomaticCheckpointer
from pspace.runs.checkpoint import Checkpoint, Header
from pspace.runs.checkpointer import Checkpointer
from pspace.runs.coordinator import Context, coordinate
from pspace.runs.identity import Identity
from pspace.runs.local import LocalPool
from pspace.runs.result import Progress, Result
from pspace.runs.work import Job, WorkerPool
from pspace.support.errors import InputError
from pspace.support.fallbacks import Fallbacks
from pspace.support.memory import searching_within
from pspace.support.settings import check_jobs, check_seconds
from pspace.support.stopping import Stop, handling


@dataclass(frozen=True)
class Settings:
    """The arguments of `count` that say how to run, and not what to count."""

    jobs: int | None
    executor: Any
    memory: int | str | None
    disk: int | str
    checkpoint: str | os.PathLike[str] | Literal[False] | None
    checkpoint_every: float | None
    accept_plugin_edits: bool
    until: Callable[[Result], bool] | None
    progress: Callable[[int, Progress], None] | None
    command: Sequence[str] = ()


def count(
    network: Network,
    definitions: Request | Iterable[Request] = "proper",
    *,
    domain: Domain | None = None,
    where: str | None = None,
    jobs: int | None = None,
    executor: Any = None,
    engine: str = "auto",
    memory: int | str | None = None,
    disk: int | str = DEFAULT_DISK,
    checkpoint: str | os.PathLike[str] | Literal[False] | None = None,
    checkpoint_every: float | None = None,
    accept_plugin_edits: bool = False,
    time_limit: float | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
    until: Callable[[Result], bool] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Count a network's regions on a domain, by default R^n, under some definitions: names, classes or instances.

    `where` is a condition on the outputs, such as ``"y0 >= y1"``. Only the inputs that meet it take part.

    `jobs` is the number of local workers, by default one for each core. An `executor` is used in their place: a Dask
    ``Client``, or any ``concurrent.futures`` executor. `plugins` are Python files that hold more definitions.

    `memory` holds the records, by default in 512M. If it is given, each worker's search must also fit in it.

    `checkpoint` is a file to save to and resume from. By default a long or stopped count of named definitions saves
    itself in the user's state folder, and the same call resumes it; ``False`` saves nothing. A signal takes its
    usual effect once the count is saved. `accept_plugin_edits` resumes although the plugins' code has changed.

    The result is incomplete after `time_limit` seconds, or as soon as ``until(result so far)`` is true.
    `progress` is called a few times a second.
    """
    stop = Stop(time_limit)
    requests = (
        [*definitions] if isinstance(definitions, Iterable) and not isinstance(definitions, str) else [definitions]
    )
    problem = Problem(network, restricted(network, domain, where), engine)
    chosen = Registry(plugins).choose(requests, values=True, problem=problem)
    title = repr(network) + f" where {problem.domain.condition}" * bool(problem.required)
    if checkpoint is None and not all(isinstance(request, str) for request in requests):
        checkpoint = False  # a class may read variables that its source does not show, so a save could be stale
    show = (lambda _, now: progress(now)) if progress else None
    settings = Settings(jobs, executor, memory, disk, checkpoint, checkpoint_every, accept_plugin_edits, until, show)
    results: list[Result] = []
    with handling(stop.request, politely=True):
        run([problem], [title], chosen, settings, stop, lambda _, result: results.append(result), True)
    if stop.signal:
        signal.raise_signal(stop.signal)
    return results[0]


def measure(network: Network, measures: Request | Iterable[Request], **settings: Any) -> Result:
    """Work out some measures, such as ``"volume"`` or ``"max:output=0"``. The `settings` are the keywords of `count`.

    >>> absolute = Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    >>> result = measure(absolute, ["max:output=0"], domain=Domain(((-1, 2),)))
    >>> result.values["max"], result.witnesses["max"]["point"]
    ((mpq(2,1), mpq(2,1)), (mpq(2,1),))
    """
    return count(network, measures, **settings)


def run(
    problems: Sequence[Problem],
    titles: list[str],
    definitions: Mapping[str, Definition],
    settings: Settings,
    stop: Stop,
    report: Callable[[int, Result], None],
    signal_loses_reports: bool = False,
) -> None:
    """Make counts in turn, with one checkpoint and one pool. `report` gets each index and result, until a stop."""
    given, memory, disk = check_budgets(settings.memory, settings.disk)
    for problem in problems if len(problems) == 1 else in_turn(problems):
        check_problem(definitions, problem)
    checkpointer, finished = _checkpointer(Identity(problems, definitions), titles, settings), False
    try:
        with closing(_pool(settings)) as pool, searching_within(given):
            context = Context(pool, checkpointer, stop, memory, disk, settings.until, settings.progress)
            checkpointer.open()
            first, fallbacks = True, Fallbacks()
            for number, problem in enumerate(in_turn(problems), 1):
                entry = checkpointer.entries.get(number)
                if entry and entry.progress.result.complete:
                    result = entry.progress.result
                else:
                    job = Job(problem, definitions, memory=given, fallbacks=fallbacks)
                    result = coordinate(number, job, context, first=first)
                    first = False
                report(number - 1, result)
                if result.stopped:
                    return
            finished = True
    finally:
        checkpointer.close(finished=finished, lost=lambda: signal_loses_reports and stop.signal)


def _checkpointer(identity: Identity, titles: list[str], settings: Settings) -> Checkpointer:
    every, place = settings.checkpoint_every, settings.checkpoint
    every = None if every is None else check_seconds(every, "the checkpoint interval")
    directory = ""
    with suppress(OSError):
        directory = os.getcwd()
    header = Header({}, titles, list(settings.command), directory, 0, settings.until is not None, "")
    if place is None:
        return AutomaticCheckpointer(identity, header, every, settings.accept_plugin_edits)
    if not (place is False or isinstance(place, str | os.PathLike)):
        raise InputError(f"checkpoint must be a path, None or False, not {place!r}")
    return Checkpointer(
        None if place is False else Checkpoint(place), identity, header, every, settings.accept_plugin_edits
    )


def _pool(settings: Settings) -> WorkerPool:
    if settings.executor is None:
        return LocalPool(None if settings.jobs is None else check_jobs(settings.jobs))
    from pspace.runs.remote import pool_on

    return pool_on(settings.executor, settings.jobs, check_jobs(settings.jobs))
