"""Every page and docstring does what it shows, and all that the pages link to or name exists."""

import doctest
import re
import shutil
from importlib import import_module

import pytest
from pages import BLOCK, follow
from places import ROOT, TESTS

FOLDERS = ("docs", "plugins", "pspace", "stubs", "tests")
FILES = [
    path
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if not re.search(r"/\.|__pycache__", path.relative_to(ROOT).as_posix())
]
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [ROOT / "README.md", *FILES] if path.suffix == ".md")
SOURCES = [path for path in FILES if path.suffix == ".py" and not path.is_relative_to(TESTS)]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts[1:] if parts[0] == "plugins" else parts).removesuffix(".__init__")


@pytest.fixture
def _in_a_clone(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    for folder in ("docs/examples", "plugins/example"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns(".*"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_a_clone")
@pytest.mark.parametrize("page", PAGES)
def test_a_page_does_what_it_shows(page):
    names = {"__name__": "page"}
    try:
        follow(read(page), names)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        pytest.skip("the rest of the page needs PyTorch")
    if page == "docs/walkthroughs.md":
        check_the_training_walkthrough(**names)


def check_the_training_walkthrough(torch, pyplot, figure, model, images, counts, **_):
    """A fine grid on the plane meets most of the regions, and no others."""
    pyplot.close(figure)
    model, (origin, *others) = model.double(), images[:3].double()
    grid = torch.cartesian_prod(*[torch.linspace(-0.5, 1.5, 200, dtype=torch.float64)] * 2)
    inputs = origin + grid @ (torch.stack(others) - origin)
    seen = len(torch.hstack([model[:1](inputs) > 0, model[:3](inputs) > 0]).unique(dim=0))
    assert 0.8 * counts[-1] <= seen <= counts[-1]


@pytest.mark.parametrize("path", [path for path in SOURCES if ">>> " in read(path)], ids=module_name)
def test_a_modules_docstrings_do_what_they_show(path, monkeypatch):
    if path.is_relative_to(template := ROOT / "plugins/example/src"):
        monkeypatch.syspath_prepend(template)
    docstrings = doctest.DocTestFinder().find(import_module(module_name(path).removeprefix("example.src.")))
    assert sum(len(each.examples) for each in docstrings) == read(path).count(">>> ")
    for each in docstrings:
        follow(each.docstring, each.globs)


@pytest.mark.usefixtures("_in_a_clone")
@pytest.mark.parametrize(
    "text",
    [
        "```python\nassert 1 + 1 == 3\n```",
        "```console\n$ pspace build sawtooth 2 -o net.json\nnet.json: 1-1\n```",
        "```console\n$ pspace count docs/examples/paper.json\n```",
        "```console\npspace definitions\n```",
        "```sh\npspace count missing.json\n```",
        "```sh\nsbatch job.sh\n```",
        "```py\npass\n```",
        ">>> 1 + 1\n3\n",
    ],
)
def test_the_runner_fails_a_wrong_example(text):
    with pytest.raises(AssertionError):
        follow(text, {})


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(path)), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", read(page))):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", PAGES)
def test_named_paths_exist(page):
    """A path may leave out its first folders. A name in capitals, or one that the page saves, is the reader's."""
    text = read(page)
    known = [f"/{path.relative_to(ROOT).as_posix()}" for path in [*FILES, *ROOT.iterdir()]]
    known += [f"/{block['file']}" for block in BLOCK.finditer(text) if block["file"]]
    named = re.findall(r"`([a-z_][\w./-]*(?:/|\.(?:pyi?|md|toml|ini)))`", text)
    named += re.findall(rf"(?<![\w/])(?<!\w\.)((?:{'|'.join(FOLDERS)})/[\w./-]*\w)", text)
    assert not [name for name in named if not any(path.endswith(f"/{name.rstrip('/')}") for path in known)]


def test_the_pages_that_the_source_names_exist():
    named = {name for path in SOURCES for name in re.findall(r"docs/[\w-]+\.md", read(path))}
    assert named
    assert named <= set(PAGES)


def test_the_readme_lists_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} <= set(re.findall(r"\((.*?)\)", read("README.md")))


def test_the_architecture_page_lists_every_folder():
    folders = [path.name for path in (ROOT / "pspace").iterdir() if (path / "__init__.py").exists()]
    assert not [name for name in folders if f"| `pspace/{name}/` |" not in read("docs/architecture.md")]


def test_the_tests_that_the_pages_name_exist():
    sources = "".join(map(read, TESTS.rglob("test_*.py")))
    named = set(re.findall(r"`(test_\w+)`", "".join(map(read, PAGES))))
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", sources, re.M))
