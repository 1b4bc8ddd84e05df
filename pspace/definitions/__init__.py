"""What a definition is, and how plugins are found: all that a plugin's author reads."""

from pspace.definitions.definition import Components, Count, Definition, Distinct
from pspace.definitions.groups import Census, Group, Groups

__all__ = ["Census", "Components", "Count", "Definition", "Distinct", "Group", "Groups"]
