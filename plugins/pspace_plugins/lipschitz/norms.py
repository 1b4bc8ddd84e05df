"""Operator norms of linear maps on a domain's affine hull, where lengths are those of the inputs."""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq

import pspace
from pspace_plugins.lipschitz.spectral import TINY, ULP, enclosed_spectral_norms, spectral_norm

Array: TypeAlias = np.ndarray[Any, Any]

MOST_SLANTED = 32  # dimensions of a hull whose coordinates are not inputs, for which a basis is worked out exactly
MOST_RANK = 128  # the degree of the polynomial of which a spectral norm is a root


class OperatorNorm(ABC):
    """Exact `weights` have a column for each input, and enclosed `slopes` one for each coordinate."""

    def __init__(self, directions: Array) -> None:
        self._inputs, self._moving = directions.shape[1], np.flatnonzero(directions.astype(bool).any(axis=0))
        self.directions = directions[:, self._moving]  # all that follows is among the inputs that move
        self.plain = np.array_equal(self.directions, np.eye(len(directions), dtype=int))
        if not self.plain and len(directions) > MOST_SLANTED:
            raise pspace.DomainError(
                f"the domain is a slice of {len(directions)} dimensions, and the limit is {MOST_SLANTED}; "
                "take a smaller one, or a box"
            )

    @abstractmethod
    def enclosed(self, slopes: pspace.Enclosure) -> pspace.Enclosure:
        """The norms of many maps. Those that cannot be the largest may be enclosed loosely."""

    def exact(self, weights: Any) -> Any:
        return self._exact(np.array(weights, object)[:, self._moving]) if len(self._moving) else mpq(0)

    def steepest(self, weights: Any) -> tuple[mpq, ...]:
        """A direction in the hull along which a map has its norm. Where that is irrational, a rational one near it."""
        direction = np.full(self._inputs, mpq(0), object)
        if len(self._moving):
            direction[self._moving] = self._steepest(np.array(weights, object)[:, self._moving])
        largest = max(map(abs, direction)) or 1
        return tuple(mpq(entry) / largest for entry in direction)

    @abstractmethod
    def _exact(self, weights: Array) -> Any: ...

    @abstractmethod
    def _steepest(self, weights: Array) -> Array: ...


class Euclidean(OperatorNorm):
    """The spectral norm in an orthonormal basis of the hull."""

    def __init__(self, directions: Array, outputs: int) -> None:
        super().__init__(directions)
        if min(outputs, len(directions)) > MOST_RANK:
            raise pspace.InputError(
                f"the norm 2 needs at most {MOST_RANK} outputs or {MOST_RANK} dimensions, but there are {outputs} "
                f"and {len(directions)}; choose the norm 1 or inf, or a smaller domain"
            )
        self._squares = np.full(len(directions), mpq(1), object)
        if not self.plain:
            change, self._squares = orthogonalised(self.directions)
            self._basis = change @ self.directions
            self._to_basis = pspace.Enclosure.of(change.T) / pspace.Enclosure.of(self._squares).sqrt()

    def enclosed(self, slopes: pspace.Enclosure) -> pspace.Enclosure:
        return enclosed_spectral_norms(slopes if self.plain else slopes @ self._to_basis)

    def _exact(self, weights: Array) -> Any:
        return spectral_norm(self._along_basis(weights), self._squares)

    def _steepest(self, weights: Array) -> Array:
        along = self._along_basis(weights)
        squares = along * abs(along) / self._squares
        scaled = (squares / (abs(squares).max() or 1)).astype(float)
        mix = np.linalg.svd(np.sign(scaled) * np.sqrt(abs(scaled)), full_matrices=False)[0][:, 0]
        mix *= np.sign(mix[abs(mix).argmax()])
        steps = np.array(list(map(mpq, mix.tolist())), object) @ along / self._squares
        steps[0] += not steps.any()  # any direction serves a map that is zero
        return np.asarray(steps if self.plain else steps @ self._basis)

    def _along_basis(self, weights: Array) -> Array:
        return weights if self.plain else np.asarray(weights @ self._basis.T)


class AlongAxes(OperatorNorm):
    """The norm 1 or inf where the hull is spanned by inputs: the largest absolute sum of a column, or of a row."""

    def __init__(self, directions: Array, norm: str) -> None:
        super().__init__(directions)
        self._axis = -2 if norm == "1" else -1
        if not self.plain:
            change, squares = orthogonalised(self.directions)
            self._to_inputs = pspace.Enclosure.of(change.T / squares @ change @ self.directions)

    def enclosed(self, slopes: pspace.Enclosure) -> pspace.Enclosure:
        weights = slopes if self.plain else slopes @ self._to_inputs
        return _largest_sums(weights.values, self._axis, np.einsum("rij->r", weights.errors))

    def _exact(self, weights: Array) -> Any:
        return abs(weights).sum(axis=self._axis).max()

    def _steepest(self, weights: Array) -> Array:
        best = abs(weights).sum(axis=self._axis).argmax()
        if self._axis == -1:
            return np.where(weights[best] < 0, -1, 1).astype(object)
        return np.array([int(k == best) for k in range(weights.shape[1])], object)


class Slanted(OperatorNorm):
    """The norm 1 or inf on any hull. Its unit ball is a polytope, and a map has its norm at a vertex."""

    def __init__(self, coordinates: pspace.Coordinates, norm: str) -> None:
        super().__init__(coordinates.directions)
        self._sums, self._vertices = norm == "1", coordinates.unit_ball(norm).T
        self._floats = floats = pspace.Enclosure.of(self._vertices)
        self._reach = pspace.Enclosure(
            *(abs(part).max(axis=1, keepdims=True) for part in (floats.values, floats.errors))
        )

    def enclosed(self, slopes: pspace.Enclosure) -> pspace.Enclosure:
        # The error bound of a product grows with its factors, so that of the largest vertex serves for all.
        errors = np.einsum("rij->r", (slopes @ self._reach).errors)
        step, parts = 1 + (1 << 16) // (slopes.shape[1] * self._floats.shape[1]), []
        for start in range(0, len(slopes), step):
            with np.errstate(all="ignore"):
                images = slopes.values[start : start + step] @ self._floats.values
            sums = images if self._sums else abs(images).max(axis=1, keepdims=True)
            parts.append(_largest_sums(sums, -2, errors[start : start + step]))
        return pspace.Enclosure(*np.concatenate([(part.values, part.errors) for part in parts], axis=1))

    def _exact(self, weights: Array) -> Any:
        return self._lengths(weights).max()

    def _steepest(self, weights: Array) -> Array:
        return np.asarray(self._vertices[:, self._lengths(weights).argmax()] @ self.directions)

    def _lengths(self, weights: Array) -> Array:
        images = abs(weights @ self.directions.T @ self._vertices)
        return np.asarray(images.sum(axis=0) if self._sums else images.max(axis=0))


@lru_cache(4)
def operator_norm(norm: str, coordinates: pspace.Coordinates, outputs: int) -> OperatorNorm:
    directions = coordinates.directions
    if norm == "2":
        return Euclidean(directions, outputs)
    spanned_by_inputs = directions.astype(bool).any(axis=0).sum() == len(directions)
    return AlongAxes(directions, norm) if spanned_by_inputs else Slanted(coordinates, norm)


def orthogonalised(directions: Array) -> tuple[Array, Array]:
    """A matrix whose product with the directions has orthogonal rows, and the squared lengths of those."""
    gram, change = directions @ directions.T, np.eye(len(directions), dtype=int).astype(object) * mpq(1)
    for k in range(len(gram)):
        shares = gram[k + 1 :, k, None] / gram[k, k]
        change[k + 1 :] -= shares * change[k]
        gram[k + 1 :] -= shares * gram[k]
    return change, gram.diagonal()


def _largest_sums(matrices: Array, axis: int, errors: Array) -> pspace.Enclosure:
    """Each matrix's largest absolute sum along an axis, given the total of the errors in any such sum."""
    with np.errstate(all="ignore"):
        sums = np.einsum("rij->rj" if axis == -2 else "rij->ri", abs(matrices)).max(axis=1, initial=0)
        slack = (math.prod(matrices.shape[1:]) + 4) * ULP
        return pspace.Enclosure(sums, errors + (errors + sums) * slack + TINY)
