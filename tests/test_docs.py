"""Run the pages' Python, and their commands against the output that they show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from pspace.cli.main import main

DOCS = Path(__file__).parent.parent / "docs"


def follow(text, capsys):
    """In a console block, `cat` shows a file that the reader is to write."""
    names, blocks = {}, re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            continue
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            command, _, target = command.partition(" > ")
            program, *words = shlex.split(command)
            if program == "cat":
                Path(words[0]).write_text(shown)
            elif program == "head":
                assert Path(words[-1]).read_text().startswith(shown)
            else:
                capsys.readouterr()
                assert (program, main(words)) == ("pspace", 0)
                printed = capsys.readouterr().out
                if target:
                    Path(target).write_text(printed)
                else:
                    assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), printed, re.DOTALL), printed
    return names


@pytest.fixture(autouse=True)
def _in_a_clone(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    shutil.copytree(DOCS / "examples", tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)


def walkthrough(number):
    return (DOCS / "walkthroughs.md").read_text().split("\n## ")[number]


def test_the_reference_page(capsys):
    pytest.importorskip("networkx")
    follow((DOCS / "regions.md").read_text(), capsys)
    assert {path.name for path in Path().glob("*.png")} == {"regions.png", "definitions.png"}


def test_the_verification_walkthrough(capsys):
    pytest.importorskip("scipy")
    follow(walkthrough(1), capsys)
    assert Path("cut.pdf").read_bytes().startswith(b"%PDF")


def test_the_training_walkthrough(capsys):
    torch = pytest.importorskip("torch")
    pytest.importorskip("sklearn")
    names = follow(walkthrough(2), capsys)
    names["pyplot"].close(names["figure"])
    # A fine grid on the plane meets most of the regions, and no others.
    model, (origin, *others) = names["model"].double(), names["images"][:3].double()
    grid = torch.cartesian_prod(*[torch.linspace(-0.5, 1.5, 200, dtype=torch.float64)] * 2)
    inputs = origin + grid @ (torch.stack(others) - origin)
    seen = len(torch.hstack([model[:1](inputs) > 0, model[:3](inputs) > 0]).unique(dim=0))
    assert 0.8 * names["counts"][-1] <= seen <= names["counts"][-1]
