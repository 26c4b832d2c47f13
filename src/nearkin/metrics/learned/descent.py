"""Fit the map of `shape.py` to the loss of `loss.py`, by stochastic descent."""

from collections.abc import Iterator

import numpy as np

from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.progress import steps
from nearkin.metrics.learned.loss import LEAST_NOISE, Blocks, Singles, loss_slopes
from nearkin.metrics.learned.shape import Shape, Terms
from nearkin.metrics.scaling import Standardiser

_BLOCK_ROWS = 320  # in a block of random rows; its cost is the cube of this
_STEPS, _PACE = 32, 0.17
# Random blocks would tune a large table's metric to a far sparser one. So it gets more steps, and
# all but the first are on the neighbourhoods of random rows.
LARGE_ROWS, _LARGE_STEPS, _LARGE_PACE = 3000, 80, 0.08
_NEIGHBOURHOODS, _NEIGHBOURS, _STEPS_PER_SEARCH = 16, 64, 10
_MIX_PACE = 1 / 7.5
_START_NOISE, _START_SHARPNESS = 0.1, 5.0
_PIECE_VALUES = 2**18


def descend(
    shape: Shape, targets: Array, weights: Floats, groups: Rows | None, rng: np.random.Generator
) -> float:
    """Move the terms of `shape` by Adam, slowing down in the second half. Return the noise.

    `targets` are class positions, or rows x outputs of values.
    """
    n_rows = len(weights)
    n_groups = n_rows if groups is None else len(np.unique(groups))
    if n_groups < 2:
        return _START_NOISE
    # The rows of a group tell more than one row would, and less than as many separate ones.
    evidence = float(np.sqrt(n_rows * n_groups))
    relative = np.maximum(weights / weights.mean(), 1e-12).astype(np.float32)
    targets, priors = _centred(targets, relative)
    large = n_rows > LARGE_ROWS
    n_steps, pace = (_LARGE_STEPS, _LARGE_PACE) if large else (_STEPS, _PACE)
    terms = shape.terms | {"noise": np.zeros(1), "sharpness": np.zeros(1)}
    adam = _Adam(terms)
    batches = _batches(shape, n_steps, n_steps // 4 if large else n_steps, rng)
    for step, rows in zip(steps(range(n_steps), "Learning the metric"), batches, strict=True):
        mapped = shape.map(rows.ravel())
        blocks = Blocks(
            mapped.points.reshape(*rows.shape, -1),
            targets[rows] if priors is None else _indicators(targets[rows], priors),
            relative[rows],
            None if groups is None else _if_shared(groups[rows]),
        )
        noise = _START_NOISE * np.exp(terms["noise"]).item()
        sharpness = _START_SHARPNESS * np.exp(terms["sharpness"]).item()
        slopes = loss_slopes(blocks, noise, sharpness, priors)
        gradient = shape.gradient(
            mapped, slopes.points.reshape(rows.size, -1) * (evidence / rows.size)
        )
        gradient |= {"noise": np.array([slopes.noise]), "sharpness": np.array([slopes.sharpness])}
        adam.step(gradient, pace * min(1, 2 - 2 * step / n_steps))
    return _START_NOISE * np.exp(terms["noise"]).item() + LEAST_NOISE


def _centred(targets: Array, weights: Singles) -> tuple[Array, Singles | None]:
    """Return standardised values and None, or class positions and the classes' shares."""
    if targets.ndim == 2:
        values = Standardiser.fit(targets).apply(targets)
        return (values - np.average(values, axis=0, weights=weights)).astype(np.float32), None
    positions = np.unique(targets, return_inverse=True)[1]
    return positions, (np.bincount(positions, weights) / weights.sum()).astype(np.float32)


def _if_shared(groups: Rows) -> Rows | None:
    """Return the groups of blocks x rows, unless each row is alone in its own, which is cheaper."""
    return None if np.diff(np.sort(groups)).all() else groups


def _indicators(positions: Rows, priors: Singles) -> Singles:
    return (positions[..., None] == np.arange(len(priors))) - priors


def _batches(shape: Shape, n_steps: int, n_random: int, rng: np.random.Generator) -> Iterator[Rows]:
    """Yield blocks x rows for each step, found in the metric as it then stands."""
    n_rows = len(shape.tamed)
    size, waiting = min(_BLOCK_ROWS, n_rows), np.empty(0, np.intp)
    for _ in range(n_random):
        if len(waiting) < size:
            waiting = rng.permutation(n_rows)
        yield waiting[None, :size]
        waiting = waiting[size:]
    for _ in range((n_steps - n_random) // _STEPS_PER_SEARCH):
        size = max(1, _PIECE_VALUES // len(shape.features))
        pieces = (slice(start, start + size) for start in range(0, n_rows, size))
        points = np.concatenate([shape.map(piece).points for piece in pieces])
        halves = np.vecdot(points, points) / 2
        products = points[rng.choice(n_rows, _STEPS_PER_SEARCH * _NEIGHBOURHOODS)] @ points.T
        for own in np.split(products, _STEPS_PER_SEARCH):
            remoteness = np.subtract(halves, own, out=own)
            yield remoteness.argpartition(_NEIGHBOURS)[:, :_NEIGHBOURS]


class _Adam:
    """Steps of about one size, whatever the size of the gradient."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._n_steps = terms, 0
        self._means = {name: np.zeros_like(term) for name, term in terms.items()}
        self._squares = {name: np.zeros_like(term) for name, term in terms.items()}

    def step(self, gradient: Terms, pace: float) -> None:
        self._n_steps += 1
        pace *= np.sqrt(1 - 0.9**self._n_steps) / (1 - 0.7**self._n_steps)
        for name, slope in gradient.items():
            mean, square = self._means[name], self._squares[name]
            mean += 0.3 * (slope - mean)
            square += 0.1 * (slope * slope - square)
            # Terms of a kind share some of their scale, so that one with little evidence stays put.
            scale = square.mean() / _MIX_PACE**2 if name == "mix" else square + square.mean() / 10
            self._terms[name] -= pace * mean / (np.sqrt(scale) + 1e-8)
