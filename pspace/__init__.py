"""Count and stream the linear regions of ReLU networks, exactly and in bounded memory."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pspace import build as build
    from pspace.batch import Batch as Batch
    from pspace.decide import equivalent as equivalent
    from pspace.decide import more_than as more_than
    from pspace.decide import neuron_function as neuron_function
    from pspace.decide import occurs as occurs
    from pspace.decide import pattern_dimension as pattern_dimension
    from pspace.domain import Domain as Domain
    from pspace.domain import ball as ball
    from pspace.domain import box as box
    from pspace.domain import polyhedron as polyhedron
    from pspace.domain import through as through
    from pspace.errors import BudgetError as BudgetError
    from pspace.errors import CheckpointError as CheckpointError
    from pspace.errors import DomainError as DomainError
    from pspace.errors import InputError as InputError
    from pspace.errors import NetworkError as NetworkError
    from pspace.errors import PluginError as PluginError
    from pspace.errors import PluginLoadError as PluginLoadError
    from pspace.errors import PspaceError as PspaceError
    from pspace.errors import PspaceWarning as PspaceWarning
    from pspace.errors import WriteError as WriteError
    from pspace.hookspecs import hookimpl as hookimpl
    from pspace.inequalities import Inequality as Inequality
    from pspace.network import Network as Network
    from pspace.readers import load as load
    from pspace.readers import load_domains as load_domains
    from pspace.region import Facet as Facet
    from pspace.region import Function as Function
    from pspace.region import Region as Region
    from pspace.runs import Estimate as Estimate
    from pspace.runs import Progress as Progress
    from pspace.runs import Result as Result
    from pspace.runs import count as count
    from pspace.runs import estimate as estimate
    from pspace.shapes import Census as Census
    from pspace.shapes import Components as Components
    from pspace.shapes import Count as Count
    from pspace.shapes import Definition as Definition
    from pspace.shapes import Distinct as Distinct
    from pspace.shapes import Group as Group
    from pspace.shapes import Groups as Groups
    from pspace.stream import regions as regions
    from pspace.version import __version__ as __version__
    from pspace.views.graph import adjacency as adjacency
    from pspace.views.picture import plot as plot
    from pspace.views.point import region_at as region_at
    from pspace.views.summary import inspect as inspect
    from pspace.writers import save as save

# Names are imported at first use, so that a small count starts fast.
_EXPORTS = {
    "pspace.batch": ["Batch"],
    "pspace.decide": ["equivalent", "more_than", "neuron_function", "occurs", "pattern_dimension"],
    "pspace.domain": ["Domain", "ball", "box", "polyhedron", "through"],
    "pspace.errors": [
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
    "pspace.hookspecs": ["hookimpl"],
    "pspace.network": ["Network"],
    "pspace.readers": ["load", "load_domains"],
    "pspace.inequalities": ["Inequality"],
    "pspace.region": ["Facet", "Function", "Region"],
    "pspace.runs": ["Estimate", "Progress", "Result", "count", "estimate"],
    "pspace.shapes": ["Census", "Components", "Count", "Definition", "Distinct", "Group", "Groups"],
    "pspace.stream": ["regions"],
    "pspace.version": ["__version__"],
    "pspace.views.graph": ["adjacency"],
    "pspace.views.picture": ["plot"],
    "pspace.views.point": ["region_at"],
    "pspace.views.summary": ["inspect"],
    "pspace.writers": ["save"],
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
