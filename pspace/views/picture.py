"""Pictures of the regions of a line or plane, coloured by any definition."""

import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pspace.definitions import Definition
from pspace.definitions.definition import check_problem
from pspace.definitions.registry import Registry, Request
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem, in_turn
from pspace.support.errors import InputError
from pspace.support.files import whole_file
from pspace.views.picture_files import picture_format

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = 3
DPI = 180
MAX_DPI = 2400


def plot(
    network: Network,
    definitions: Request | Iterable[Request] = "proper",
    *,
    domain: Domain | Sequence[Domain] | None = None,
    where: str | None = None,
    path: str | os.PathLike[str] | None = None,
    dpi: int = DPI,
    decision_boundary: bool = False,
    lowest_wins: bool = False,
    ax: "Axes | None" = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
    engine: str = "auto",
) -> "Figure":
    """Draw a bounded domain of one or two dimensions, with a panel for each definition and each domain.

    Returns a matplotlib figure, and saves it if there is a `path`. A single panel can go into your own `ax`.
    The decision boundary is where the highest output changes, or with `lowest_wins` the lowest. Inputs that do not meet
    the condition `where` are left blank.
    """
    kind = picture_format(path)
    if not 20 <= dpi <= MAX_DPI:
        raise InputError(f"the dpi is {dpi}; choose from 20 to {MAX_DPI}")
    parts = domain if isinstance(domain, Sequence) else [domain]
    problems = [Problem(network, restricted(network, part, where), engine) for part in parts]
    if not problems:
        raise InputError("the list of domains is empty; give one such as pspace.box([(-1, 1)])")
    chosen = Registry(plugins).choose(definitions, problem=problems[0])
    if ax is not None and len(chosen) * len(problems) != 1:
        raise InputError("one ax holds one definition on one domain; call plot once for each")
    sign = network.ranking() * (-1 if lowest_wins else 1) if decision_boundary else 0
    figure = _drawn(problems, chosen, sign, ax)
    if path is not None:
        with whole_file(path) as file:
            figure.savefig(file, format=kind, dpi=dpi)
    return figure


def _drawn(problems: list[Problem], definitions: Mapping[str, Definition], sign: int, ax: "Axes | None") -> "Figure":
    from pspace.views.colouring import colourings
    from pspace.views.drawing import Panel, Picture
    from pspace.views.tiling import Tiling

    lower_dimensional = any(definition.lower_dimensional for definition in definitions.values())
    panels = len(problems) * len(definitions)
    columns = 2 if panels == 4 else min(panels, COLUMNS)
    rows = -(-panels // columns)
    side = 6.0 if panels == 1 else 3.2
    height = side * (1 if problems[0].dimension == 2 else 0.62) + 0.5 * bool(problems[0].required)
    figure: Any = ax.figure.figure if ax else Picture((side * columns, height * rows + 0.55), layout="compressed")
    legend: dict[str, Any] = {}
    for index, problem in enumerate(in_turn(problems)):
        check_problem(definitions, problem)
        tiling = Tiling(problem, lower_dimensional=lower_dimensional)
        boundary = tiling.decision_boundary(sign) if sign else None
        proper = tiling.regions.dimensions == problem.dimension
        for title, shades, cuts in colourings(definitions, tiling.regions):
            panel = Panel(ax or figure.add_subplot(rows, columns, len(figure.axes) + 1), tiling)
            title = f"part {index}, " * (len(problems) > 1) + title
            if condition := problem.domain.condition:
                title += "\n" + textwrap.fill(f"where {condition}", int(10 * side), max_lines=2, placeholder=" ...")
            panel.axes.set_title(title, fontsize=11, parse_math=False)
            panel.fill(shades[proper])
            panel.boundaries(shades[proper])
            panel.cuts(cuts)
            panel.rim()
            if (counted := shades[~proper] >= 0).any():
                panel.thin_regions(np.flatnonzero(counted))
            if boundary is not None:
                panel.decision_boundary(boundary)
            if problem.dimension == 1:
                panel.curves()
            if len(problems) == 1 and not ax:
                panel.axes.label_outer()
            legend |= panel.legend
    if legend and not ax:
        style: dict[str, Any] = {"frameon": False, "fontsize": 9, "handlelength": 1.5, "columnspacing": 1.4}
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=1 + 3 * columns, **style)
    return figure  # type: ignore[no-any-return]
