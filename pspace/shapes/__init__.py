"""What a definition is, and the machinery that counts one in bounded memory."""

from pspace.shapes.definition import Components, Count, Definition, Distinct
from pspace.shapes.groups import Census, Group, Groups

__all__ = ["Census", "Components", "Count", "Definition", "Distinct", "Group", "Groups"]
