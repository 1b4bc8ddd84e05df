"""The classes that a definition extends."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from pspace.definitions import plain
from pspace.definitions.groups import Census, Group, Groups
from pspace.definitions.source import imported_code, source_digest
from pspace.exact.rationals import Array, Vector
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.model.network import Network
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.support.errors import (
    BudgetError,
    CheckpointError,
    DomainError,
    InputError,
    KernelError,
    PluginError,
    PluginLoadError,
    WriteError,
)

D = TypeVar("D", bound="Definition")

_CONSUMING: tuple[str, ...] = ("accepts", "select", "consume", "merge", "key", "select_groups")
_CONSUMING += ("consume_class", "consume_classes", "consume_component")


class Definition:
    """The plain protocol: turn each batch into a state, merge the states, and read a count from the whole.

    The result must not depend on how regions fall into batches, nor on the order of merging. The first line of the
    docstring says what is counted. The parameters of ``__init__`` are the options.
    """

    name: ClassVar[str]
    lower_dimensional: bool = False  # whether batches also hold the regions that are not proper. `check` may set it
    # Only the paper's own definitions have one. They make up `all`, and its theorems apply to them alone.
    paper_number: ClassVar[int | None] = None

    _source: ClassVar[str] = ""
    _shaping: ClassVar[tuple[str, ...]] = (*_CONSUMING, "count", "lower_bound", "details")
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls._source, cls.paper_number = source_digest(cls), vars(cls).get("paper_number")
        imported_code(cls)  # reads the files now, while they are as they were imported
        if "count" in vars(cls) and "lower_bound" not in vars(cls):
            # An inherited bound is on an inherited count.
            cls.lower_bound = Definition.lower_bound  # type: ignore[method-assign]

    @classmethod
    def _keeps(cls, shortcut: str, *methods: str) -> bool:
        """Whether a method that stands in for others is no older than any of them."""
        nearest = (next(k for k, base in enumerate(cls.__mro__) if name in vars(base)) for name in (shortcut, *methods))
        return next(nearest) <= min(nearest)

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        definition = super().__new__(cls)
        definition._arguments = positional, named
        return definition

    def __init__(self) -> None:
        pass

    @classmethod
    def summary(cls) -> str:
        """What is counted, in a few words."""
        return (cls.__doc__ or "").strip().partition("\n")[0].removesuffix(".")

    def check(self, batch: Batch) -> None:
        """Raise `InputError` to refuse a problem before the run. The batch has its network and domain, and no rows."""

    def same_count_as(self, batch: Batch) -> Network | None:
        """A network whose regions on the domain are as many as this definition counts, if one is known.

        If every definition of a run names one, regions are counted without being listed. The batch is as for `check`.
        """

    def consume(self, batch: Batch) -> Any:
        """The state of one batch, which is never empty."""
        raise NotImplementedError(f"{type(self).__name__} needs a method consume(self, batch)")

    def merge(self, first: Any, second: Any) -> Any:
        """The state of two disjoint sets of regions. Numbers and arrays are added, and dicts are added key by key."""
        return _added(first, second)

    def save(self, state: Any) -> Any:
        """A state as JSON data. Numbers, text, numpy arrays and containers of those need no code."""
        return plain.to_json(state)

    def restore(self, saved: Any) -> Any:
        """The state that `save` was given."""
        return plain.from_json(saved)

    def count(self, state: Any) -> int | tuple[int, int]:
        """The count, or a lower and an upper bound, from the state of all regions. A dict's values are summed."""
        total = sum(state.values()) if isinstance(state, Mapping) else state
        if not isinstance(total, Integral):  # above all, a pair of sums must not pass for bounds
            raise TypeError(f"a state that holds a {type(total).__name__} needs a method count(self, state)")
        return int(total)

    def lower_bound(self, state: Any) -> int:
        """What the count is at least, from the state of some of the regions."""
        return 0

    def details(self, state: Any) -> Mapping[str, Any]:
        """More to report beside the count, as JSON data. It is also asked of the state so far, and may fail then."""
        return {}

    def _check(self, batch: Batch) -> None:
        self.check(batch)

    @classmethod
    def _may_need_only_a_number(cls) -> bool:
        """Whether `same_count_as` is no older than any method that shapes the count."""
        return cls._keeps("same_count_as", *(name for name in cls._shaping if hasattr(cls, name)))

    def _so_far(self, state: Any) -> dict[str, Any]:
        """Details that say what some of the regions come to, where no bound does."""
        unbounded = type(self).lower_bound is Definition.lower_bound
        return {"count": self.count(state)} if unbounded and not isinstance(state, Census) else {}

    def _settled(self, state: Any, problem: Problem, finished: bool) -> Any:
        """The state after any work that it has put off, if there is much of that or all regions are in."""
        return state

    def _bar(self, state: Any, network: Network) -> tuple[Vector, Any] | None:
        """Weights on the outputs and a number, if a region on which that mix stays below it cannot change a state."""

    def _remembered(self, state: Any) -> Any:
        """What a worker keeps of a state that it has sent, if anything. To merge that again must change nothing."""


class Selection(Definition):
    """A definition that may leave regions out."""

    def accepts(self, region: Region) -> bool:
        """Whether a region takes part."""
        return True

    def select(self, batch: Batch) -> Array:
        """`accepts` for a whole batch, as an array of booleans. Override this one for speed."""
        return np.fromiter((bool(self.accepts(region)) for region in batch), bool, len(batch))

    @classmethod
    def _selects_all(cls) -> bool:
        return cls.accepts is Selection.accepts and cls.select is Selection.select

    def _mask(self, batch: Batch) -> Array | slice:
        """The rows that take part."""
        return slice(None) if self._selects_all() else _checked("select", self.select(batch), len(batch))


class Count(Selection):
    """The regions that pass a test."""

    _shaping = (*_CONSUMING, "save", "restore")  # its other methods get the numbers as their state

    def same_count_as(self, batch: Batch) -> Network | None:
        return batch.network

    def consume(self, batch: Batch) -> dict[int, int]:
        dimensions = batch.dimensions[self._mask(batch)]
        if not self.lower_dimensional:
            return {batch.problem.dimension: len(dimensions)}
        return {dimension: n for dimension, n in enumerate(np.bincount(dimensions).tolist()) if n}

    def lower_bound(self, state: dict[int, int]) -> int:
        return sum(state.values())

    def details(self, state: dict[int, int]) -> Mapping[str, Any]:
        by_dimension = {str(dimension): state[dimension] for dimension in sorted(state, reverse=True)}
        return {"by_dimension": by_dimension} if self.lower_dimensional else {}


def counts_every_region(definition: Definition) -> bool:
    """Whether it is a `Count` with no methods of its own that could leave a proper region out."""
    methods = ("accepts", "select", "consume", "merge", "count", "lower_bound")
    return all(getattr(type(definition), name, None) is getattr(Count, name) for name in methods)


class Keyed(Selection):
    """A definition that sorts regions into classes. pspace does its consuming, merging and saving."""

    def key(self, region: Region) -> Any:
        """What tells classes apart: a function, a number, a string, or tuples of those.

        Leave this method as it is for the affine function: pspace then compares whole batches, in compiled code.
        """
        return region.function

    def select_groups(self, groups: Groups) -> Array:
        """Which of some classes or components the hooks are to see, as an array of booleans. By default, all."""
        return np.ones(len(groups.sizes), bool)

    def consume_class(self, group: Group) -> Any:
        """A hook that sees all the regions with one key. The states that it returns are merged in `Census.total`."""

    def consume_classes(self, members: Batch, classes: Array, components: Array) -> tuple[Any, Array]:
        """A quicker hook, which sees many small classes at once. `consume_class` gets those that it leaves.

        Each member comes with the number of its class, which rises from 0, and one for its component. It returns a
        state or None, and a boolean for each class that says whether it has dealt with it.
        """
        return None, np.zeros(classes[-1] + 1, bool)

    def partition(self, group: Group) -> Iterator[int]:
        """For pictures: a number for each member of a class, the same for those that are counted as one."""
        return (component for _, component in group.members())

    def _by_function(self) -> bool:
        """Whether the classes are those of all proper regions by their functions."""
        return type(self).key is Keyed.key and self._selects_all() and not self.lower_dimensional

    def _hooks(self) -> list[tuple[Callable[[Group], Any], bool]]:
        """Those that are overridden, each with whether it sees components."""
        return [(self.consume_class, False)] * (type(self).consume_class is not Keyed.consume_class)

    def _consumed(self, members: Batch, classes: Array, components: Array) -> tuple[Any, Array]:
        state, dealt = self.consume_classes(members, classes, components * isinstance(self, Components))
        return state, _checked("consume_classes", dealt, classes[-1] + 1)

    def _chosen(self, groups: Groups) -> Array:
        return np.flatnonzero(_checked("select_groups", self.select_groups(groups), len(groups.sizes)))


class Distinct(Keyed):
    """The distinct keys of the regions."""

    def count(self, state: Census) -> int | tuple[int, int]:
        return state.keys

    def lower_bound(self, state: Census) -> int:
        return state.keys


class Components(Keyed):
    """The sets of proper regions with one key that are joined across facets."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.lower_dimensional:
            raise PluginLoadError(f"{cls.__name__} cannot be lower_dimensional: only proper regions share facets")
        for switch in ("closed", "convexity"):  # to ignore one would give another count than its author meant
            if getattr(cls, switch, False) is True:
                raise PluginLoadError(f"{cls.__name__} sets {switch}, which has no effect; see pspace's changelog")

    def consume_component(self, group: Group) -> Any:
        """A hook that sees one component. Its states are merged with those of `consume_class`."""

    def cuts(self, group: Group) -> Iterable[tuple[Vector, Vector]]:
        """For pictures of a plane: the ends, in the domain's coordinates, of segments that divide a component."""
        return ()

    def count(self, state: Census) -> int | tuple[int, int]:
        return state.components

    def lower_bound(self, state: Census) -> int:
        return state.components

    def _check(self, batch: Batch) -> None:
        super()._check(batch)
        if self.lower_dimensional:  # an option, or `check`, may have set it
            raise InputError("it cannot be lower_dimensional: only proper regions share facets")

    def _hooks(self) -> list[tuple[Callable[[Group], Any], bool]]:
        overridden = type(self).consume_component is not Components.consume_component
        return super()._hooks() + [(self.consume_component, True)] * overridden


def keyed_among(definitions: Mapping[str, Definition]) -> dict[str, Keyed]:
    return {label: each for label, each in definitions.items() if isinstance(each, Keyed)}


def teams(definitions: Mapping[str, D]) -> list[dict[str, D]]:
    """The definitions that share work: those that sum over the same regions, and those with the same records."""
    found: dict[object, dict[str, D]] = {}
    for label, each in definitions.items():
        shared = each.lower_dimensional if not isinstance(each, Keyed) else None if each._by_function() else label
        found.setdefault(shared, {})[label] = each
    return list(found.values())


def check_problem(definitions: Mapping[str, Definition], problem: Problem) -> None:
    """Let each definition refuse a problem."""
    for definition in definitions.values():
        with blamed(definition, InputError):
            definition._check(no_regions(problem))


def no_regions(problem: Problem) -> Batch:
    return Batch(problem, pack([], problem.neurons), np.zeros(0, np.int32))


@contextmanager
def blamed(definition: Definition, refusal: type[InputError] = DomainError) -> Iterator[None]:
    """Lay whatever is raised at a definition's door, but for the run's own troubles, which may pass through a hook.

    A `refusal` is no fault of the definition, but of the problem that it was given.
    """
    try:
        yield
    except (BudgetError, CheckpointError, KernelError, WriteError):
        raise
    except refusal as error:
        kind = DomainError if isinstance(error, DomainError) else InputError
        raise kind(f"{definition.name}: {error}") from error
    except (Exception, SystemExit) as error:
        raise PluginError(f"the definition {definition.name} failed: {type(error).__name__}: {error}") from error


def _checked(method: str, chosen: Any, length: int) -> Array:
    mask = np.asarray(chosen)
    if mask.dtype != bool or mask.shape != (length,):
        raise TypeError(f"{method} must return booleans in the shape {(length,)}, not {mask.dtype} in {mask.shape}")
    return mask


def _added(first: Any, second: Any) -> Any:
    if isinstance(first, Mapping):
        return {**first, **{key: _added(first[key], value) if key in first else value for key, value in second.items()}}
    if isinstance(first, list | tuple | str | set | frozenset):
        raise TypeError(f"a state that holds a {type(first).__name__} needs a method merge(self, first, second)")
    if np.shape(first) != np.shape(second):  # numpy would add a histogram of one bin to every bin of a longer one
        raise TypeError(f"states of the shapes {np.shape(first)} and {np.shape(second)} cannot be added; pad them")
    return first + second
