"""What every kind of worker does: stream the front of a range for a while, or make one of a tally's calls."""

import math
import pickle
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from pspace.counting.collector import Collector, Flush, PassPlan
from pspace.counting.factors import Factors, FactorStream, numbers_in
from pspace.counting.key_kinds import KeyKind
from pspace.counting.keys import Keys, keys_of
from pspace.counting.ranges import Range
from pspace.counting.workers import Call, CallResult, Hurried
from pspace.definitions import Definition
from pspace.definitions.definition import Keyed
from pspace.definitions.source import imported_code, module_digest
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.search.engines import expect_much_work
from pspace.support.errors import InputError, PspaceError
from pspace.support.fallbacks import Fallbacks
from pspace.support.memory import searching_within
from pspace.version import __version__

SPLITS_WHEN_HURRIED = 2
PATIENCE = 0.2  # the seconds that even a hurried task may take to get somewhere


class PickledJob(NamedTuple):
    """A job on its way to another process."""

    version: str
    problem: bytes  # with any factors
    definitions: bytes
    imports: dict[str, str]  # the digests of the user's modules, which the worker loads for itself
    memory: int | None


@dataclass(frozen=True, eq=False)
class Job:
    """What stays the same throughout one count."""

    problem: Problem
    definitions: Mapping[str, Definition]
    factors: Factors | None = None  # if only numbers are needed. Ranges are then of their positions
    memory: int | None = field(default=None, kw_only=True)  # for each worker's search
    fallbacks: Fallbacks = field(default_factory=Fallbacks, kw_only=True)  # those of this process

    @cached_property
    def pickled(self) -> PickledJob:
        import cloudpickle

        try:
            definitions = cloudpickle.dumps(self.definitions)
        except Exception as error:
            raise InputError(f"the definitions cannot be sent to another process: {error}") from None
        imports = {name: code for each in self.definitions.values() for name, code in imported_code(type(each)).items()}
        return PickledJob(__version__, pickle.dumps((self.problem, self.factors)), definitions, imports, self.memory)


class Task(NamedTuple):
    """Work on a range for `seconds`, then cut what is left up to `splits` times."""

    plan: PassPlan
    range: Range
    seconds: float
    splits: int = 0


class WarmUp:
    """An order to load the kernel, and do nothing else."""


class _KeysOf(NamedTuple):
    label: str
    kind: KeyKind


def portable(call: Call, job: Job) -> Call:
    """A call that names its keys, since a worker has the problem and the definitions already."""

    def named(keys: Keys) -> _KeysOf:
        return _KeysOf(next(label for label, each in job.definitions.items() if each is keys.definition), keys.kind)

    return Call(call.function, *(named(each) if isinstance(each, Keys) else each for each in call.arguments))


class Report(NamedTuple):
    """`flush` covers exactly the task's range less the ranges `left`, which are in order."""

    flush: Flush
    left: list[Range]
    slow_reasons: Sequence[str] = ()  # why the worker spends much time in exact arithmetic


Order: TypeAlias = Task | Call | WarmUp


class Failure(NamedTuple):
    """An exception from another process, as text: it may be of a class that cannot be pickled."""

    kind: type[PspaceError]
    message: str
    trace: str

    @staticmethod
    def of(error: BaseException) -> "Failure":
        if isinstance(error, PspaceError):
            return Failure(type(error), str(error), "".join(traceback.format_exception(error.__cause__ or error)))
        trace = "".join(traceback.format_exception(error))
        return Failure(PspaceError, f"a worker failed with {type(error).__name__}: {error}", trace)

    def exception(self) -> PspaceError:
        error = self.kind(self.message)
        error.__cause__ = WorkerTraceback(f"\n{self.trace}".rstrip())
        return error


class WorkerTraceback(Exception):
    """What went wrong in a worker."""


class TaskRunner:
    """Carries out the tasks of one job. A task that goes on where the last one ended reuses its stream."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._walk: _RangeWalk | None = None

    def carry_out(self, order: Order, hurried: Callable[[], bool] = bool) -> Report | CallResult:
        with searching_within(self.job.memory), self.job.fallbacks.for_a_run():
            reply = self._reply(order, hurried)
        return reply._replace(slow_reasons=self.job.fallbacks.slow_reasons()) if isinstance(reply, Report) else reply

    def _reply(self, order: Order, hurried: Callable[[], bool]) -> Report | CallResult:
        def actual(argument: Any) -> Any:
            if isinstance(argument, _KeysOf):
                return keys_of(cast(Keyed, self.job.definitions[argument.label]), self.job.problem, argument.kind)
            return hurried if argument is Hurried else argument

        if isinstance(order, Task):
            return self.advance(order, hurried)
        if isinstance(order, Call):
            return Call(order.function, *map(actual, order.arguments)).make()
        if self.job.factors:
            factor = max(self.job.factors.factors, key=lambda each: each.problem.neurons)
            expect_much_work(factor.problem)
            next(numbers_in(factor.stream(0, factor.stop - factor.start, True)))
        else:
            expect_much_work(self.job.problem)
            next(iter(Stream(self.job.problem)))
        return CallResult(None, 0)

    def advance(self, task: Task, hurried: Callable[[], bool] = bool) -> Report:
        if not self._walk or not self._walk.serves(task):
            self.close()
            self._walk = _RangeWalk(self.job, task)
        walk, deadline, patience = self._walk, math.inf, time.monotonic() + PATIENCE
        for position in walk.positions:
            walk.consumed, now = position, time.monotonic()
            if position > task.range[0]:  # the clock starts only now, or a slow way down would be made for ever
                deadline, patience = min(deadline, now + task.seconds), now
            if now >= deadline or (hurried() and now >= patience) or walk.collector.full:
                break
        return Report(walk.collector.flush(), walk.rest(SPLITS_WHEN_HURRIED if hurried() else task.splits))

    def close(self) -> None:
        """End the stream now. A reference cycle would hold its kernel's memory until a collection."""
        if self._walk:
            self._walk.positions.close()
            self._walk = None


class _RangeWalk:
    """A range's stream with its collector, which has `consumed` the regions before a position."""

    stream: Stream | FactorStream
    collector: Collector | FactorStream

    def __init__(self, job: Job, task: Task) -> None:
        self.plan, self.consumed = task.plan, task.range[0]
        if job.factors:
            self.stream = self.collector = FactorStream(job.factors, *task.range, first_pass=task.plan.sums)
            self.positions = self.stream.positions()
        else:
            self.stream = Stream(job.problem, *task.range, lower_dimensional=task.plan.lower_dimensional)
            self.collector = Collector(job.definitions, job.problem, task.plan)
            self.positions = self.collector.follow(self.stream)

    def serves(self, task: Task) -> bool:
        return (self.consumed, self.stream.stop) == task.range and self.plan == task.plan

    def rest(self, splits: int) -> list[Range]:
        """What is not consumed, in at most ``splits + 1`` ranges."""
        if self.consumed >= self.stream.stop:
            return []
        cuts = [self.stream.stop]
        while len(cuts) <= splits and (given := self.stream.split()):
            cuts.append(given[0])
        if len(cuts) <= splits and isinstance(self.collector, Collector):
            # Behind a slow definition, most of the work may be in a batch that has already been found.
            cuts += self.collector.halfway
        return list(pairwise([self.consumed, *reversed(cuts)]))


class Receiver:
    """Unpickles jobs, and keeps the last one's problem, which is slow to prepare."""

    def __init__(self) -> None:
        self._last: tuple[bytes, tuple[Problem, Factors | None]] | None = None
        self._fallbacks = Fallbacks()

    def open(self, pickled: PickledJob) -> Job:
        if pickled.version != __version__:
            raise InputError(f"a worker has pspace {__version__}, but the run has {pickled.version}; install the same")
        if not self._last or self._last[0] != pickled.problem:
            self._fallbacks = Fallbacks()
            self._last = pickled.problem, pickle.loads(pickled.problem)
        definitions = pickle.loads(pickled.definitions)
        for name, digest in pickled.imports.items():
            if module_digest(name) not in (digest, None):
                raise InputError(f"a worker has another version of {name} than the run began with")
        problem, factors = self._last[1]
        return Job(problem, definitions, factors, memory=pickled.memory, fallbacks=self._fallbacks)


class Outcome(NamedTuple):
    """How a task or a call came back. With no reply its worker was lost, and all of it must be run again."""

    job: Job
    task: Task | Call
    reply: Report | CallResult | None


class WorkerPool(Protocol):
    """Workers, as a coordinator sees them. Each range or call that they take comes back as one outcome."""

    @property
    def size(self) -> int:
        """The workers there are now."""

    @property
    def size_for_calls(self) -> int:
        """The workers to plan calls for. It is 0 if the coordinator does best to make them itself."""

    def take(self, job: Job, plan: PassPlan, waiting: list[Range]) -> list[Range]:
        """Start on ranges from the front of the list, remove them from it, and return them."""

    def call(self, job: Job, waiting: list[Call]) -> None:
        """Start on calls from the front of the list, and remove them from it."""

    def outcome(self, seconds: float) -> Outcome | None:
        """The next outcome, if one comes within `seconds`. Raises what a worker raised."""

    def hurry(self) -> None:
        """Ask for the outcomes soon."""

    def close(self) -> None: ...
