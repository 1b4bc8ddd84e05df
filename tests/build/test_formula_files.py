"""The readers of DIMACS formulas and of lists of hyperplanes."""

import gzip
import random

import pytest
from gmpy2 import mpq

import pspace
from pspace.build import Formula, read_dimacs
from pspace.build.hyperplanes import read_hyperplanes

CLEAN = "c a comment\np cnf 3 2\n1 -3 0\n2 3 -1 0\n"
FORMULA = Formula(3, ((1, -3), (2, 3, -1)))
LINES = [(1, 0, mpq(-1, 2)), (mpq(1, 3), 2, 0)]


def written(folder, text, name="formula.cnf"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "c SATLIB\nc\np cnf 3  2 \n 1 -3 0\n2 3 -1 0\n%\n0\n\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.upper().rstrip(),
        "p cnf 3 2\n1 -3 0 2\nc between\n\n3\n-1 0\nc after\n",
        "c caf\xe9 \x0c 1 2 0\np cnf 3 2\n+1 -3 0 c a remark\n2 3 -1 0\n",
    ],
)
def test_dimacs_as_it_is_written(text, tmp_path):
    assert read_dimacs(written(tmp_path, text)) == FORMULA


def test_gzipped_dimacs(tmp_path):
    assert read_dimacs(written(tmp_path, gzip.compress(CLEAN.encode()), "formula.cnf.gz")) == FORMULA


def test_odd_clauses_are_kept(tmp_path):
    assert read_dimacs(written(tmp_path, "p cnf 9 3\n0\n1 -1 0\n2 2 0\n")) == Formula(9, ((), (1, -1), (2, 2)))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "empty"),
        ("c only\n", "no line 'p cnf"),
        ("1 2 0\n", "line 1: expected 'p cnf"),
        ("p wcnf 2 1\n5 1 2 0\n", "line 1: expected 'p cnf"),
        ("p cnf 2 1\n1 3 0\n", "line 2: literal 3 is past"),
        ("p cnf 2 1\n1 2.0 0\n", "line 2: '2.0' is not a literal"),
        ("p cnf 2 1\nx1 2 0\n", "line 2: 'x1' is not a literal"),
        ("p cnf 2 1\n" + "9" * 5000 + " 0\n", "not a literal"),
        ("p cnf 2 1\n1 2", "cut off"),
        ("p cnf 2 2\n1 2 0\n", "promises 2 clauses, but there are 1"),
        ("p cnf 2 1\n1 2 0\n0\n", "promises 1 clauses, but there are 2"),
        ("p cnf 2 1\n1 0\n%\n0\n2 0\n", "line 5: .* after the %"),
    ],
)
def test_malformed_dimacs(text, complaint, tmp_path):
    with pytest.raises(pspace.InputError, match=f"formula.cnf: .*{complaint}"):
        read_dimacs(written(tmp_path, text))


def test_a_cut_off_formula_is_never_taken_for_another(tmp_path):
    for length in range(len(CLEAN.rstrip())):
        with pytest.raises(pspace.InputError):
            read_dimacs(written(tmp_path, CLEAN[:length]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lines.txt", "# two lines\n1 0 -0.5\n\n1/3\t2  0  # steep\n"),
        ("lines.csv", '\ufeff1, 0, -5e-1\r\n"1/3","2","0"\r\n,,,\r\n'),
        ("lines.csv", "1;0;-0.5\n1/3;2;0"),
        ("lines.json", '[[1, 0, -0.5], ["1/3", 2, 0]]'),
    ],
)
def test_hyperplanes_as_they_are_written(name, text, tmp_path):
    assert read_hyperplanes(written(tmp_path, text, name)) == LINES


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("# nothing\n", "no hyperplanes"),
        ("a,b,c\n1,2,3\n", "line 1: 'a'"),
        ("1 2 3\n1 2\n", "line 2: it has 2 numbers"),
        ("1 0,5 2\n", "line 1"),
        ("1;0,5;2\n", "line 1: '0,5'"),
        ("1,,2\n", "line 1"),
        ("1,2,\n3,4,\n", "line 1: ''"),
        ("#DIV/0!,1,2\n3,4,5\n", "line 1: '#DIV/0!'"),
    ],
)
def test_malformed_hyperplanes(text, complaint, tmp_path):
    with pytest.raises(pspace.InputError, match=complaint):
        read_hyperplanes(written(tmp_path, text, "lines.txt"))


@pytest.mark.parametrize(
    ("make", "clean"), [(pspace.build.sat, CLEAN), (pspace.build.arrangement, "1 0 -0.5\n1/3 2 0 # steep\n")]
)
def test_fuzzed_files_give_a_network_or_a_complaint(make, clean, tmp_path):
    generator, outcomes = random.Random(0), set()
    pieces = [
        b"",
        b" ",
        b"\n",
        b"0",
        b"-",
        b"%",
        b"c",
        b"p",
        b",",
        b"/",
        b"e",
        b"9" * 17,
        b"\xff",
        b"\0",
        "\xb2".encode(),
    ]
    for _ in range(500):
        text = bytearray(clean.encode())
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(text))
            text[start : start + generator.randint(0, 2)] = generator.choice(pieces)
        try:
            outcomes.add(type(make(written(tmp_path, bytes(text)))))
        except pspace.InputError:
            outcomes.add(pspace.InputError)
    assert outcomes == {pspace.Network, pspace.InputError}
