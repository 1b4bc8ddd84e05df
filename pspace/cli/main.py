"""Choose a subcommand, run it, and turn what goes wrong into a message and an exit status."""

import argparse
import gc
import os
import re
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pspace.cli import output
from pspace.support.errors import PspaceError, WriteError
from pspace.support.notes import listening
from pspace.version import __version__

COMMANDS = {
    "count": "count a network's linear regions, exactly",
    "measure": "find volumes, extremes and Lipschitz constants, with proved bounds",
    "definitions": "list what can be counted or measured",
    "estimate": "estimate the number of regions, and the time to count them",
    "status": "show how far a checkpointed count has come",
    "inspect": "show what was read from a network file",
    "regions": "stream the regions as JSON lines",
    "region": "describe the region that holds a point",
    "graph": "export which regions share a facet",
    "plot": "draw the regions of a line or plane",
    "level-set": "write a level set or decision boundary as a mesh",
    "equivalent": "decide whether two networks compute one function",
    "more-than": "decide whether a network has more than K regions",
    "verify": "decide whether a VNN-LIB property holds",
    "build": "write a network whose count is known",
}
FAULT = 70
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    """Here ``-1:1``, ``-1,2``, ``-inf:0`` and ``-y0>1`` are values, and an option is never abbreviated."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **settings})
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|[yz(].*[<>=])", re.IGNORECASE)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    status = _guarded(list(sys.argv[1:] if argv is None else argv))
    if argv is None:  # the process is ours, and all is saved and printed
        if any(thread.name.startswith("pspace") for thread in threading.enumerate()):
            os._exit(status)  # or Python would wait for a slow step
        gc.freeze()  # collecting numba's objects would only delay the exit
    return status


def _guarded(words: list[str]) -> int:
    status = 0
    try:
        with listening(output.note):
            status = _run(words)
        sys.stdout.flush()
    except BrokenPipeError:
        output.abandon_stdout()
    except KeyboardInterrupt:
        return INTERRUPTED
    except PspaceError as error:
        _complain(str(error), error.__cause__ if error.exit_status == FAULT else None)
        return error.exit_status
    except OSError as error:
        # Readers turn their own failures into InputError, so this is a write.
        output.abandon_stdout()
        _complain(f"cannot write {error.filename or 'the output'}: {error.strerror or error}")
        return WriteError.exit_status
    except Exception as error:
        _complain("this is a fault in pspace; please report it, with the command and the text above", error)
        return FAULT
    return status


def _run(words: list[str]) -> int:
    parser = Parser(prog="pspace", description="Count and stream the linear regions of ReLU networks, exactly.")
    parser.add_argument("--version", action="version", version=f"pspace {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    try:
        if not words or words[0] not in COMMANDS:
            parser.parse_args(words[:1])  # prints the help, the version or an error, and exits
        name = words[0]
        command = import_module(f"pspace.cli.commands.{name.replace('-', '_')}")
        parser = Parser(prog=f"pspace {name}", description=f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.")
        parser.set_defaults(command_line=["pspace", *words])
        command.configure(parser)
        # Intermixed parsing lets options stand between several networks, but cannot serve subcommands.
        parse = parser.parse_args if parser._subparsers else parser.parse_intermixed_args
        options = parse(words[1:])
    except SystemExit as ending:
        return int(ending.code or 0)
    return int(command.run(options))


def _complain(message: str, fault: BaseException | None = None) -> None:
    if fault:
        import traceback

        output.aside("".join(traceback.format_exception(fault)))
    output.note(f"error: {message}")
