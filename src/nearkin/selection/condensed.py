"""Hart's condensed nearest neighbour rule."""

from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from nearkin.core.arrays import Rows, Table
from nearkin.estimators.declaring import Seed, estimator
from nearkin.selection.base import Selector


@estimator
class CondensedSelector(Selector):
    """Keep a subset in which the nearest row classifies every training row rightly.

    It starts with one row of each class, and adds each row that the subset misclassifies until
    there is none. Only a row that coincides with one of another class can stay wrong.

    Parameters
    ----------
    metric : str or callable, default="euclidean"
    metric_params : dict, optional
    random_state : int, RandomState or None, default=0
        Seeds the order in which the rows are visited.
    n_jobs : int, optional
        Threads. All cores by default.

    Attributes
    ----------
    sample_indices_ : array of int
        The rows kept, ascending.

    Examples
    --------
    >>> from nearkin import CondensedSelector
    >>> X, y = [[0], [1], [2], [10], [11], [12]], ["a", "a", "a", "b", "b", "b"]
    >>> CondensedSelector().fit_resample(X, y)[1]
    ['a', 'b']
    """

    _: KW_ONLY
    random_state: Seed = 0

    def _select(self, X: Table, labels: Rows, groups: ArrayLike | None) -> Rows:
        order = check_random_state(self.random_state).permutation(np.arange(len(labels)))
        return self._index(X, labels).condense(labels, order)
