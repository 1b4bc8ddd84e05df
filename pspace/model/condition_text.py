"""Reads a condition such as ``y0 >= y1 and 2*y2 < 1/3``. No part of the text is ever run."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from gmpy2 import mpq

from pspace.exact.rationals import MAX_DIGITS, rational
from pspace.model.condition import Comparison, Condition
from pspace.model.condition_tokens import Token, complaint, tokens
from pspace.model.network import Network
from pspace.model.squashes import translated
from pspace.support.errors import DomainError, InputError

MAX_CHARACTERS = 100_000
MAX_COMPARISONS = 2_000
MAX_NESTING = 50
_MAX_BITS = 7 * MAX_DIGITS  # a little more than the longest number that can be written

_RELATIONS = {">": (1,), ">=": (1,), "<": (-1,), "<=": (-1,), "==": (1, -1)}  # the signs of left - right
_CONSTANT = ("", 0)
_Sum = dict[tuple[str, int], mpq]  # the weight of each output, by its letter and number, and the `_CONSTANT`


class _Part(NamedTuple):
    """What a stretch of the text means: a sum, comparisons, or the word argmax or argmin."""

    value: _Sum | Condition | str
    start: int
    stop: int


def parsed(text: str, network: Network) -> Condition:
    """The condition on the network's outputs that a text states about the model's."""
    if len(text) > MAX_CHARACTERS:
        raise DomainError(f"the condition is longer than the limit of {MAX_CHARACTERS:,} characters")
    if not text.strip():
        raise DomainError("the condition is empty; write one such as y0 >= 0, or leave it out")
    return _Parser(text, network, tokens(text)[::-1]).condition()


@dataclass
class _Parser:
    """By recursive descent, with a method for each level of precedence."""

    text: str
    network: Network
    unread: list[Token]  # the next one is last
    nesting: int = 0
    comparisons: int = 0

    def condition(self) -> Condition:
        part = self._conjunction()
        self._expect(
            "end", "`and` or an operator is missing here" if self.unread[-1].kind != ")" else "no ( opens this"
        )
        return tuple(dict.fromkeys(self._as_condition(part)))

    def _conjunction(self) -> _Part:
        parts = [self._chain()]
        while self._take("and"):
            parts.append(self._chain())
        if len(parts) == 1:
            return parts[0]
        return _Part(tuple(each for part in parts for each in self._as_condition(part)), parts[0].start, parts[-1].stop)

    def _chain(self) -> _Part:
        first = left = self._sum()
        found: Condition = ()
        while relation := self._take(*_RELATIONS):
            right = self._sum()
            found += self._compared(left, relation, right)
            left = right
        return first if left is first else _Part(found, first.start, left.stop)

    def _sum(self) -> _Part:
        part = self._product()
        while sign := self._take("+", "-"):
            other = self._product()
            part = self._added(self._as_sum(part), other, mpq(1 if sign.kind == "+" else -1), part.start, other.stop)
        return part

    def _product(self) -> _Part:
        part = self._signed()
        while (sign := self._take("*", "/")) or self._is_number_before_factor(part):
            other = self._signed()
            start, stop, divides = part.start, other.stop, sign and sign.kind == "/"
            factor, scaled = (other, part) if divides or self._number(part) is None else (part, other)
            if (number := self._number(factor)) is None:
                raise complaint(self.text, start, stop, "this is not linear; multiply and divide only by numbers")
            if divides and not number:
                raise complaint(self.text, start, stop, "this divides by zero")
            part = self._added({}, scaled, 1 / number if divides else number, start, stop)
        return part

    def _is_number_before_factor(self, part: _Part) -> bool:
        """As in 2y0 and 2(y0 + y1). With a space between them, an `and` may have been left out."""
        following, is_number = self.unread[-1], isinstance(part.value, dict) and [*part.value] == [_CONSTANT]
        return is_number and following.kind in ("output", "(") and following.start == part.stop

    def _signed(self) -> _Part:
        start, signs = self.unread[-1].start, []
        while sign := self._take("+", "-"):
            signs.append(sign.kind)
        part = self._atom()
        return self._added({}, part, mpq((-1) ** signs.count("-")), start, part.stop) if signs else part

    def _atom(self) -> _Part:
        token = self._take("number", "output", "winner") or self._expect("(", "a number or an output is missing here")
        if token.kind == "(":
            self.nesting += 1
            if self.nesting > MAX_NESTING:
                raise self._at(token, f"brackets are nested past the limit of {MAX_NESTING}")
            inner = self._conjunction()
            self.nesting -= 1
            return _Part(inner.value, token.start, self._expect(")", "a ) is missing here").stop)
        if token.kind == "winner":
            return _Part("argmax" if "max" in token.text else "argmin", token.start, token.stop)
        try:
            value = {_CONSTANT: rational(token.text)} if token.kind == "number" else {self._output(token.text): mpq(1)}
        except InputError as error:
            raise self._at(token, error) from None
        return _Part(value, token.start, token.stop)

    def _output(self, name: str) -> tuple[str, int]:
        letter, digits, outputs = name[0], re.sub("[^0-9]", "", name), self.network.outputs
        known = f"the outputs are {letter}0 to {letter}{outputs - 1}" if outputs > 1 else f"the output is {letter}0"
        if letter == "z" and not self.network.set_aside:
            raise InputError("z names the numbers before a last Softmax or the like, but this model has none; write y")
        if not digits and outputs > 1:
            raise InputError(f"say which output is meant; {known}")
        if (place := rational(digits or "0")) >= outputs:
            raise InputError(f"there is no such output; {known}")
        return letter, int(place)

    def _added(self, total: _Sum, part: _Part, factor: mpq, start: int, stop: int) -> _Part:
        """Add a multiple of a part to `total`, in place."""
        for key, weight in self._as_sum(part).items():
            total[key] = value = total.get(key, 0) + factor * weight
            if max(value.numerator.bit_length(), value.denominator.bit_length()) > _MAX_BITS:
                raise complaint(self.text, start, stop, f"this makes a number of over {2 * MAX_DIGITS:,} digits")
        return _Part(total, start, stop)

    def _compared(self, left: _Part, relation: Token, right: _Part) -> Condition:
        span = _Part((), left.start, right.stop)
        if isinstance(left.value, str) or isinstance(right.value, str):
            word, number = (left, right) if isinstance(left.value, str) else (right, left)
            return self._winning(word, relation, number, span)
        difference = self._as_sum(self._added(dict(self._as_sum(left)), right, mpq(-1), span.start, span.stop))
        return tuple(
            self._comparison({key: sign * a for key, a in difference.items()}, relation.kind in ("<", ">"), span)
            for sign in _RELATIONS[relation.kind]
        )

    def _winning(self, word: _Part, relation: Token, number: _Part, span: _Part) -> Condition:
        """Of equal outputs the first wins, as in NumPy, so that each input has just one winner."""
        if relation.kind != "==":
            raise self._at(relation, f"{word.value} can only be compared with ==")
        outputs, sign = self.network.outputs, mpq(1 if word.value == "argmax" else -1)
        if outputs == 1:
            raise self._at(word, f"there is only one output, so {word.value} is always 0; compare y0 with a number")
        if (winner := self._number(number)) is None or winner not in map(mpq, range(outputs)):
            raise self._at(number, f"there is no such output; give a number from 0 to {outputs - 1}")
        return tuple(
            self._comparison({("y", int(winner)): sign, ("y", other): -sign}, other < winner, span)
            for other in range(outputs)
            if other != int(winner)
        )

    def _comparison(self, total: _Sum, strict: bool, span: _Part) -> Comparison:
        self.comparisons += 1
        if self.comparisons > MAX_COMPARISONS:
            raise self._at(span, f"this goes past the limit of {MAX_COMPARISONS:,} comparisons")
        bias, outputs = total.pop(_CONSTANT, mpq(0)), [mpq(0)] * self.network.outputs
        letters = {letter for letter, _ in total}
        if len(letters) != 1:
            raise self._at(span, "a comparison cannot have both y and z" if letters else "this compares no output")
        for (_, place), weight in total.items():
            outputs[place] = weight
        found = Comparison(tuple(outputs), bias, strict)
        try:
            return found if letters == {"z"} else translated(self.network, found)
        except DomainError as error:
            raise self._at(span, f"{error}; to compare those numbers themselves, write z0, z1, ...") from None

    def _as_sum(self, part: _Part) -> _Sum:
        if isinstance(part.value, str):
            raise self._at(part, f"{part.value} must stand alone, as in {part.value} == 0")
        if not isinstance(part.value, dict):
            raise self._at(part, "a comparison is not a number; join comparisons with `and`")
        return part.value

    def _number(self, part: _Part) -> mpq | None:
        total = self._as_sum(part)
        return total[_CONSTANT] if [*total] == [_CONSTANT] else None

    def _as_condition(self, part: _Part) -> Condition:
        if not isinstance(part.value, tuple):
            raise self._at(part, "this is not compared with anything; use <, <=, ==, >= or >, and quotes in a shell")
        return part.value

    def _take(self, *kinds: str) -> Token | None:
        return self.unread.pop() if self.unread[-1].kind in kinds else None

    def _expect(self, kind: str, reason: str) -> Token:
        if token := self._take(kind):
            return token
        raise self._at(self.unread[-1], reason)

    def _at(self, place: Token | _Part, reason: object) -> DomainError:
        return complaint(self.text, place.start, place.stop, reason)
