"""The words and signs of a condition's text, in the many ways that people write them."""

import re
from typing import NamedTuple

from pspace.support.errors import DomainError, shown

_SIGNS = {
    spelling: spellings.split()[0]
    for spellings in (
        "<= =< \N{LESS-THAN OR EQUAL TO} \N{LESS-THAN OR SLANTED EQUAL TO} \N{LESS-THAN OVER EQUAL TO}",
        ">= => \N{GREATER-THAN OR EQUAL TO} \N{GREATER-THAN OR SLANTED EQUAL TO} \N{GREATER-THAN OVER EQUAL TO}",
        "== =",
        "and && & \N{LOGICAL AND}",
        "- \N{MINUS SIGN} \N{EN DASH}",
        "* \N{MULTIPLICATION SIGN} \N{MIDDLE DOT} \N{DOT OPERATOR}",
        *"<>+/()",
    )
    for spelling in spellings.split()
}
_ADVICE = (
    (r"or|\|\|?|\N{LOGICAL OR}", "comparisons can be joined only by `and`; ask about each alternative by itself"),
    (r"not|[!~]=?|<>|\N{NOT EQUAL TO}", "a comparison cannot be negated; write it with <, <=, ==, >= or >"),
    (r"\*\*|\^|[²³]|\||abs|max|min", "this is not linear; outputs can only be added, and multiplied by numbers"),
    (r"[,;]", "join comparisons with `and`, and write a decimal with a point"),
    (r"x_?[0-9]*", "a condition is about the outputs y0, y1, ...; the inputs are limited by the domain"),
)
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+\N{MINUS SIGN}]?[0-9]+)?)
    | (?P<winner>arg_?m(?:ax|in))(?:\s*\(\s*y?\s*\)|\b)
    | (?P<output>[yz])(?:_?[0-9]+\b|_?\{[0-9]+\}|\s*\[\s*[0-9]+\s*\]|\b)
    | [a-z_][a-z_0-9]* | [<>=!~]= | =[<>] | <> | && | \|\| | \*\* | \S""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_SHOWN = 60  # characters on each side of a place


class Token(NamedTuple):
    kind: str  # "number", "output", "winner", "end", or a sign in its plain spelling
    text: str  # in lower case
    start: int
    stop: int


def tokens(text: str) -> list[Token]:
    found = []
    for match in _TOKEN.finditer(_on_one_line(text).translate(_SUBSCRIPTS)):
        word = match[0].lower()
        if not (kind := match.lastgroup or _SIGNS.get(word)):
            advice = (advice for pattern, advice in _ADVICE if re.fullmatch(pattern, word))
            unknown = f"{shown(match[0])} is not understood; write comparisons such as y0 >= y1 and 2*y2 < 1/3"
            raise complaint(text, *match.span(), next(advice, unknown))
        found.append(Token(kind, word, *match.span()))
    return [*found, Token("end", "", len(text.rstrip()), len(text.rstrip()) + 1)]


def complaint(text: str, start: int, stop: int, reason: object) -> DomainError:
    """An error that shows the text, and marks a part of it."""
    first, stop = max(0, start - _SHOWN), min(stop, start + _SHOWN)
    line = "".join(each if each.isprintable() else "?" for each in _on_one_line(text)[first : stop + _SHOWN])
    marks = " " * (start - first) + "^" * (stop - start)
    return DomainError(f"the condition, at character {start + 1}: {reason}\n    {line}\n    {marks}")


def _on_one_line(text: str) -> str:
    """With a plain space for each kind of white space, so that no place moves."""
    return re.sub(r"[\s\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]", " ", text)
