"""What `metric="auto"` tries, and how it picks the winner."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Table, sample_rows
from nearkin.core.inputs import is_binary
from nearkin.estimators.targets import ClassTargets
from nearkin.estimators.tuning import Examples, Trial, Trier
from nearkin.metrics.scaling import Standardiser, reciprocal, sparse_deviations
from nearkin.search import Index

_MOST_ROWS = 10_000
_MOST_FEATURES_TO_LEARN = 1024  # the learnt metrics cost the cube of this


class Candidate(NamedTuple):
    """A metric with its parameters, and what a user sees it called."""

    description: str
    metric: str
    params: dict[str, object]


class Contest(NamedTuple):
    """The best metric, its index of all references, and the least error of each that was tried."""

    winner: Candidate
    references: Index
    trial: Trial | None  # of the winner, unless only a sample of the references took part
    errors: dict[str, float]


def choose_metric(X: Table, examples: Examples, try_on: Trier, n_jobs: int | None) -> Contest:
    """Try each metric that suits `X`, with the estimator's other parameters at their best."""
    rows = sample_rows(X.shape[0], _MOST_ROWS)
    sampled = len(rows) < X.shape[0]
    X_tried, tried = (X[rows], examples.take(rows)) if sampled else (X, examples)
    best, errors = None, {}
    for candidate in _candidates(X_tried, isinstance(tried.targets, ClassTargets), is_binary(X)):
        index = tried.index_of(X_tried, candidate.metric, candidate.params, n_jobs)
        trial = try_on(index, tried)
        errors[candidate.description] = float(trial.errors[trial.best()])
        if best is None or trial.score() < best[2].score():
            best = candidate, index, trial
    assert best is not None
    if not sampled:
        return Contest(*best, errors)
    winner = best[0]
    return Contest(winner, examples.index_of(X, winner.metric, winner.params, n_jobs), None, errors)


def _candidates(X: Table, has_classes: bool, binary: bool) -> Iterator[Candidate]:
    yield Candidate("euclidean", "euclidean", {})
    yield Candidate("seuclidean", "seuclidean", {})
    if isinstance(X, np.ndarray):
        yield Candidate("standardised manhattan", "manhattan", {"w": Standardiser.fit(X).factors})
        if X.shape[1] <= _MOST_FEATURES_TO_LEARN:
            shrunk = {"pooled": has_classes, "shrinkage": "ledoit-wolf"}
            yield Candidate("mahalanobis", "mahalanobis", shrunk)
            yield Candidate("dissipative", "dissipative", {})
    else:
        factors = reciprocal(sparse_deviations(X.astype(np.float64)))
        yield Candidate("standardised manhattan", "manhattan", {"w": factors})
        yield Candidate("cosine", "cosine", {})
    if binary:
        yield Candidate("tanimoto", "tanimoto", {})
