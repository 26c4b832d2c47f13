"""Classification by potentials: every reference votes, the more the nearer it is."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import Verdict
from nearkin.estimators.indexed import METRIC_CONSTRAINTS, Queries, voters_of
from nearkin.estimators.targets import CLASS_WEIGHT_CONSTRAINT, IndexedClassifier
from nearkin.estimators.tuning import Training, Trial, checked_candidates, typical_gap
from nearkin.estimators.voting import count_votes, vote_losses
from nearkin.search import Holdout, Index, Potential

# Widths are in units of the typical gap. The inverse kernel's only keeps it finite at 0.
_WIDTHS = {
    "exponential": 2.0 ** (np.arange(-10, 5) / 2),
    "power": np.array([0.5, 1, 2, 4]),
    "inverse": np.array([1e-9]),
}
_POWERS = {"exponential": [1], "power": [2, 4, 8, 16], "inverse": [1, 2, 3, 4, 6, 8, 12, 16, 24]}
_PAIRS_PER_TRIAL = 2**26  # each is summed under every candidate
_QUERIES_PER_TRIAL = 2000
_NUMBER_OR_CHOICE = [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"}), "array-like"]


class PotentialClassifier(IndexedClassifier):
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **METRIC_CONSTRAINTS,
        "kernel": [StrOptions(set(_WIDTHS))],
        "width": _NUMBER_OR_CHOICE,
        "power": _NUMBER_OR_CHOICE,
        "class_weight": CLASS_WEIGHT_CONSTRAINT,
    }

    def __init__(
        self,
        kernel: Any = "exponential",
        width: Any = "auto",
        power: Any = "auto",
        *,
        metric: Any = "seuclidean",
        metric_params: dict[str, Any] | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.width = width
        self.power = power
        self.metric = metric
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _potential(self) -> Potential:
        return Potential(self.kernel, self.width_, self.power_)

    def _verdicts(self, queries: Queries) -> list[Verdict]:
        sums = self.index_.potential_sums(
            queries,
            [self._potential()],
            self.targets_[:, 0],
            self.reference_weights_,
            where=self.where_,
        )[0]
        return [self._or_prior(count_votes(sums[:, 0]))]

    def _open_params(self) -> list[str]:
        is_open = {
            "width": self.kernel != "inverse" and not isinstance(self.width, Real),
            "power": len(self._powers()) > 1,
        }
        return [name for name in is_open if is_open[name]]

    def _powers(self) -> Any:
        powers = _POWERS[self.kernel] if isinstance(self.power, str) else self.power
        return checked_candidates(powers, "power")

    def _widths(self, index: Index, training: Training) -> Any:
        if isinstance(self.width, str) or self.kernel == "inverse":
            return _WIDTHS[self.kernel] * typical_gap(
                index, training.groups, voters_of(training.weights)
            )
        return checked_candidates(self.width, "width")

    def _settle(self, chosen: dict[str, Any], index: Index, training: Training) -> None:
        self.width_ = chosen.get("width") or self._widths(index, training).item()
        self.power_ = chosen.get("power") or self._powers().item()

    def _trial(self, index: Index, training: Training) -> Trial:
        widths, powers = map(np.ravel, np.meshgrid(self._widths(index, training), self._powers()))
        potentials = [Potential(self.kernel, *pair) for pair in zip(widths, powers, strict=True)]
        labels, where = training.targets[:, 0], voters_of(training.weights)

        def score(holdout: Holdout, held: Rows) -> Floats:
            sums = index.potential_sums(holdout, potentials, labels, training.weights, where=where)
            return vote_losses(sums[0], labels[held])

        most = min(_QUERIES_PER_TRIAL, _PAIRS_PER_TRIAL // len(index))
        width = len(potentials) * self._n_classes()
        return training.trial({"width": widths, "power": powers}, score, most, width)
