"""What `metric="auto"` tries, and how it picks the winner."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Table, sample_rows
from nearkin.core.inputs import is_binary
from nearkin.core.progress import steps
from nearkin.estimators.folds import split_folds
from nearkin.estimators.rehearsal import Rehearsal
from nearkin.estimators.targets import ClassTargets
from nearkin.estimators.tuning import Examples, Trial, Trier
from nearkin.metrics import needs_labels
from nearkin.metrics.scaling import Standardiser, reciprocal, sparse_deviations
from nearkin.search import Index

_MOST_ROWS = 10_000
_WIDE = 128  # features, beyond which a trial costs so much that candidates must earn it in a heat
_HEAT_ROWS = 2000
_FEWEST_BITS = 512  # of a fingerprint
_UNSCALED = ("euclidean", "cosine", "hamming", "tanimoto")
_FEWEST_ROWS_TO_LEARN = 40
_MOST_FEATURES_TO_LEARN = 1024  # a covariance costs the cube of this


class Candidate(NamedTuple):
    """A metric with its parameters, and what a user sees it called."""

    description: str
    metric: str
    params: dict[str, object]


LEARNED = Candidate("learned", "learned", {})


class Entry(NamedTuple):
    """A candidate, its index of the rows that it was tried on, and how it did."""

    candidate: Candidate
    references: Index
    trial: Trial


class Contest(NamedTuple):
    """The best metric, its index of all references, and the least error of each that was tried."""

    winner: Candidate
    references: Index
    trial: Trial | None  # of the winner, unless only a sample of the references took part
    errors: dict[str, float]


def choose_metric(X: Table, examples: Examples, try_on: Trier, n_jobs: int | None) -> Contest:
    """Try each metric that suits `X`, with the estimator's other parameters at their best."""
    has_classes, wide = isinstance(examples.targets, ClassTargets), X.shape[1] > _WIDE
    candidates = list(_candidates(X, has_classes))
    heat: list[Entry] = []
    entries = []
    if wide and X.shape[0] > _HEAT_ROWS and len(candidates) > 2:
        heat = _race(*_heat(X, examples), candidates, try_on, n_jobs)
        entries = _promising(heat, has_classes)
        candidates = [entry.candidate for entry in entries]
    if len(entries) != 1:
        entries = _race(*_sample(X, examples, _MOST_ROWS), candidates, try_on, n_jobs)
    errors = {entry.candidate.description: entry.trial.score()[0] for entry in heat + entries}
    winner, index, trial = min(entries, key=lambda entry: entry.trial.score())
    error = errors[winner.description]
    # Wide rows that do best as they are, such as embeddings, have their metric already.
    if (
        error
        and examples.reach()
        and suits_learning(X)
        and not (wide and winner.metric in _UNSCALED)
    ):
        rehearsal = Rehearsal(X, examples, n_jobs)
        gain = _scores(rehearsal, winner, try_on) - _scores(rehearsal, LEARNED, try_on)
        errors[LEARNED.description] = max(0.0, error - float(gain[0]))
        if tuple(gain.round(9)) > (0, 0):
            metric = rehearsal.final_metric(LEARNED.metric, {})
            return Contest(LEARNED, Index(X, metric, n_jobs=n_jobs), None, errors)
    if len(index) == X.shape[0]:
        return Contest(winner, index, trial, errors)
    return Contest(winner, examples.index_of(X, winner.metric, winner.params, n_jobs), None, errors)


def best_untaught(X: Table, examples: Examples, try_on: Trier, n_jobs: int | None) -> Candidate:
    """Return the metric that does best on a small sample, of those that take no labels."""
    untaught = [each for each in _candidates(X, True) if not needs_labels(each.metric, each.params)]
    entries = _race(*_sample(X, examples, _HEAT_ROWS // 2), untaught, try_on, n_jobs)
    return min(entries, key=lambda entry: entry.trial.score()).candidate


def suits_learning(X: Table) -> bool:
    """Say whether the learned metric is worth a trial."""
    fits = X.shape[0] >= _FEWEST_ROWS_TO_LEARN and X.shape[1] <= _MOST_FEATURES_TO_LEARN
    return isinstance(X, np.ndarray) and fits


def _candidates(X: Table, has_classes: bool) -> Iterator[Candidate]:
    """The first is the plainest, which wins a tie."""
    binary = is_binary(X)
    if binary and X.shape[1] >= _FEWEST_BITS and isinstance(X, np.ndarray):
        # Fingerprints. Standardising would blow up rare bits, and Hamming orders as Euclid does.
        yield from (Candidate(name, name, {}) for name in ("tanimoto", "hamming"))
        return
    yield Candidate("euclidean", "euclidean", {})
    yield Candidate("seuclidean", "seuclidean", {})
    if isinstance(X, np.ndarray):
        rows = sample_rows(len(X), _HEAT_ROWS if X.shape[1] > _WIDE else _MOST_ROWS)
        factors = Standardiser.fit(X[rows]).factors
    else:
        factors = reciprocal(
            sparse_deviations(X[sample_rows(X.shape[0], _MOST_ROWS)].astype(float))
        )
    yield Candidate("standardised manhattan", "manhattan", {"w": factors})
    if isinstance(X, np.ndarray) and X.shape[1] <= _MOST_FEATURES_TO_LEARN:
        shrunk = {"pooled": has_classes, "shrinkage": "ledoit-wolf"}
        yield Candidate("mahalanobis", "mahalanobis", shrunk)
        yield Candidate("dissipative", "dissipative", {})
    if X.shape[1] > 1:
        yield Candidate("cosine", "cosine", {})
    if binary:
        yield Candidate("tanimoto", "tanimoto", {})


def _sample(X: Table, examples: Examples, most: int) -> tuple[Table, Examples]:
    if X.shape[0] <= most:
        return X, examples
    rows = sample_rows(X.shape[0], most)
    return X[rows], examples.take(rows)


def _heat(X: Table, examples: Examples) -> tuple[Table, Examples]:
    """Keep half of a sample from the metrics: on few wide rows, labels would flatter them much."""
    X, examples = _sample(X, examples, _HEAT_ROWS)
    if not examples.reach():
        return X, examples
    voters = examples.take(examples.voters())
    held = next(split_folds(voters.targets.classes_for_metric(), voters.groups, 2))[1]
    return X, examples._replace(held=examples.voters()[held])


def _race(
    X: Table, examples: Examples, candidates: list[Candidate], try_on: Trier, n_jobs: int | None
) -> list[Entry]:
    entries = []
    for candidate in steps(candidates, "Trying metrics"):
        index = examples.index_of(X, candidate.metric, candidate.params, n_jobs)
        entries.append(Entry(candidate, index, try_on(index, examples)))
    return entries


def _promising(heat: list[Entry], has_classes: bool) -> list[Entry]:
    """Keep the plainest, and those near the lead that are clearly ahead of it."""
    errors = np.array([entry.trial.score()[0] for entry in heat])
    # Two metrics mostly err on the same rows, so their difference is less noisy than either.
    noise = np.sqrt(errors.min() / _HEAT_ROWS / 2) if has_classes else errors.min() / 50
    kept = (errors < errors[0] - noise) & (errors < errors.min() + 2 * noise)
    kept[0] = errors[0] <= errors.min() + 2 * noise
    return [entry for entry, keep in zip(heat, kept, strict=True) if keep]


def _scores(rehearsal: Rehearsal, candidate: Candidate, try_on: Trier) -> Floats:
    """Return the error and the Brier score on the rehearsal's held rows."""
    folds = rehearsal.folds(candidate.metric, candidate.params)
    scores = [try_on(fold.index, fold.examples).score() for fold in folds]
    return np.average(scores, axis=0, weights=[len(fold.held) for fold in folds])
