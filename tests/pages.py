"""The one runner of the examples in pages and docstrings. docs/architecture.md says how to write for it."""

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from pspace.cli.main import main

BLOCK = re.compile(r"(?:as `(?P<file>[\w.]+)`[^\n]*\n\n)?^```(?P<language>\w*)\n(?P<code>.*?)^```", re.S | re.M)
NOT_RUN = re.compile(r"^# Not run in tests: \w", re.M)
DATA = ("json", "text", "toml")
SITE = "site"  # where `pip install` puts a package, within the current folder
ANSWERS = (0, 1, 3)  # the exit statuses for yes, no and open


def follow(text, names):
    """Do in the current folder what a text shows, as its reader would, and fail where the output differs."""
    for block in BLOCK.finditer(text):
        file, language, code = block.groups()
        if NOT_RUN.search(code):
            continue
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "console":
            before, *steps = re.split(r"^\$ ", code, flags=re.M)
            assert not before, f"a console block must start with a command: {before}"
            for step in steps:
                command, _, shown = step.partition("\n")
                _run(command, shown)
        elif language == "sh":
            for command in code.splitlines():
                _run(command, None)
        else:
            assert language in DATA, f"a block in the language {language!r} cannot be run"
    report = []
    examples = doctest.DocTestParser().get_doctest(BLOCK.sub("", text), names, "the examples", None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(examples, out=report.append, clear_globs=False).failed, report


def python(*words, **settings):
    """The output of a module that is run as a program, and must succeed."""
    path = os.pathsep.join(filter(None, [str(Path(SITE).resolve()), os.environ.get("PYTHONPATH")]))
    settings = {"env": os.environ | {"PYTHONPATH": path}} | settings
    done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(*words):
    python("pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir", "--target", SITE, *words)


def _run(command, shown):
    command, _, target = command.partition(" > ")
    printed = ""
    match shlex.split(command, comments=True):
        case ["cat", file]:  # it shows a file that the reader is to write
            Path(file).write_text(printed := shown)
        case ["head", "-n", lines, file]:
            printed = "".join(Path(file).read_text().splitlines(keepends=True)[: int(lines)])
        case ["pip", "install", *words]:
            install(*words)
        case ["pytest", *words]:
            printed = python("pytest", *words)
        case ["python", script, *words]:
            printed = python(script.removesuffix(".py").replace("/", "."), *words)
        case ["pspace", *words] if Path(SITE).exists():  # keep what was installed out of this process
            printed = python("pspace", *words)
        case ["pspace", *words]:
            with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as out:
                assert main(words) in (ANSWERS if shown else [0]), command
            printed = out.buffer.getvalue().decode()
            if "-o" in words:
                assert Path(words[words.index("-o") + 1]).stat().st_size
        case _:
            raise AssertionError(f"{command} cannot be run; mark its block with '# Not run in tests: REASON'")
    if target:
        Path(target).write_text(printed)
    elif shown is not None:
        assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), printed, re.S), f"{command}\n{printed}"
