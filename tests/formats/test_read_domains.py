"""VNN-LIB, JSON domains, points, and the options that name a domain."""

import gzip
import itertools
import json
import operator
import random
import re
from fractions import Fraction

import numpy as np
import pytest

import pspace
from pspace.cli.inputs import read_points
from pspace.cli.main import main

HEAD = "(declare-const X_0 Real)\n(declare-const X_1 Real)\n(declare-const Y_0 Real)\n"
VERSION_1 = (
    HEAD
    + """; a comment (with a bracket
(assert (<= X_0 0.1))
(assert (>= X_0 -1e-1))
(assert (<= (- 2) X_1))
(assert (or (and (<= Y_0 3)) (not (>= Y_0 4))))
"""
)
VERSION_2 = """(vnnlib-version <2.0>)
(declare-network f
    (declare-input A float32 [1, 2,2] "first (input)")
    (declare-input B real [])
    (declare-hidden H float32 [3] "hidden")
    (declare-output Y float32 [1]))
(assert (and (>= A[0, 1, 0] -1.5) (< A [0,1,0] 2.0) (== B 7.0)))
(assert (and (!= Y[0] 0.0) (<= H[2] A[0,0,0])))
"""
TENTH = Fraction(1, 10)


@pytest.fixture
def load(tmp_path):
    def written_and_loaded(text, name="p.vnnlib"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return pspace.load_domains(tmp_path / name)

    return written_and_loaded


def holds(domain, point):
    within = all(
        (lo is None or lo <= x) and (hi is None or x <= hi) for x, (lo, hi) in zip(point, domain.sides, strict=True)
    )
    return within and all(np.dot(row, [*point, 1]) >= 0 for row in domain.rows)


def test_version_1_as_people_save_it(load):
    crowded = re.sub(";.*|\n", "", VERSION_1).replace(" (", "(")
    spaced = VERSION_1.replace("(", "( ").replace(" ", "\t ")
    for text in (VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n"), VERSION_1.replace("\n", "\r"), crowded, spaced):
        assert [domain.sides for domain in load(text)] == [((-TENTH, TENTH), (-2, None))]
    assert load(gzip.compress(VERSION_1.encode()), "p.vnnlib.gz") == load(VERSION_1)


def test_version_2(load):
    (domain,) = load(VERSION_2)
    assert domain.sides == ((None, None), (None, None), (-1.5, 2), (None, None), (7, 7))
    assert not domain.rows


def test_inputs_go_by_number_and_not_by_declaration(load):
    declarations = "".join(f"(declare-const X_{k} Real)" for k in reversed(range(12)))
    assert load(declarations + "(assert (= X_10 1))")[0].sides.index((1, 1)) == 10


def test_a_union_has_each_non_empty_box_once(load):
    text = """
    (assert (or (and (<= X_0 0) (<= Y_0 1)) (and (<= X_0 0) (>= Y_0 2)) (>= X_0 5) (and (>= X_0 1) (<= X_0 2))))
    (assert (or (<= X_0 3) (and (>= X_1 0) (<= (+ X_0 X_1) 0) (>= X_0 4))))"""
    assert [domain.sides[0] for domain in load(HEAD + text)] == [(None, 0), (1, 2)]


def test_one_declared_input_does_not_serve_several(load):
    (domain,) = load("(declare-const X_0 Real) (assert (<= 0 X_0 1))")
    with pytest.raises(pspace.DomainError, match="declares 1 inputs, but the network has 2"):
        list(pspace.regions(pspace.load([np.ones((1, 2))]), domain=domain))


@pytest.mark.parametrize("seed", range(40))
def test_random_properties_hold_where_their_domains_do(seed, load):
    chance = random.Random(seed)

    def term(depth):
        k, number = chance.randrange(2), chance.randint(1, 3)
        if not depth:
            return chance.choice([(f"X_{k}", lambda x: x[k]), (f"-{number}.5", lambda x: -number - Fraction(1, 2))])
        (a, f), (b, g) = term(depth - 1), term(chance.randrange(depth))
        return chance.choice(
            [
                (f"(+ {a} {b} 1)", lambda x: f(x) + g(x) + 1),
                (f"(- {a} {b} 1)", lambda x: f(x) - g(x) - 1),
                (f"(- {a})", lambda x: -f(x)),
                (f"(* {number} {a})", lambda x: number * f(x)),
                (f"(/ {a} {number})", lambda x: f(x) / number),
            ]
        )

    def condition(depth):
        if not depth:
            (a, f), (b, g) = term(chance.randrange(3)), term(chance.randrange(2))
            sign, compare = chance.choice([("<=", operator.le), (">=", operator.ge)] * 4 + [("=", operator.eq)])
            return f"({sign} {a} {b})", lambda x: compare(f(x), g(x))
        (a, f), (b, g) = condition(depth - 1), condition(chance.randrange(depth))
        word, join = chance.choice([("and", all), ("or", any)])
        return f"({word} {a} {b})", lambda x: join([f(x), g(x)])

    text, truth = condition(3)
    domains = load(f"{HEAD}(assert (or {text} (= X_0 99)))")
    for point in itertools.product([Fraction(k, 2) for k in range(-7, 8)], repeat=2):
        assert any(holds(domain, point) for domain in domains) == truth(point)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEAD, "asserts nothing"),
        ("(declare-const Y_0 Real)(assert (<= Y_0 1))", "declares no inputs"),
        (VERSION_1[:-4], "line 8: this bracket is never closed"),
        (VERSION_1 + ")", "line 9: '\\)' stands outside"),
        (HEAD + "(assert (<= X_2 1))", "line 4: 'X_2' is not declared"),
        (HEAD + "(assert (<= X_0 0,5))", "line 4: '0,5' is not a finite number"),
        (HEAD + "(assert (<= X_0 1e999999999))", "exponent.*limit"),
        (HEAD + "(assert (<= X_0 (*" + " 1e9999" * 9999 + ")))", "past the limit"),
        (HEAD + "(assert (<= (* X_0 X_1) 1))", "not linear"),
        (HEAD + "(assert (<= (/ 1 X_0) 1))", "not linear"),
        (HEAD + "(assert (!= X_0 1))", "no closed polyhedron"),
        (HEAD + "(assert (<= 2 X_1 1))", "input 1 must be at least 2 and at most 1"),
        (HEAD + "(assert " + "(and " * 200 + ")" * 201, "nested past the limit"),
        (HEAD + "(assert (or (<= X_0 1) (>= X_0 2)))" * 99, "more parts than the limit"),
        (HEAD.replace("X_1", "X_2") + "(assert (<= X_0 1))", "without a gap"),
        (HEAD.replace("X_1", "speed") + "(assert (<= X_0 1))", "line 2: declare inputs as"),
        (VERSION_2.replace("A[0, 1, 0]", "A[0, 2, 0]"), r"line 7: .* no entry of a tensor of shape \[1, 2, 2\]"),
        (VERSION_2.replace("[1, 2,2]", "[999999,999999,9]"), "past the limit"),
        (VERSION_2.replace("2.0>", "3.0>"), "line 1: 'vnnlib-version'"),
        (VERSION_2 + "(declare-network g (equal-to f))", "several networks"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_properties_get_the_file_the_place_and_the_cause(text, message, load):
    with pytest.raises(pspace.DomainError, match=f"p.vnnlib: .*{message}"):
        load(text)


POLYHEDRON = '{"box": [[0, null], ["-1/3", Infinity]], "A": [[1, 0.1]], "b": [2]}'


def test_json_domains(load):
    within = pspace.box([(0, None), ("-1/3", None)])
    assert load(POLYHEDRON, "d.json") == [pspace.polyhedron([[1, TENTH]], [2], within=within)]
    assert load('[{"box": [[0, 1]]}, {"box": [[2, 3]]}]', "d.json") == [pspace.box([(0, 1)]), pspace.box([(2, 3)])]
    for text, message in ("{}", 'give a "box"'), ('{"A": [[1]]}', '"b"'), ('[{"Box": []}]', "domain 0: the key 'Box'"):
        with pytest.raises(pspace.DomainError, match=message):
            load(text, "d.json")


@pytest.mark.parametrize(("name", "text"), [("1.vnnlib", VERSION_1), ("2.vnnlib", VERSION_2), ("d.json", POLYHEDRON)])
def test_fuzzed_domains_load_or_are_refused(name, text, load):
    chance, refused = random.Random(0), 0
    pieces = [
        "",
        "(",
        ")",
        "()",
        "(or)",
        "(* 0 X_0)",
        "[",
        "[]",
        "[,]",
        '"',
        "X_9",
        "X_0_0",
        "1/0",
        "-",
        "\0",
        "\u0663",
    ]
    for _ in range(600):
        tokens = re.findall(r'"[^"]*"|\([^()]*\)' * chance.randrange(2) + r"|[\w.<>=-]+|\W", text)
        tokens = [token for token in tokens if token]
        for _ in range(chance.randint(1, 2)):
            tokens[chance.randrange(len(tokens))] = chance.choice([*pieces, *chance.choices(tokens, k=8)])
        try:
            assert load("".join(tokens), name)
        except pspace.DomainError:
            refused += 1
    assert 100 < refused < 600


def test_points(tmp_path):
    for text in ("0.1,-2;1/2,4", " (0.1, -2); (1/2, 4); ", "0.1 -2;.5 4", '[[0.1, -2], ["1/2", 4]]'):
        assert read_points(text, 2) == [(TENTH, -2), (0.5, 4)]
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 2, 2)
    np.save(tmp_path / "images.npy", images)
    (tmp_path / "images.json").write_text(json.dumps(images.tolist()))
    for name in ("images.npy", "images.json"):
        assert read_points(str(tmp_path / name), 12) == [tuple(range(12)), tuple(range(12, 24))]
        assert read_points(str(tmp_path / name), 24) == [tuple(range(24))]
        with pytest.raises(
            pspace.DomainError, match=r"needs 4 numbers, one for each input, but this has the shape \(2, 3, 2, 2\)"
        ):
            read_points(str(tmp_path / name), 4)


@pytest.fixture
def count(tmp_path, monkeypatch, capsys):
    """Run `pspace count` on a network whose regions are the four quadrants."""
    monkeypatch.chdir(tmp_path)
    np.savez("n.npz", W0=np.identity(2), b0=np.zeros(2), W1=np.ones((1, 2)), b1=np.zeros(1))
    np.save("points.npy", [[1.0, 1.0], [-1.0, 2.0]])
    (tmp_path / "union.vnnlib").write_text(HEAD + "(assert (or (>= X_0 0) (<= (+ X_0 X_1) -1)))")
    (tmp_path / "d.json").write_text(POLYHEDRON)

    def run(words):
        status, printed = main(["count", "n.npz", "--json", *words.split()]), capsys.readouterr()
        return status, [json.loads(line)["counts"]["proper"] for line in printed.out.splitlines()], printed.err

    return run


@pytest.mark.parametrize(
    ("words", "counts"),
    [
        ("", [4]),
        ("--box -1:1", [4]),
        ("--box -inf:0,-1:1", [2]),
        ("--box 0:0,1/3:inf", [1]),
        ("--domain union.vnnlib", [2, 3]),
        ("--domain d.json", [2]),
        ("--ball -1,2 --radius 1.5", [2]),
        ("--ball points.npy --radius 3/2", [4, 2]),
        ("--ball 1,1 --radius 2 --box 0:9", [1]),
        ("--through points.npy", [2]),
        ("--through points.npy --box -inf:inf", [3]),
        ("--through points.npy --through 1,-3", [4]),
        ("--through -1,-1;1,1", [2]),
        ("--through 1,1 -1,-1", [2]),
    ],
)
def test_domain_options(words, counts, count):
    assert count(words)[:2] == (0, counts)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--box 0:1,0:1,0:1", "--box: the box has 3 sides, but needs 2"),
        ("--box 1:0", "--box: side 0 of the box is empty"),
        ("--box 0,5:1,5", "--box: '0' is not LO:HI"),
        ("--box nan:1", "--box: .*'nan' is not a finite number"),
        ("--box 0:1 --domain d.json", "not both"),
        ("--domain absent.vnnlib", "absent.vnnlib: No such file"),
        ("--ball 0,0", "--ball and --radius go together"),
        ("--ball 0,0 --radius -1", "radius -1 is negative"),
        ("--ball 0,0,0 --radius 1", "needs 2 numbers"),
        ("--through 0,0;1", "one length"),
        ("--through points.csv", ".npy or .json"),
        ("--through 0,0;1,1;2,2", "lies on the slice"),
    ],
)
def test_bad_domain_options(words, message, count):
    status, counts, complaint = count(words)
    assert (status, counts) == (2, [])
    assert re.search(message, complaint)
    assert "Traceback" not in complaint


@pytest.mark.parametrize("within", [pspace.through([(5, 5), (6, 5), (5, 7)]), [(0, 1)]])
def test_only_a_domain_in_the_inputs_can_be_cut(within):
    with pytest.raises(pspace.DomainError, match="`within` must be"):
        pspace.ball([0, 0], 1, within=within)
    with pytest.raises(pspace.DomainError, match="`within` must be"):
        pspace.polyhedron([[1, 1]], [1], within=within)


def test_text_is_not_read_as_one_coordinate_for_each_digit():
    network = pspace.build.example("max-min")
    for call in (network, lambda point: pspace.ball(point, 1), lambda point: pspace.region_at(network, point)):
        with pytest.raises(pspace.InputError, match="'12' is not a list of numbers"):
            call("12")


def test_a_ball_outside_its_box_says_so():
    with pytest.raises(pspace.DomainError, match="outside the box in input 1"):
        pspace.ball([0, 5], 1, within=pspace.box([(0, 1)]))


def test_an_empty_polyhedron_names_its_file(tmp_path):
    (tmp_path / "none.json").write_text('[{"box": [[0, 1]]}, {"A": [[1, 1], [-1, -1]], "b": [0, -1]}]')
    with pytest.raises(pspace.DomainError, match=r"none\.json: domain 1: the domain is empty"):
        pspace.load_domains(tmp_path / "none.json")


def test_a_typed_point_of_the_wrong_length():
    with pytest.raises(pspace.DomainError, match=r"needs 2 numbers, one for each input, but this has 3$"):
        read_points("1,2,3", 2)


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--box -1:1/3,0:inf",
        "--ball 0,0 --radius 0.1",
        "--through 1,-2;-1,1",
        "--through 1,2",
        "--through 0,0;1,2;3,1 --box -1:1,-inf:inf",
        "--domain cut.json",
    ],
)
def test_a_printed_domain_is_a_domain_file(words, tmp_path, monkeypatch, capsys):
    def counted(*words):
        assert main(["count", "n.npz", "--json", "--engine", "reference", *words]) == 0
        found = json.loads(capsys.readouterr().out)
        return found["domain"], found["counts"]

    monkeypatch.chdir(tmp_path)
    np.savez("n.npz", W0=np.identity(2), b0=np.zeros(2), W1=np.ones((1, 2)), b1=np.zeros(1))
    (tmp_path / "cut.json").write_text('{"origin": [1, -2], "directions": [[-2, 3]], "A": [[1]], "b": [0.6]}')
    domain, counts = counted(*words.split())
    (tmp_path / "printed.json").write_text(json.dumps(domain))
    assert counted("--domain", "printed.json") == (domain, counts)
    assert "cut" not in words or counts == {"proper": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"origin": [0, 0]}', "needs both"),
        ('{"origin": [0, 0], "directions": [[1]]}', "a direction has 1"),
        ('{"origin": [0, 0], "directions": [[1, 2], [2, 4]]}', "leave it out"),
    ],
)
def test_bad_slices(text, message, load):
    with pytest.raises(pspace.DomainError, match=message):
        load(text, "d.json")
