"""`pspace level-set`: a level set or decision boundary, as a mesh."""

from argparse import ArgumentParser, Namespace

from pspace.cli import inputs, output
from pspace.cli.viewing import add_engine_option, add_view_options
from pspace.formats.meshes import mesh_format
from pspace.support.errors import DomainError
from pspace.views.levels.level_set import level_set


def configure(parser: ArgumentParser) -> None:
    add_view_options(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write the mesh to a .ply or .obj file")
    parser.add_argument("--triangles", action="store_true", help="cut the file's polygons into triangles")
    parser.add_argument("--level", metavar="VALUE", help="an exact number, such as 0.5 or 1/3 (default: 0)")
    parser.add_argument("--of", type=int, metavar="K", help="the output that has the level, if there are several")
    parser.add_argument("--decision-boundary", action="store_true", help="take where the highest output changes")
    parser.add_argument("--lowest-wins", action="store_true", help="the decision is the lowest output, as in ACAS Xu")
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="the number of workers (default: one for each core)"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_engine_option(parser)


def run(options: Namespace) -> int:
    if options.output is not None:
        mesh_format(options.output)
    network = inputs.load_network(options.network, options)
    domain, *others = inputs.domains(options, network)
    if others:
        raise DomainError(f"a level set needs one domain, and this is a union of {1 + len(others)}; give one of them")
    mesh = level_set(
        network,
        options.level,
        output=options.of,
        decision_boundary=options.decision_boundary,
        lowest_wins=options.lowest_wins,
        domain=domain,
        jobs=options.jobs,
        engine=options.engine,
    )
    if options.output is not None:
        mesh.save(options.output, triangles=options.triangles)
    faces, size = ("faces", "area") if mesh.coordinates.dimension == 3 else ("segments", "length")
    figures = {faces: len(mesh), "vertices": len(mesh.vertices), "components": mesh.components}
    figures |= {name: getattr(mesh, name) for name in ("euler_characteristic", "closed", size)}
    if options.json:
        output.json_line(figures)
    else:
        shown = figures | {"closed": "yes" if mesh.closed else "no", size: f"about {figures[size]:.9g}"}
        output.table([(name.replace("euler_", "Euler "), value) for name, value in shown.items()])
    return 0
