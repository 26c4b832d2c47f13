"""Classification by potentials: every reference votes, the more the nearer it is."""

from dataclasses import KW_ONLY
from numbers import Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import Classifier, Verdict
from nearkin.estimators.declaring import Auto, Candidates, PerRow, Positive, estimator
from nearkin.estimators.indexed import CheckedQueries, IndexedEstimator
from nearkin.estimators.targets import ClassTargets, ClassWeight, overall_totals
from nearkin.estimators.tuning import Examples, Trial, checked_candidates, typical_gap
from nearkin.metrics import MetricLike
from nearkin.search import Data, Holdout, Index, Potential, Queries

# Widths are in units of the typical gap. The inverse kernel's only keeps it finite at 0.
_WIDTHS = {
    "exponential": 2.0 ** (np.arange(-10, 5) / 2),
    "power": np.array([0.5, 1, 2, 4]),
    "inverse": np.array([1e-9]),
}
_LARGEST_UNIT = 1e307  # so that every width is finite
_POWERS = {"exponential": [1], "power": [2, 4, 8, 16], "inverse": [1, 2, 3, 4, 6, 8, 12, 16, 24]}
_PAIRS_PER_TRIAL = 2**26  # each is summed under every candidate
_QUERIES_PER_TRIAL = 2000


@estimator
class PotentialClassifier(IndexedEstimator, Classifier[CheckedQueries]):
    """Gives a query the class whose references sum to the highest potential there.

    At distance r, a reference adds:

    - "exponential": ``exp(-(r / width) ** power)``
    - "power": ``1 / (1 + (r / width) ** power)``
    - "inverse": ``r ** -power``, which has no width

    Parameters
    ----------
    kernel : {"exponential", "power", "inverse"}, default="exponential"
    width : float, "auto" or sequence of float, default="auto"
        In the units of the metric. "auto" and a sequence choose by leave-one-out.
    power : float, "auto" or sequence of float, default="auto"
        Chosen likewise, except that "auto" is 1 for the exponential kernel.
    metric : str or callable, default="seuclidean"
        Any metric of `Index`, or "auto" to choose one by leave-one-out.
    metric_params : dict, optional
    class_weight : dict or "balanced", optional
        Multiplies the potentials of each class. "balanced" compares means in place of sums.
    n_jobs : int, optional
        The number of threads; every core by default.

    Attributes
    ----------
    classes_ : array
    width_, power_ : float
        The values in use.
    metric_, error_curve_, metric_errors_, index_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> model = PotentialClassifier("power", width=1, power=2, metric="euclidean")
    >>> model.fit([[0], [3]], ["a", "b"]).predict_proba([[0]]).round(3)
    array([[0.909, 0.091]])
    """

    kernel: Literal["exponential", "power", "inverse"] = "exponential"
    width: Positive | Auto | Candidates = "auto"
    power: Positive | Auto | Candidates = "auto"
    _: KW_ONLY
    metric: MetricLike = "seuclidean"
    class_weight: ClassWeight = None
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None

    _saved = ("width_", "power_")

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Keep the references and make the automatic choices, as `KNeighborsClassifier` does."""
        self.targets_: ClassTargets
        table = self._fit_targets(X, y, sample_weight)
        examples = self._fit_index(table, groups, self._try_on)
        self.width_: float = self.chosen_.get("width") or self._widths(self.index_, examples).item()
        self.power_: float = self.chosen_.get("power") or self._powers().item()
        return self

    def _classify(self, queries: CheckedQueries) -> Verdict:
        sums = _class_sums(self.index_, queries, [self._potential()], self.targets_)[:, 0]
        if not (heard := sums.any(axis=1)).all():
            sums[~heard] = overall_totals(self.targets_)
        return self.targets_.verdict(sums)

    def _open_params(self) -> list[str]:
        is_open = {
            "width": self.kernel != "inverse" and not isinstance(self.width, Real),
            "power": len(self._powers()) > 1,
        }
        return [name for name in is_open if is_open[name]]

    def _potential(self) -> Potential:
        return Potential(self.kernel, self.width_, self.power_)

    def _powers(self) -> Floats:
        powers = _POWERS[self.kernel] if isinstance(self.power, str) else self.power
        return checked_candidates(powers, "power")

    def _widths(self, index: Index, examples: Examples) -> Floats:
        if isinstance(self.width, str) or self.kernel == "inverse":
            unit = typical_gap(index, examples.groups, examples.targets.where)
            return _WIDTHS[self.kernel] * min(unit, _LARGEST_UNIT)
        return checked_candidates(self.width, "width")

    def _try_on(self, index: Index, examples: Examples) -> Trial:
        widths, powers = map(np.ravel, np.meshgrid(self._widths(index, examples), self._powers()))
        potentials = [Potential(self.kernel, *pair) for pair in zip(widths, powers, strict=True)]
        targets = examples.targets
        assert isinstance(targets, ClassTargets)

        def score(holdout: Holdout, held: Rows) -> Floats:
            return targets.losses(_class_sums(index, holdout, potentials, targets), held)

        most = min(_QUERIES_PER_TRIAL, _PAIRS_PER_TRIAL // len(index))
        width = len(potentials) * len(self.classes_)
        return examples.trial({"width": widths, "power": powers}, score, most, width)


def _class_sums(
    index: Index, queries: Queries, potentials: list[Potential], targets: ClassTargets
) -> Floats:
    """Return queries x potentials x classes, each query in a unit of its own."""
    labels, where = targets.labels[:, 0], targets.where
    sums, _ = index.potential_sums(queries, potentials, labels, targets.weights, where=where)
    absent = targets.n_classes[0] - sums.shape[2]  # a sample may lack the last classes
    return np.pad(sums, [(0, 0), (0, 0), (0, absent)]) if absent else sums
