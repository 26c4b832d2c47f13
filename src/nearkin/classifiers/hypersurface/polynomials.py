"""Polynomial surfaces, as sums of kernel terms and as sums of monomials.

A monomial of degree d or less is a sorted row of d factors. Factor 0 is the constant 1, and
factor k is feature k - 1. Kernel terms suit any width; monomials are far quicker while few.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Rows
from nearkin.core.maps import project
from nearkin.estimators.base import block_slices

_FEW_MONOMIALS = 2500


class Surface(NamedTuple):
    """f(x) = sum_j weights[j] * (1 + x . supports[j] / features) ** degree - threshold."""

    supports: Floats
    weights: Floats
    threshold: float


class KernelSurfaces(NamedTuple):
    """Many surfaces in kernel form. Surface i owns the supports from `starts[i]`."""

    degree: int
    supports: Floats  # features x supports
    weights: Floats
    starts: Rows
    thresholds: Floats

    @property
    def width(self) -> int:
        return len(self.weights)

    def values(self, points: Floats, n_threads: int) -> Floats:
        """Return each surface's value at each point."""
        products = project(points, np.zeros(points.shape[1]), self.supports, n_threads)
        terms = kernel(products, points.shape[1], self.degree)
        terms *= self.weights
        return np.add.reduceat(terms, self.starts, axis=1) - self.thresholds

    def expanded(self, position: int) -> Floats:
        """Return the coefficient of each monomial in one surface."""
        own = slice(*np.append(self.starts, self.width)[position : position + 2])
        surface = Surface(self.supports[:, own].T, self.weights[own], self.thresholds[position])
        return _expand(surface, self.degree)


class MonomialSurfaces(NamedTuple):
    """Many surfaces, each a column of coefficients."""

    degree: int
    coefficients: Floats

    @property
    def width(self) -> int:
        return max(self.coefficients.shape)

    def values(self, points: Floats, n_threads: int) -> Floats:
        """Return each surface's value at each point."""
        terms = np.ascontiguousarray(_monomial_values(points, self.degree).T)
        return project(terms, np.zeros(terms.shape[1]), self.coefficients, n_threads)

    def expanded(self, position: int) -> Floats:
        """Return the coefficient of each monomial in one surface."""
        return self.coefficients[:, position]


Surfaces = KernelSurfaces | MonomialSurfaces


def collect(surfaces: Iterable[Surface], n_features: int, degree: int) -> Surfaces:
    """Gather surfaces in the form that is quicker to evaluate."""
    if _suits_monomials(n_features, degree):
        columns = np.array([_expand(surface, degree) for surface in surfaces])
        columns = columns.reshape(-1, count_monomials(n_features, degree))
        return MonomialSurfaces(degree, np.ascontiguousarray(columns.T))
    supports, weights, thresholds = zip(*surfaces, strict=True)
    return KernelSurfaces(
        degree,
        np.ascontiguousarray(np.concatenate(supports).T),
        np.concatenate(weights),
        np.cumsum([0, *map(len, weights[:-1])]),
        np.array(thresholds),
    )


def stored_values(n_features: int, degree: int, n_supports: int) -> int:
    """Return how many numbers `collect` keeps for a surface."""
    if _suits_monomials(n_features, degree):
        return count_monomials(n_features, degree)
    return n_supports * n_features


def kernel(products: Floats, n_features: int, degree: int) -> Floats:
    """Return `(1 + products / n_features) ** degree`, by multiplying, which is quicker."""
    base = products * (1 / n_features)
    base += 1
    power = base if degree == 1 else base * base
    for _ in range(degree - 2):
        power *= base
    return power


def count_monomials(n_features: int, degree: int) -> int:
    return math.comb(n_features + degree, degree)


def monomials(n_features: int, degree: int) -> Rows:
    """Return the factors of every monomial, in the order of the coefficients."""
    factors = np.arange(n_features + 1)[:, None]
    for parents, last in _recipe(n_features, degree):
        factors = np.column_stack([factors[parents], last])
    return factors


def written(coefficients: Floats, factors: Rows, variables: Sequence[str], digits: int) -> str:
    """Return the sum as text, such as `0.5 - 2*x*y**2`."""
    text = ""
    for coefficient, row in zip(coefficients.tolist(), factors.tolist(), strict=True):
        parts = [f"{abs(coefficient):.{digits}g}"]
        for factor in sorted(set(row) - {0}):
            power = row.count(factor)
            parts.append(variables[factor - 1] + (f"**{power}" if power > 1 else ""))
        text += (" - " if coefficient < 0 else " + ") + "*".join(parts)
    return "-" + text[3:] if text.startswith(" -") else text[3:] or "0"


def _suits_monomials(n_features: int, degree: int) -> bool:
    return degree == 1 or count_monomials(n_features, degree) <= _FEW_MONOMIALS


@lru_cache(maxsize=8)
def _recipe(n_features: int, degree: int) -> tuple[tuple[Rows, Rows], ...]:
    """For each degree from 2, the monomial one degree lower and the factor that it takes on."""
    steps, last = [], np.arange(n_features + 1)
    for _ in range(degree - 1):
        parents, last = np.nonzero(last[:, None] <= np.arange(n_features + 1))
        steps.append((parents, last))
    return tuple(steps)


def _monomial_values(points: Floats, degree: int) -> Floats:
    """Return monomials x points."""
    values = factors = np.vstack([np.ones(len(points)), points.T])
    for parents, last in _recipe(points.shape[1], degree):
        values = values[parents]
        values *= factors[last]
    return values


def _expand(surface: Surface, degree: int) -> Floats:
    """Return the coefficient of each monomial, by the multinomial theorem."""
    n_features = surface.supports.shape[1]
    scaled, weights = surface.supports / n_features, surface.weights
    if degree == 1:
        sums = np.r_[weights.sum(), weights @ scaled]
    else:  # the last factor comes from a matrix product, so no monomial is formed for each support
        lower = count_monomials(n_features, degree - 1)
        weighted = np.column_stack([weights, weights[:, None] * scaled])
        table = np.zeros((lower, n_features + 1))
        for part in block_slices(len(weights), lower):
            table += _monomial_values(scaled[part], degree - 1) @ weighted[part]
        sums = table[_recipe(n_features, degree)[-1]]
    factors = monomials(n_features, degree)
    repeats = np.ones(len(factors))  # how often the factor in this place has come so far
    for place in range(1, degree):
        repeats = np.where(factors[:, place] == factors[:, place - 1], repeats + 1, 1)
        sums *= (place + 1) / repeats
    sums[0] -= surface.threshold
    return sums
