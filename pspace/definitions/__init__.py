"""What a definition is, and how plugins are found: all that a plugin's author reads."""

from pspace.definitions.definition import Components as Components
from pspace.definitions.definition import Count as Count
from pspace.definitions.definition import Definition as Definition
from pspace.definitions.definition import Distinct as Distinct
from pspace.definitions.extremes import Maximum as Maximum
from pspace.definitions.extremes import Minimum as Minimum
from pspace.definitions.groups import Census as Census
from pspace.definitions.groups import Group as Group
from pspace.definitions.groups import Groups as Groups
from pspace.definitions.histogram import Histogram as Histogram
from pspace.definitions.measure import Bin as Bin
from pspace.definitions.sums import Sum as Sum
