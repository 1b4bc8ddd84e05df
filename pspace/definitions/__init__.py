"""What a definition is, and how plugins are found: all that a plugin's author reads."""

from pspace.definitions.definition import Components, Count, Definition, Distinct
from pspace.definitions.extremes import Maximum, Minimum
from pspace.definitions.groups import Census, Group, Groups
from pspace.definitions.histogram import Histogram
from pspace.definitions.measure import Bin
from pspace.definitions.sums import Sum

__all__ = [
    "Bin",
    "Census",
    "Components",
    "Count",
    "Definition",
    "Distinct",
    "Group",
    "Groups",
    "Histogram",
    "Maximum",
    "Minimum",
    "Sum",
]
