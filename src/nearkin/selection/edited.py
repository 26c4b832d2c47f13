"""Wilson's edited nearest neighbour rule."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Rows, Table
from nearkin.estimators.base import block_slices
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.declaring import Count, estimator
from nearkin.estimators.targets import ClassTargets
from nearkin.estimators.voting import Voting
from nearkin.search import Holdout
from nearkin.selection.base import Selector


@estimator
class EditedSelector(Selector):
    """Drop each row whose nearest other rows give another class more votes than its own.

    All rows are judged before any is dropped. A class that would vanish is kept whole. A row's
    copies have no vote on it.

    Parameters
    ----------
    n_neighbors : int, default=3
    metric : str or callable, default="euclidean"
    metric_params : dict, optional
    n_jobs : int, optional
        Threads. All cores by default.

    Attributes
    ----------
    sample_indices_ : array of int
        The rows kept, ascending.

    Examples
    --------
    >>> from nearkin import EditedSelector
    >>> X, y = [[0], [1], [2], [3], [10], [11], [12]], ["a", "b", "a", "a", "b", "b", "b"]
    >>> EditedSelector().fit(X, y).sample_indices_.tolist()
    [0, 2, 3, 4, 5, 6]
    """

    n_neighbors: Count = 3

    def _select(self, X: Table, labels: Rows, groups: ArrayLike | None) -> Rows:
        index, rows = self._index(X, labels), np.arange(len(labels))
        k, n_classes = min(self.n_neighbors, len(rows) - 1), int(labels.max()) + 1
        if n_classes == 1:
            return rows
        kept, groups = np.empty(len(rows), bool), held_out_groups(X, groups)
        voting = Voting(ClassTargets(labels[:, None], (n_classes,)))
        for part in block_slices(len(rows), max(k, n_classes)):
            votes = voting.poll(voting.nearest(index, Holdout(rows[part], groups), k)).totals()
            kept[part] = votes[np.arange(len(votes)), labels[part]] == votes.max(axis=1)
        vanished = np.bincount(labels[kept], minlength=n_classes) == 0
        return rows[kept | vanished[labels]]
