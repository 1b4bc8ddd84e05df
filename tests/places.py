"""Where the files are that several tests use."""

from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent
