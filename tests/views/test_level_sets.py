"""Level sets against brute force in fractions, and against shapes that are known."""

import json
import math
import signal
import threading
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import mesh_oracle
import numpy as np
import pytest
from networks import KINDS, random_layers, random_network, with_skips_and_slopes

import pspace
from pspace.cli.main import main
from pspace.formats.meshes import write_mesh
from pspace.model.domain import restricted
from pspace.model.network import Squash
from pspace.search.kernel import driver
from pspace.support.notes import listening
from pspace.views.levels import stitching, tracing

BOX = pspace.box([(-2, 2)])
net = pspace.Network.from_layers
engines = pytest.mark.parametrize("engine", ["reference", "compiled"])


def absolutes(inputs):
    return np.kron(np.identity(inputs, int), [[1], [-1]]), [0] * 2 * inputs


def octahedron(inputs=3):
    return net([absolutes(inputs), ([[1] * 2 * inputs], [0])])


def cube(sign=1):
    """The largest absolute value of three inputs."""
    second = [[1, 1, -1, -1, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]], [0] * 3
    return net([absolutes(3), second, ([[1, 1, -1], [0, 0, 1]], [0, 0]), ([[sign, sign]], [0])])


def ring():
    """The L1 distance from the square |x| + |y| = 1 in the plane z = 0, measured within and across that plane."""
    second = [[1, 1, 1, 1, 0, 0], [-1, -1, -1, -1, 0, 0], [0, 0, 0, 0, 1, 1]], [-1, 1, 0]
    return net([absolutes(3), second, ([[1, 1, 1]], [0])])


def is_oriented_and_closed(mesh):
    edges = Counter(edge for face in mesh.faces for edge in pairwise([*face.tolist(), face[0]]))
    return all(edges[head, tail] == count == 1 for (tail, head), count in edges.items())


def enclosed_volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.triangles]).sum() / 6


def against_brute_force(network, sides, rows=(), level=None, lowest_wins=False):
    if level is None:
        scores = np.eye(network.outputs, network.outputs + 1, dtype=int) * (-1 if lowest_wins else 1)
    else:
        scores = [[0] * network.outputs + [level], [1] + [0] * network.outputs]
    expected = mesh_oracle.faces(network, scores, sides, rows)
    asked = {"decision_boundary": True, "lowest_wins": lowest_wins} if level is None else {"level": level, "output": 0}
    domain = pspace.polyhedron(
        [[-a for a in row[:-1]] for row in rows], [row[-1] for row in rows], within=pspace.box(sides)
    )
    for engine in ("reference", "compiled"):
        mesh_oracle.check(pspace.level_set(network, **asked, domain=domain, engine=engine, jobs=1), expected)
    return len(expected)


@pytest.fixture
def exact_regions(monkeypatch):
    """The regions that have gone to exact arithmetic."""
    seen, original = [], tracing.exact_sections
    monkeypatch.setattr(tracing, "exact_sections", lambda *given: seen.extend(given[-1]) or original(*given))
    return seen


@pytest.mark.parametrize("inputs", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_levels_agree_with_brute_force(kind, inputs):
    faces = 0
    for seed in range(8):
        network = random_network((inputs, 4, 3, 1), seed, kind)
        level = network([[-1, 0, "1/2"][seed % 3]] * inputs)[0]
        rows = [(1,) * inputs + (1,), (1,) + (0,) * (inputs - 1) + (1,)] * (seed > 5)  # one repeats a side
        faces += against_brute_force(network, [(-1, 1)] * (inputs - 1) + [(-1, 2)], rows, level)
    assert faces


@pytest.mark.parametrize("inputs", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_decision_boundaries_agree_with_brute_force(kind, inputs):
    faces = 0
    for seed in range(6):
        network = random_network((inputs, 3, 3, 2 + seed % 3), seed, kind)
        if seed % 2:  # all classes tie at the origin
            biases = tuple(np.subtract(network.output.biases, network([0] * inputs)))
            network = replace(network, output=replace(network.output, biases=biases))
        faces += against_brute_force(network, [(-2, 2)] * inputs, lowest_wins=seed > 2)
    assert faces


def test_skips_slopes_and_an_output_relu_agree_with_brute_force():
    for seed in range(8):
        against_brute_force(with_skips_and_slopes(seed, 3), [(-2, 2)] * 2, level=[None, 0][seed % 2])
        against_brute_force(
            random_network((3, 4, 2), seed).with_output_relu(), [(-2, 2)] * 3, level=[None, 0][seed % 2]
        )


@engines
@pytest.mark.parametrize(
    ("network", "level", "sides", "faces", "euler", "area", "volume"),
    [
        (octahedron(), 1, (-2, 2), 8, 2, 4 * 3**0.5, 4 / 3),
        (octahedron(), 1, (-1, 1), 8, 2, 4 * 3**0.5, 4 / 3),  # its vertices are on the domain's sides
        (cube(), 1, (-2, 2), 32, 2, 24, 8),
        (cube(), 1, (-1, 2), 32, 2, 24, 8),  # three of its sides are the domain's
        (cube(), 1, (-1, 1), 32, 2, 24, 8),
        (cube(-1), -1, (-1, 1), 32, 2, 24, -8),
        (ring(), "1/2", (-2, 2), 16, 0, 8 * 3**0.5, 2),
    ],
)
def test_known_surfaces(engine, network, level, sides, faces, euler, area, volume):
    mesh = pspace.level_set(network, level, domain=pspace.box([sides]), engine=engine)
    assert (len(mesh.faces), mesh.euler_characteristic, mesh.components, mesh.closed) == (faces, euler, 1, True)
    assert is_oriented_and_closed(mesh)
    assert (mesh.area, enclosed_volume(mesh)) == pytest.approx((area, volume))


@engines
def test_a_surface_in_facets_is_there_once_and_one_that_only_touches_is_not(engine):
    def faces(weights):
        notes = []
        with listening(notes.append):
            mesh = pspace.level_set(net([absolutes(3), ([weights + [0] * 4], [0])]), domain=BOX, engine=engine)
        return len(mesh), mesh.area, len(notes)

    assert faces([1, -1]) == faces([1, 0]) == faces([0, 3]) == (4, 16, 0)
    assert faces([1, 1]) == faces([-1, -1]) == faces([-1, 0]) == (0, 0, 1)
    for network, level in (
        (octahedron(), 0),
        (octahedron(), 6),
        (octahedron(), 7),
        (ring(), 0),
        (net([([[0] * 3], [0])]), 0),
    ):
        mesh = pspace.level_set(network, level, domain=BOX, engine=engine)
        assert (len(mesh), mesh.vertices.shape, mesh.components, mesh.euler_characteristic) == (0, (0, 3), 0, 0)


@engines
def test_vertices_that_no_float_tells_apart_stay_apart(engine):
    def pieces(level):  # an hourglass, |x| + |y| - |z|
        mesh = pspace.level_set(net([absolutes(3), ([[1] * 4 + [-1] * 2], [0])]), level, domain=BOX, engine=engine)
        return mesh.components, len(mesh.vertices)

    assert pieces("-1e-400") == (2, 10)
    assert pieces(0) == (1, 9)


@engines
def test_polylines(engine):
    twice = net([absolutes(2), ([[1] * 4, [-1] * 4], [-1, 1]), ([[1, 1]], [0])])
    mesh = pspace.level_set(twice, "1/2", domain=BOX, engine=engine)
    assert (mesh.components, mesh.euler_characteristic, mesh.closed) == (2, 0, True)
    assert mesh.length == pytest.approx(8 * 2**0.5)
    areas = [np.linalg.det(mesh.vertices[[*pairwise(line)]]).sum() / 2 for line in mesh.polylines]
    assert sorted(areas) == pytest.approx([-0.5, 4.5])

    three = pspace.level_set(
        net([([[1, 0], [0, 1], [0, 0]], [0] * 3)]), decision_boundary=True, domain=BOX, engine=engine
    )
    assert three.classes.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert ([*map(len, three.polylines)], three.euler_characteristic, three.closed) == ([2, 2, 2], 1, False)
    assert three.length == pytest.approx(4 + 8**0.5)


@engines
def test_slices_and_polyhedra_are_measured_among_the_inputs(engine):
    plane = pspace.through([[0] * 4, [3, 0, 0, 0], [1, 1, 0, 0]], [(-2, 2)])
    mesh = pspace.level_set(octahedron(4), 1, domain=plane, engine=engine)
    assert mesh.length == pytest.approx(32**0.5)
    assert abs(mesh.coordinates.to_inputs(mesh.vertices)).sum(axis=1) == pytest.approx(1)
    pinned = pspace.box([(-2, 2), ("1/2", "1/2"), (-2, 2), (-2, 2)])
    assert pspace.level_set(octahedron(4), 1, domain=pinned, engine=engine).area == pytest.approx(3**0.5)
    corner = [[-1, 0, 0], [0, -1, 0], [0, 0, -1], [1, 1, 1]]
    mesh = pspace.level_set(octahedron(), 1, domain=pspace.polyhedron(corner, [0, 0, 0, 1]), engine=engine)
    assert (len(mesh), mesh.area) == (1, pytest.approx(3**0.5 / 2))
    flat = pspace.polyhedron([*corner, [-1, -1, -1]], [0, 0, 0, 1, -1])
    mesh = pspace.level_set(net([([[1, 0, 0]], [0]), ([[1]], [0])]), "1/2", domain=flat, engine=engine)
    assert mesh.length == pytest.approx(0.5**0.5)
    wide = pspace.level_set(octahedron(), 1, domain=pspace.box([(-(10**20), 10**20)]), engine=engine)
    assert wide.area == pytest.approx(4 * 3**0.5)


def bowl(kind="random", width=24):
    """A network whose level set is closed around the origin, with that level. One neuron is always zero."""
    first, (weights, biases), last = random_layers((3, width, width, 1), 1, kind)
    first[0][2] = first[1][2] = 0
    network = net([first, (weights + 0.3 * (weights != 0), biases), (abs(last[0]), last[1])])
    return network, network([0] * 3)[0] + 2


@pytest.mark.parametrize("kind", ["random", "duplicated"])
def test_the_kernel_proves_twin_and_dead_neurons_and_faces_in_facets(kind, exact_regions):
    network, level = bowl(kind, 12)
    clipped = replace(network, output=replace(network.output, biases=(network.output.biases[0] - level,)))
    for each, height in (network, level), (clipped.with_output_relu(), 0):
        mesh = pspace.level_set(each, height, domain=pspace.box([(-99, 99)]), engine="compiled")
        assert is_oriented_and_closed(mesh)
        assert (mesh.euler_characteristic, enclosed_volume(mesh) > 0) == (2, True)
        assert len(exact_regions) < len(mesh) / 10


def test_a_deep_network_turns_to_precise_forms(exact_regions):
    network = random_network((3, *[32] * 13, 1), 1)
    mesh = pspace.level_set(network, network([0] * 3)[0], domain=pspace.box([(-0.3, 0.3)]), engine="compiled")
    assert len(exact_regions) < len(mesh) / 20
    assert [float(network(point)[0] - network([0] * 3)[0]) for point in mesh.vertices[:9]] == pytest.approx([0] * 9)


def test_workers_and_new_memory_change_nothing(monkeypatch):
    network, level = bowl()
    alone = pspace.level_set(network, level, domain=BOX, engine="compiled", jobs=1)
    walks, original = [], driver.Driver.__init__
    monkeypatch.setattr(driver.Driver, "__init__", lambda *given: walks.append(0) or original(*given))
    monkeypatch.setattr(driver, "SLICE_SECONDS", 1e-4)
    monkeypatch.setattr(driver, "FIRST_CAPACITY", 8)
    shared = pspace.level_set(network, level, domain=BOX, engine="compiled", jobs=3)
    assert len(walks) > 2
    assert np.array_equal(alone.regions.packed, shared.regions.packed)
    assert (len(alone.vertices), len(alone.edges)) == (len(shared.vertices), len(shared.edges))
    assert shared.vertices[shared.corners] == pytest.approx(alone.vertices[alone.corners])


def test_ctrl_c_ends_the_workers(monkeypatch):
    # A real signal would be ignored where the tests run as a background job.
    monkeypatch.setattr(tracing._SectionList, "add", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):  # the whole search would take hours
        pspace.level_set(
            random_network((3, 2000, 500, 2), 0), decision_boundary=True, domain=BOX, engine="compiled", jobs=2
        )
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pspace-level")]


def test_equal_hashes_join_nothing(monkeypatch):
    monkeypatch.setattr(stitching, "MIXER", np.uint64(0))
    mesh = pspace.level_set(octahedron(), 1, domain=BOX)
    assert len(mesh.vertices) == 6
    assert is_oriented_and_closed(mesh)


def test_a_last_function_that_was_set_aside_is_translated_or_refused():
    def ending_in(name, network, group=()):
        return replace(network, set_aside=name, squashes=(Squash(name, 1, 0, group),) * network.outputs)

    inner = net([absolutes(3), ([[1] * 6], [-1])])
    for name, asked in ("Tanh", {}), ("Sigmoid", {"level": "1/2"}), ("Sigmoid", {"decision_boundary": True}):
        assert enclosed_volume(pspace.level_set(ending_in(name, inner), **asked, domain=BOX)) == pytest.approx(4 / 3)
    assert len(pspace.level_set(ending_in("Sigmoid", inner), 0, domain=BOX)) == 0
    softmax = ending_in("Softmax", net([([[1, 0], [0, 1], [0, 0]], [0] * 3)]), (0, 1, 2))
    assert len(pspace.level_set(softmax, decision_boundary=True, domain=BOX)) == 3
    for network in ending_in("Tanh", inner), softmax:
        with pytest.raises(pspace.DomainError, match="set aside"):
            pspace.level_set(network, "1/2", output=0, domain=BOX)


@pytest.mark.parametrize(
    ("network", "asked", "message"),
    [
        (octahedron(), {"domain": None}, "bounded domain"),
        (octahedron(4), {}, "this one has 4; pin inputs"),
        (octahedron(1), {}, "this one has 1"),
        (octahedron(), {"domain": pspace.box([(0, "1e400")])}, "within 1e100"),
        (octahedron(), {"domain": restricted(octahedron(), BOX, "y0 < 1")}, "condition"),
        (octahedron(), {"level": "high"}, "the level"),
        (octahedron(), {"level": math.nan}, "the level"),
        (octahedron(), {"output": 1}, "no output 1"),
        (octahedron(), {"jobs": 0}, "jobs"),
        (octahedron(), {"lowest_wins": True}, "decision boundary"),
        (octahedron(), {"level": 0, "decision_boundary": True}, "no level"),
        (random_network((2, 2, 3), 0), {}, "3 outputs"),
    ],
)
def test_refusals(network, asked, message):
    with pytest.raises(pspace.InputError, match=message):
        pspace.level_set(network, **{"domain": BOX} | asked)


@engines
def test_a_mesh_past_the_limit_is_refused(engine, monkeypatch):
    monkeypatch.setattr(tracing, "MOST_BYTES", 1000)
    with pytest.raises(pspace.InputError, match="narrow the domain"):
        pspace.level_set(octahedron(), 1, domain=BOX, engine=engine)


def test_much_exact_work_is_explained(monkeypatch):
    monkeypatch.setattr("pspace.support.fallbacks.SLOW_SECONDS", 0)
    with pytest.warns(pspace.PspaceWarning, match="a slightly different level helps"):
        pspace.level_set(octahedron(), 2, domain=pspace.box([(-2, 2)]), engine="compiled")


def read_back(path):
    """The vertices, and the lists of them. It follows a PLY file's header."""
    if path.suffix == ".obj":
        lines = [line.split() for line in path.read_text().splitlines()]
        lists = [[int(word) - 1 for word in words] for kind, *words in lines if kind in "fl"]
        return [[*map(float, words)] for kind, *words in lines if kind == "v"], lists
    header, body = path.read_text().split("end_header\n")
    assert header.startswith("ply\nformat ascii 1.0\n")
    words = iter(body.split())

    def take(kind):
        return {"double": float, "int": int, "uchar": lambda word: bytes([int(word)])[0]}[kind](next(words))

    elements = []
    for first, *fields in (text.splitlines() for text in header.split("element ")[1:]):
        elements.append([[] for _ in range(int(first.split()[1]))])
        for item in elements[-1]:
            for _, *kinds, _ in map(str.split, fields):
                item += [take(kinds[-1]) for _ in range(take(kinds[1]) if kinds[0] == "list" else 1)]
    assert not list(words)
    return tuple(elements)


@pytest.mark.parametrize("name", ["mesh.ply", "mesh.obj"])
def test_files_hold_every_digit(name, tmp_path):
    path, mesh = tmp_path / name, pspace.level_set(ring(), "1/3", domain=BOX)
    mesh.save(path)
    assert read_back(path) == (mesh.vertices.tolist(), [face.tolist() for face in mesh.faces])
    mesh.save(path, triangles=True)
    assert read_back(path)[1] == mesh.triangles.tolist()
    (curve := pspace.level_set(octahedron(2), "1/3", domain=BOX)).save(path)
    vertices, lines = read_back(path)
    assert vertices == [[x, y, 0] for x, y in curve.vertices.tolist()]
    assert sorted(edge for line in lines for edge in pairwise(line)) == sorted(map(tuple, curve.faces))
    write_mesh(path, np.zeros((300, 3)), [np.arange(300), np.arange(3)], are_polygons=True)
    assert read_back(path)[1] == [[*range(300)], [0, 1, 2]]
    for inputs in 2, 3:
        pspace.level_set(octahedron(inputs), -1, domain=BOX).save(path)
        assert read_back(path) == ([], [])


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pspace.save(ring(), "ring.json")
    words = ["level-set", "ring.json", "--box", "-2:2", "--level", "1/2"]
    assert main([*words, "-o", "ring.ply", "--json"]) == 0
    figures = {"faces": 16, "vertices": 16, "components": 1, "euler_characteristic": 0, "closed": True}
    assert json.loads(capsys.readouterr().out) == figures | {"area": pytest.approx(8 * 3**0.5)}
    assert len(read_back(tmp_path / "ring.ply")[1]) == 16
    for more, message in (
        (["-o", "ring.stl"], ".ply or .obj"),
        (["-o", "no/a.obj"], "folder"),
        (["--of", "1", "-o", "a.obj"], "no output"),
    ):
        assert main([*words, *more]) != 0
        assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ring.json", "ring.ply"]
