"""Kernel density estimation: a sum of potentials, divided by the volume under one."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin.core.arrays import Floats, dense
from nearkin.estimators.declaring import Count, PerRow, Positive, Range, Seed, estimator
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.inputs import check_sample_weight
from nearkin.metrics import MetricLike
from nearkin.neighbors.queries import Algorithm
from nearkin.search import Data, Potential, Queries

_KERNELS = {  # at a bandwidth of 1
    "gaussian": Potential("exponential", math.sqrt(2), 2),
    "exponential": Potential("exponential"),
    "tophat": Potential("tophat"),
    "epanechnikov": Potential("cap", power=2),
    "linear": Potential("cap"),
    "cosine": Potential("cosine"),
}
_ROUGH = 1e-5  # the relative error of potential sums that are not precise


@estimator
class KernelDensity(IndexedEstimator):
    """Estimates a density as the mean of a kernel around each training row.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman", default=1.0
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}
    metric : str or callable, default="euclidean"
        Any metric of `Index`. The density integrates to 1 only under the Euclidean one.
    rtol : float, default=0
        From 1e-5 on, the rows too far away to change the result by so much may be skipped.
    algorithm, atol, breadth_first, leaf_size
        Checked, and otherwise ignored.
    metric_params : dict, optional
    n_jobs : int, optional
        The number of threads; every core by default.

    Attributes
    ----------
    bandwidth_ : float

    Examples
    --------
    >>> model = KernelDensity(kernel="tophat").fit([[0], [1]])
    >>> np.exp(model.score_samples([[0.5], [1.5], [9]])).round(6)
    array([0.5 , 0.25, 0.  ])
    """

    _: KW_ONLY
    bandwidth: Positive | Literal["scott", "silverman"] = 1.0
    algorithm: Algorithm = "auto"
    kernel: Literal["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"] = (
        "gaussian"
    )
    metric: MetricLike = "euclidean"
    atol: Annotated[float, Range(0)] = 0
    rtol: Annotated[float, Range(0)] = 0
    breadth_first: bool = True
    leaf_size: Count = 40
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None

    _saved = ("bandwidth_", "rows_", "weights_")

    def fit(self, X: Data, y: object = None, sample_weight: PerRow = None) -> Self:
        """Keep the rows of `X`, each with its `sample_weight`. `y` is ignored."""
        self.rows_ = self._fit_unsupervised(X).copy()
        n_rows, n_features = self.rows_.shape
        self.weights_ = check_sample_weight(sample_weight, n_rows)
        if isinstance(self.bandwidth, str):
            size = n_rows if self.bandwidth == "scott" else n_rows * (n_features + 2) / 4
            self.bandwidth_ = float(size ** (-1 / (n_features + 4)))
        else:
            self.bandwidth_ = self.bandwidth
        return self

    def score_samples(self, X: Queries) -> Floats:
        """Return the logarithm of the density at each query."""
        queries, shape = self._checked(X), _KERNELS[self.kernel]
        potential = shape._replace(width=shape.width * self.bandwidth_)
        one_class = np.zeros(len(self.index_), np.intp)
        precise = self.rtol < _ROUGH and not potential.is_compact  # which skips only zeros
        sums, log_scales = self.index_.potential_sums(
            queries, [potential], one_class, self.weights_, precise=precise
        )
        total = len(one_class) if self.weights_ is None else self.weights_.sum()
        with np.errstate(divide="ignore"):
            log_means = np.log(sums[:, 0, 0] / total) + log_scales[:, 0]
        return log_means - _log_volume(potential, self.n_features_in_)

    def score(self, X: Queries, y: object = None) -> float:
        """Return the log-likelihood of the rows. `y` is ignored."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Draw new rows from the density, whose kernel must be "gaussian" or "tophat"."""
        check_is_fitted(self)
        if self.kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(f"Rows cannot be drawn from the {self.kernel} kernel.")
        random = check_random_state(random_state)
        edges = np.cumsum(np.ones(len(self.index_)) if self.weights_ is None else self.weights_)
        centres = dense(self.rows_[edges.searchsorted(random.uniform(size=n_samples) * edges[-1])])
        steps = random.normal(size=centres.shape)
        if self.kernel == "tophat":  # a ball's volume grows as the radius to this power
            radii = random.uniform(size=(n_samples, 1)) ** (1 / centres.shape[1])
            steps *= radii / np.linalg.norm(steps, axis=1, keepdims=True)
        return centres + self.bandwidth_ * steps


def _log_volume(potential: Potential, n: int) -> float:
    """Return the logarithm of the potential's integral over a Euclidean space of n dimensions."""
    kernel, width, power = potential
    ball = n * math.log(math.sqrt(math.pi) * width) - math.lgamma(n / 2 + 1)
    if kernel == "exponential":
        return ball + math.lgamma(n / power + 1)
    if kernel == "cap":
        return ball + math.log(power / (n + power))
    if kernel == "cosine":  # term by term of its Taylor series
        terms = ((-1) ** j * (math.pi / 2) ** (2 * j) / math.factorial(2 * j) for j in range(14))
        return ball + math.log(math.fsum(term * n / (n + 2 * j) for j, term in enumerate(terms)))
    return ball
