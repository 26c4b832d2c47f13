"""Choose the settings of charged potentials on held-out rows, and place the charges."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.classifiers.charged.calibration import Calibration
from nearkin.classifiers.charged.charges import Charges, distances_among
from nearkin.core.arrays import Csr, Floats, Points, Rows
from nearkin.core.base_distance import EUCLIDEAN
from nearkin.core.threads import run_tasks, thread_count
from nearkin.estimators.copies import first_identical
from nearkin.estimators.rehearsal import SMALL_TABLE, Fold, Rehearsal
from nearkin.estimators.targets import ClassTargets, Targets, overall_totals
from nearkin.metrics import Metric, MetricLike, Params, require_distance
from nearkin.metrics.fitted import MappedMetric, PerClassMetric
from nearkin.metrics.learned.metric import LearnedMetric
from nearkin.metrics.row_maps import Rescale, UnitLength
from nearkin.search import Index

_NOISES = (1, 1 / 4, 1 / 16, 1 / 64, 1 / 256)
_USUAL_NOISE = 0.1
_NEIGHBOURS = (16, 32, 64, 128)
_WORTH_DOUBLING = 0.015  # of the squared error, for twice the neighbours and thrice the time
_ROWS_TO_MEASURE = 128


class Settings(NamedTuple):
    """The fields of `Charges` that can be chosen. None is left to the metric or to a trial."""

    width: float | None = None
    noise: float | None = None
    n_neighbors: int | None = None


class Rehearsed(NamedTuple):
    """What held-out rows chose, and their answers under it: class shares, or values."""

    settings: Settings
    answers: Floats
    calibration: Calibration | None


def merge_twins(X: Points, order: Rows, weights: Floats | None) -> Csr:
    """Return distinct rows x rows, with each row's weight. Both follow `order`.

    Identical rows act as one reference with their mean target. Left apart, they would fill a
    query's neighbours, and their order would decide which of them count.
    """
    twins, places = first_identical(X)[order], np.arange(len(order))
    first_places = np.empty(len(X), np.intp)
    first_places[twins[::-1]] = places[::-1]
    owners = ((first_places[twins] == places).cumsum() - 1)[first_places[twins]]
    own = np.ones(len(order)) if weights is None else weights[order] / weights[order].mean()
    return sparse.csr_array((own, (owners, order)), shape=(owners.max() + 1, len(X)))


def rehearse(
    rehearsal: Rehearsal, metric: MetricLike, params: Params, stated: Settings
) -> Rehearsed:
    """Choose what was not `stated`. In a small table `n_neighbors` stays None, for all."""
    targets, groups = rehearsal.examples.targets, rehearsal.examples.groups
    outputs, reach = _outputs(targets), rehearsal.examples.reach()
    truths = outputs[rehearsal.held].toarray()
    if not reach:
        return Rehearsed(stated, truths, _calibration(rehearsal, truths))
    own = np.ones(len(targets)) if targets.weights is None else targets.weights
    folds = [_made_symmetric(fold, rehearsal.X) for fold in rehearsal.folds(metric, params)]
    unsolved = [_unsolved(fold.index, outputs, own / own.mean(), stated) for fold in folds]
    local = len(targets) > SMALL_TABLE or (stated.n_neighbors or reach) < reach

    def fold_scores(fold: Fold, charges: Charges, k: int) -> Floats:
        if not local:
            return charges.score_left_out(fold.held, groups)
        found = fold.nearest(k)
        return charges.score_among(found.distances[:, :k], found.rows[:, :k])

    def scores(noise: float | None, k: int) -> Floats:
        tried = [replace(each, noise=noise or each.noise) for each in unsolved]
        pairs, n_threads = list(zip(folds, tried, strict=True)), thread_count(rehearsal.n_jobs)
        return np.vstack(run_tasks(lambda pair: fold_scores(*pair, k), pairs, n_threads))

    def loss(answers: Floats) -> float:
        return float(rehearsal.weights @ np.square(answers - truths).sum(axis=1))

    is_learned = isinstance(folds[0].index.fitted_metric, LearnedMetric)
    noises = [stated.noise] if stated.noise or is_learned else _NOISES
    counts = [stated.n_neighbors or reach] if stated.n_neighbors or not local else _NEIGHBOURS
    noise = noises[0]
    if len(noises) > 1:
        noise, answers = _climb(
            noises, lambda noise: scores(noise, stated.n_neighbors or 32), loss, 0
        )
    if local or len(noises) == 1:
        k, answers = _climb(counts, lambda k: scores(noise, k), loss, _WORTH_DOUBLING)
    settings = Settings(stated.width, noise, k if local else stated.n_neighbors)
    calibration = _calibration(rehearsal, answers)
    return Rehearsed(settings, calibration.shares(answers) if calibration else answers, calibration)


def place_charges(
    X: Points,
    targets: Targets,
    members: Csr,
    metric: Metric,
    settings: Settings,
    n_jobs: int | None,
) -> Charges:
    """Return the charges of the distinct rows, as `merge_twins` gave them."""
    index = Index(X[members.indices[members.indptr[:-1]]], _symmetric(metric), n_jobs=n_jobs)
    weights = members.sum(axis=1)
    means = members @ _outputs(targets)
    means.data /= weights.repeat(np.diff(means.indptr))
    takes_all = len(index) <= (settings.n_neighbors or len(index))
    chosen = settings._replace(n_neighbors=None) if takes_all else settings
    return _unsolved(index, means, weights, chosen).solved()


def _climb[Setting](
    candidates: Iterable[Setting],
    answer: Callable[[Setting], Floats],
    loss: Callable[[Floats], float],
    least_gain: float,
) -> tuple[Setting, Floats]:
    """Go through the candidates for as long as each cuts the loss by that share."""
    tried = ((candidate, answer(candidate)) for candidate in candidates)
    best = next(tried)
    for following in tried:
        if loss(following[1]) >= loss(best[1]) * (1 - least_gain):
            break
        best = following
    return best


def _unsolved(index: Index, outputs: Csr, weights: Floats, settings: Settings) -> Charges:
    metric, (width, noise, n_neighbors) = index.fitted_metric, settings
    if isinstance(metric, LearnedMetric):
        return Charges(index, outputs, weights, width or 1.0, noise or metric.noise, n_neighbors)
    if width is None:  # so wide that, as in a learned metric, only the noise is left to choose
        width = 2 * float(distances_among(index, slice(_ROWS_TO_MEASURE)).mean()) or 1.0
    return Charges(index, outputs, weights, width, noise or _USUAL_NOISE, n_neighbors)


def _made_symmetric(fold: Fold, X: Points) -> Fold:
    metric, n_jobs = _symmetric(fold.index.fitted_metric), fold.index.n_jobs
    if metric is fold.index.fitted_metric:
        return fold
    return Fold(Index(X, metric, n_jobs=n_jobs), fold.examples)


def _symmetric(metric: Metric) -> MappedMetric:
    """Return the form of a metric under which the system of charges is positive definite."""
    if isinstance(metric, PerClassMetric):
        return metric.pooled()
    if not isinstance(metric, MappedMetric) or (
        metric.base.name in ("chebyshev", "canberra")
        or (metric.base.name == "minkowski" and metric.base.parameter > 2)
    ):
        raise ValueError(
            "Charged potentials take the Euclidean metrics, such as learned, seuclidean and "
            "mahalanobis, or else cosine, correlation, manhattan, hamming or tanimoto."
        )
    if metric.base.name == "cosine":  # its root, the chord, is a Euclidean distance
        factors = metric.base.factors
        weighting = () if factors is None else (Rescale(0 * factors, factors),)
        return MappedMetric(EUCLIDEAN, (*metric.maps, *weighting, UnitLength(centred=False)))
    require_distance(metric, "A charged potential")
    return metric


def _outputs(targets: Targets) -> Csr:
    """Return rows x outputs: the values, or an indicator of each class."""
    if not isinstance(targets, ClassTargets):
        return sparse.csr_array(targets.values)
    cells = np.ones(len(targets)), targets.labels[:, 0], np.arange(len(targets) + 1)
    return sparse.csr_array(cells, shape=(len(targets), targets.n_classes[0]))


def _calibration(rehearsal: Rehearsal, scores: Floats) -> Calibration | None:
    targets = rehearsal.examples.targets
    if not isinstance(targets, ClassTargets):
        return None
    totals, labels = overall_totals(targets), targets.labels[rehearsal.held, 0]
    return Calibration.fit(scores, labels, rehearsal.weights, totals / totals.sum())
