"""Meshes as PLY and OBJ files."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from pspace.exact.rationals import Array
from pspace.support.files import output_format, whole_file


def mesh_format(path: str | os.PathLike[str]) -> str:
    return output_format(path, "mesh", [*_WRITERS])


def write_mesh(path: str | os.PathLike[str], vertices: Array, lists: Iterable[Array], *, are_polygons: bool) -> None:
    """Points in space, and lists of their numbers: polygons or else polylines. No digit of a coordinate is lost."""
    lines = _WRITERS[mesh_format(path)](vertices, [each.tolist() for each in lists], are_polygons)
    with whole_file(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def _ply(vertices: Array, lists: list[list[int]], are_polygons: bool) -> Iterator[str]:
    """As text, since some readers take binary polygons only if all have one size."""
    yield from ("ply", "format ascii 1.0", f"element vertex {len(vertices)}")
    yield from (f"property double {axis}" for axis in "xyz")
    if are_polygons:
        count = "uchar" if max(map(len, lists), default=0) < 256 else "int"
        yield from (f"element face {len(lists)}", f"property list {count} int vertex_indices")
        rows: Iterable[Iterable[int]] = ((len(each), *each) for each in lists)
    else:
        rows = edges = [edge for line in lists for edge in pairwise(line)]
        yield from (f"element edge {len(edges)}", "property int vertex1", "property int vertex2")
    yield "end_header"
    yield from (" ".join(map(repr, row)) for row in chain(vertices.tolist(), rows))


def _obj(vertices: Array, lists: list[list[int]], are_polygons: bool) -> Iterator[str]:
    yield from (f"v {x!r} {y!r} {z!r}" for x, y, z in vertices.tolist())
    for corners in lists:
        yield " ".join(["f" if are_polygons else "l", *(str(corner + 1) for corner in corners)])


_WRITERS = {"ply": _ply, "obj": _obj}
