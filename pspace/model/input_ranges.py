"""The box to which a format clamps a network's inputs. The layers alone are the network only inside it."""

from dataclasses import dataclass

from gmpy2 import mpq

from pspace.exact.rationals import Vector, spelled
from pspace.exact.simplex import Side
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.support.errors import DomainError
from pspace.support.notes import warn


@dataclass(frozen=True)
class InputRanges:
    """`normalized` is about the same box in the file's other units, if it has any. It only chooses a message."""

    sides: tuple[Side, ...]
    normalized: tuple[Side, ...] | None = None

    def clamp(self, point: Vector) -> Vector:
        return tuple(
            lo if lo is not None and x < lo else hi if hi is not None and x > hi else x
            for x, (lo, hi) in zip(point, self.sides, strict=True)
        )

    def check_point(self, point: Vector, what: str) -> None:
        self.admit(Domain(tuple(zip(point, point, strict=True))), what)

    def admit(self, domain: Domain | None, what: str = "the domain") -> Domain:
        """The domain if it lies within the ranges, and the ranges themselves for None."""
        if domain is None:
            warn("no domain is given, so the domain is the input ranges of the .nnet file")
            return Domain(self.sides)
        index = _input_outside(domain, self.sides)
        if index is None:
            return domain
        lo, hi = self.sides[index]
        advice = "stay within the file's ranges"
        if self.normalized and _input_outside(domain, self.normalized) is None:
            advice = "it fits the file's normalized units, so add --normalized, or in Python normalized=True"
        raise DomainError(
            f"{what} leaves the range {_shown(lo, '-inf')}:{_shown(hi, 'inf')} of input {index}, "
            f"to which the .nnet file clamps that input; {advice}"
        )


def _input_outside(domain: Domain, ranges: tuple[Side, ...]) -> int | None:
    """The first input that leaves its range somewhere on the domain."""
    domain = domain.fitted(len(ranges))
    suspects = [k for k, side in enumerate(ranges) if domain.origin is not None or not _within(domain.sides[k], side)]
    if not suspects or (domain.origin is None and not domain.rows):
        return suspects[0] if suspects else None
    hull = Hull.of(domain, len(ranges))
    whole, forms = hull.polyhedron(), hull.embedding.dense()
    for k in suspects:
        for end, outward in zip(ranges[k], (-1, 1), strict=True):
            if end is not None and whole.cut([*outward * forms[k, :-1], outward * (forms[k, -1] - end)], strict=True):
                return k
    return None


def _within(inner: Side, outer: Side) -> bool:
    (lo, hi), (least, greatest) = inner, outer
    return (least is None or (lo is not None and least <= lo)) and (
        greatest is None or (hi is not None and hi <= greatest)
    )


def _shown(end: mpq | None, endless: str) -> str:
    return endless if end is None else spelled(end)
