"""Count and stream the linear regions of ReLU networks, exactly and in bounded memory."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pspace import build as build
    from pspace.decide import equivalent as equivalent
    from pspace.decide import more_than as more_than
    from pspace.decide import neuron_function as neuron_function
    from pspace.decide import occurs as occurs
    from pspace.decide import pattern_dimension as pattern_dimension
    from pspace.definitions import Census as Census
    from pspace.definitions import Components as Components
    from pspace.definitions import Count as Count
    from pspace.definitions import Definition as Definition
    from pspace.definitions import Distinct as Distinct
    from pspace.definitions import Group as Group
    from pspace.definitions import Groups as Groups
    from pspace.definitions.hookspecs import hookimpl as hookimpl
    from pspace.formats import load as load
    from pspace.formats import load_domains as load_domains
    from pspace.formats.writers import save as save
    from pspace.geometry.batch import Batch as Batch
    from pspace.geometry.inequalities import Inequality as Inequality
    from pspace.geometry.region import Facet as Facet
    from pspace.geometry.region import Function as Function
    from pspace.geometry.region import Region as Region
    from pspace.geometry.stream import regions as regions
    from pspace.model.domain import Domain as Domain
    from pspace.model.domain import ball as ball
    from pspace.model.domain import box as box
    from pspace.model.domain import polyhedron as polyhedron
    from pspace.model.domain import through as through
    from pspace.model.network import Network as Network
    from pspace.runs import Estimate as Estimate
    from pspace.runs import Progress as Progress
    from pspace.runs import Result as Result
    from pspace.runs import count as count
    from pspace.runs import estimate as estimate
    from pspace.support.errors import BudgetError as BudgetError
    from pspace.support.errors import CheckpointError as CheckpointError
    from pspace.support.errors import DomainError as DomainError
    from pspace.support.errors import InputError as InputError
    from pspace.support.errors import NetworkError as NetworkError
    from pspace.support.errors import PluginError as PluginError
    from pspace.support.errors import PluginLoadError as PluginLoadError
    from pspace.support.errors import PspaceError as PspaceError
    from pspace.support.errors import PspaceWarning as PspaceWarning
    from pspace.support.errors import WriteError as WriteError
    from pspace.version import __version__ as __version__
    from pspace.views.graph import adjacency as adjacency
    from pspace.views.picture import plot as plot
    from pspace.views.point import region_at as region_at
    from pspace.views.summary import inspect as inspect

# Names are imported at first use, so that a small count starts fast.
_EXPORTS = {
    "pspace.geometry.batch": ["Batch"],
    "pspace.decide": ["equivalent", "more_than", "neuron_function", "occurs", "pattern_dimension"],
    "pspace.model.domain": ["Domain", "ball", "box", "polyhedron", "through"],
    "pspace.support.errors": [
        "BudgetError",
        "CheckpointError",
        "DomainError",
        "InputError",
        "NetworkError",
        "PluginError",
        "PluginLoadError",
        "PspaceError",
        "PspaceWarning",
        "WriteError",
    ],
    "pspace.definitions.hookspecs": ["hookimpl"],
    "pspace.model.network": ["Network"],
    "pspace.formats": ["load", "load_domains"],
    "pspace.geometry.inequalities": ["Inequality"],
    "pspace.geometry.region": ["Facet", "Function", "Region"],
    "pspace.runs": ["Estimate", "Progress", "Result", "count", "estimate"],
    "pspace.definitions": ["Census", "Components", "Count", "Definition", "Distinct", "Group", "Groups"],
    "pspace.geometry.stream": ["regions"],
    "pspace.version": ["__version__"],
    "pspace.views.graph": ["adjacency"],
    "pspace.views.picture": ["plot"],
    "pspace.views.point": ["region_at"],
    "pspace.views.summary": ["inspect"],
    "pspace.formats.writers": ["save"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted([*_MODULE_OF, "build"])


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "build":
            return import_module("pspace.build")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'pspace' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_MODULE_OF[name]), name)
        return globals()[name]
