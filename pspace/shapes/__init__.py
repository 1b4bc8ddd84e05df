"""What a definition is, and the machinery that counts one in bounded memory."""

from pspace.shapes.definition import Census, Components, Count, Definition, Distinct

__all__ = ["Census", "Components", "Count", "Definition", "Distinct"]
