"""The public face of search: an index of references, and the reductions of distances to them."""

import threading
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nearkin.core.arrays import Array, Floats, Rows, Table, stored
from nearkin.core.inputs import Checked
from nearkin.core.threads import thread_count
from nearkin.metrics import Metric, MetricLike, require_distance
from nearkin.search import arguments
from nearkin.search.holdout import Holdout
from nearkin.search.references import Data, Queries, References
from nearkin.search.terms import Ballots, Counts, Neighbors, Potential


class Index:
    """Exact search among the rows of `X`.

    The index keeps its own copy of the data, can be pickled, and serves many threads at once.

    In every method, `Q` is rows like those of `X`, dense or sparse. The columns of a data frame
    are matched by name. `Q=None` queries each reference against the others, and a `Holdout`
    queries some of them, or leaves out whole groups.

    Rows are numbered from 0, and keep their numbers through `add` and `remove`. Whatever is given
    for each reference, such as `where` or `labels`, has a value for each number below `next_row`.

    Parameters
    ----------
    X : array, data frame or sparse array of shape (n_references, n_features)
        The references. With ``metric="precomputed"``, the distances among them.
    metric : str or callable, default="euclidean"
        One of `nearkin.metrics.METRIC_NAMES`, another of SciPy's or scikit-learn's names for it,
        a function of two rows, or what `nearkin.metrics.fit_metric` returned for these rows.
        Whatever a metric learns, it learns from `X` alone.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
    copy : bool, default=True
        If False, the index reads `X` where it lies, and `X` must not change. That takes an array or
        memory map in C order, of a dtype that the kernels read, and a metric that maps no rows.
    **metric_params
        The metric's parameters, such as `p`, `w`, `V`, `VI`, `labels` or `packed`.

    Examples
    --------
    >>> from nearkin import Index
    >>> Index([[0, 0], [3, 4], [6, 8]]).query([[3, 0]], k=2)
    (array([[3., 4.]]), array([[0, 1]]))
    """

    _references: References
    _changing: threading.Lock

    def __init__(
        self,
        X: Data,
        metric: MetricLike = "euclidean",
        *,
        n_jobs: int | None = None,
        copy: bool = True,
        **metric_params: object,
    ) -> None:
        references = References.fit(X, "X", metric, metric_params, thread_count(n_jobs), own=copy)
        references.require_square()
        given = X.table if isinstance(X, Checked) else X
        if not (copy or np.may_share_memory(stored(references.searcher.references), given)):
            raise ValueError(
                "copy=False takes an array in C order, of a dtype that the kernels read, and a "
                "metric that does not map its rows. These rows would have to be copied."
            )
        self._hold(references, n_jobs)

    def __len__(self) -> int:
        return self._references.n_references

    def __repr__(self) -> str:
        metric = self._references.metric_name or "a custom metric"
        return f"<Index of {len(self):,} rows and {self.n_features:,} features, by {metric}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs, **self._references.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = dict(state)
        n_jobs = saved.pop("n_jobs")
        self._hold(References.restore(**saved), n_jobs)

    @property
    def n_features(self) -> int:
        """The number of columns that a query must have."""
        return self._references.n_features

    @property
    def next_row(self) -> int:
        """The number that the next row will get. It is `len(index)` until rows are removed."""
        return self._references.n_numbers

    @property
    def rows(self) -> Rows:
        """The numbers of the references, ascending."""
        return self._references.rows

    @property
    def fitted_metric(self) -> Metric:
        """The metric with all that it has learnt. Another index takes it as its `metric`."""
        return self._references.metric

    @property
    def points(self) -> Table:
        """The references in the metric's own space. They must not be changed."""
        return self._references.searcher.references

    @property
    def strategy(self) -> str:
        """How searches run at present. It may change with use, and never changes an answer."""
        return self._references.searcher.strategy

    @property
    def counts(self) -> Counts:
        """The pairs `screened` by a cheap bound, and those `scored` exactly, so far."""
        return self._references.searcher.counts

    def add(self, X: Data) -> Rows:
        """Add references. The metric stays as it was fitted.

        A search in another thread sees the index before a change or after it, never between.

        Parameters
        ----------
        X : array, data frame or sparse array of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows,)
            Their row numbers, which follow all that were given out before.

        Examples
        --------
        >>> index = Index([[0], [9]])
        >>> index.add([[4], [5]])
        array([2, 3])
        """
        with self._changing:
            before = self._references
            self._references = before.with_rows(X, thread_count(self.n_jobs))
            return np.arange(before.n_numbers, self.next_row)

    def remove(self, rows: ArrayLike) -> None:
        """Remove references. The others keep their numbers, and none is used again.

        Parameters
        ----------
        rows : int or array of int
            If one is not in the index, that is an error, and none is removed.

        Examples
        --------
        >>> index = Index([[0], [1], [9]])
        >>> index.remove([0])
        >>> index.query([[0]])
        (array([[1.]]), array([[1]]))
        """
        with self._changing:
            n_threads = thread_count(self.n_jobs)
            self._references = self._references.without_rows(np.atleast_1d(rows), n_threads)

    def prepare(self) -> Self:
        """Build now what use would build later, so that no search has to wait. Returns the index.

        Changes keep an index prepared. One that was saved and loaded must be prepared again.
        """
        self._references.searcher.prepare(thread_count(self.n_jobs))
        return self

    def snapshot(self) -> Self:
        """Return the index as it is now. That copies no rows, and later changes affect only one.

        It keeps `next_row` still for a thread that builds a mask while another adds rows.
        """
        other = object.__new__(type(self))
        other._hold(self._references, self.n_jobs)
        return other

    def query(
        self, Q: Queries = None, k: int = 1, *, where: ArrayLike | None = None
    ) -> tuple[Floats, Rows]:
        """Find the k nearest references of each query.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries.
        k : int, default=1
            The number of neighbours.
        where : array of bool, of shape (n_references,), optional
            The references to use. All of them by default.

        Returns
        -------
        distances, rows : arrays of shape (n_queries, k)
            Sorted by (distance, row). If `where` or a `Holdout` leaves fewer than k
            references, the last places hold distance inf and row -1.

        Examples
        --------
        >>> Index([[2], [2], [9]]).query(k=1)[1].ravel()
        array([1, 0, 0])
        """
        return self.query_ties(Q, k, None, where=where)[:2]

    def query_ties(
        self, Q: Queries, k: int, ballots: Ballots | None, *, where: ArrayLike | None = None
    ) -> Neighbors:
        """Find the k nearest references, and sum up the others that are as far as the k-th.

        Row order decides which of those tied rows `query` lists. With the tally, a vote can treat
        them all alike.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries.
        k : int
            The number of neighbours.
        ballots : nearkin.search.Ballots
            What each reference adds to which columns of a tally. With None, ties are not counted.
        where : array of bool, of shape (n_references,), optional
            The references to use. All of them by default.

        Returns
        -------
        nearkin.search.Neighbors
            `distances` and `rows` as from `query`. For each query, `n_unlisted` counts the other
            references at the k-th distance, and `tally` sums their ballots.

        Examples
        --------
        >>> from nearkin.search import Ballots
        >>> classes = Ballots(cells=np.array([[0], [1], [1], [0]]), amounts=None, width=2)
        >>> found = Index([[1], [-1], [1], [5]]).query_ties([[0]], 1, classes)
        >>> found.rows, found.n_unlisted, found.tally
        (array([[0]]), array([2]), array([[0., 2.]]))
        """
        references = self._references
        k = arguments.checked_k(k, references.n_references, Q is None or isinstance(Q, Holdout))
        width = 2 * k
        if ballots is not None:
            ballots = arguments.checked_ballots(ballots, references.n_numbers)
            width += 1 + ballots.width
        return references.reduce(
            lambda searcher, piece: searcher.nearest(piece, k, ballots),
            width,
            Q,
            where,
            self.n_jobs,
        )

    def query_radius(
        self, Q: Queries, r: ArrayLike, *, where: ArrayLike | None = None
    ) -> tuple[Floats, Rows, Rows]:
        """Find the references within a radius of each query, the boundary included.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries.
        r : float or array of shape (n_queries,)
            The radius.
        where : array of bool, of shape (n_references,), optional
            The references to use. All of them by default.

        Returns
        -------
        distances, rows : 1-D arrays
            Query i owns ``offsets[i]:offsets[i + 1]``, sorted by (distance, row).
        offsets : array of shape (n_queries + 1,)

        Examples
        --------
        >>> Index([[3, 4], [9, 9]]).query_radius([[0, 0], [-9, -9]], 5)
        (array([5.]), array([0]), array([0, 1, 1]))
        """
        radii = arguments.checked_radii(r, "r", self._references.signed)
        distances, rows, offsets = self._references.reduce(
            lambda searcher, piece: searcher.within(piece), 1, Q, where, self.n_jobs, radii
        )
        return distances, rows, offsets

    def distances(self, Q: Queries = None, *, where: ArrayLike | None = None) -> Floats:
        """Compute the distance from each query to every reference.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries. Here nothing is left out, so None gives the full square matrix.
        where : array of bool, of shape (n_references,), optional
            The references to use. The columns of the others hold inf.

        Returns
        -------
        array of shape (n_queries, n_references)

        Examples
        --------
        >>> Index([[0, 0], [3, 4]], "manhattan").distances([[1, 1]])
        array([[2., 5.]])
        """
        references = self._references
        mask, distances = references.mask_of(where), references.matrix(Q, "Q", self.n_jobs)
        if mask is not None:
            np.copyto(distances, np.inf, where=~mask)
        return distances

    def sphere_votes(
        self,
        Q: Queries,
        radii: ArrayLike,
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        where: ArrayLike | None = None,
    ) -> Floats:
        """Count each class's votes within each radius, without storing the pairs.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries.
        radii : array of shape (n_radii,)
            In ascending order.
        labels : array of int, of shape (n_references,)
            Each reference's class, counted from 0.
        weights : array of shape (n_references,), optional
            Each reference's vote, 1 by default.
        where : array of bool, of shape (n_references,), optional
            The references to use. All of them by default.

        Returns
        -------
        array of shape (n_queries, n_radii, n_classes)

        Examples
        --------
        >>> Index([[0], [1], [2]]).sphere_votes([[0]], [1, 2], labels=[0, 1, 1])
        array([[[1., 1.],
                [1., 2.]]])
        """
        labels, n_classes, weights = arguments.checked_voters(labels, weights, self.next_row)
        ballots = Ballots(labels[:, None], None if weights is None else weights[:, None], n_classes)
        return self.sphere_tallies(Q, radii, ballots, where=where)

    def sphere_tallies(
        self, Q: Queries, radii: ArrayLike, ballots: Ballots, *, where: ArrayLike | None = None
    ) -> Floats:
        """Sum the ballots of the references within each radius, without storing the pairs.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries.
        radii : array of shape (n_radii,)
            In ascending order.
        ballots : nearkin.search.Ballots
            What each reference adds to which columns of a tally. Amounts must be finite.
        where : array of bool, of shape (n_references,), optional
            The references to use. All of them by default.

        Returns
        -------
        array of shape (n_queries, n_radii, ballots.width)

        Examples
        --------
        >>> from nearkin.search import Ballots
        >>> count_and_sum = Ballots([[0, 1]] * 3, amounts=[[1, 10], [1, 20], [1, 60]], width=2)
        >>> Index([[0], [1], [2]]).sphere_tallies([[0]], [1], count_and_sum)
        array([[[ 2., 30.]]])
        """
        steps = arguments.checked_radii(radii, "radii", self._references.signed)
        if not len(steps) or (steps[1:] < steps[:-1]).any():
            raise ValueError(f"radii must be one or more, in ascending order, not {steps}.")
        references = self._references
        ballots = arguments.checked_ballots(ballots, references.n_numbers)
        if ballots.amounts is not None and not np.isfinite(ballots.amounts).all():
            raise ValueError("The ballots' amounts must be finite.")
        return references.reduce(
            lambda searcher, piece: searcher.sphere_tallies(piece, steps, ballots),
            len(steps) * ballots.width,
            Q,
            where,
            self.n_jobs,
        )

    def potential_sums(
        self,
        Q: Queries,
        potentials: Sequence[Potential],
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        where: ArrayLike | None = None,
        precise: bool = False,
    ) -> tuple[Floats, Floats]:
        """Sum each potential over each class, from one pass over the distances.

        Parameters
        ----------
        Q : array of shape (n_queries, n_features), Holdout or None
            The queries.
        potentials : sequence of Potential
            The functions of distance to sum.
        labels : array of int, of shape (n_references,)
            Each reference's class, counted from 0.
        weights : array of shape (n_references,), optional
            A factor for each reference's term, 1 by default.
        where : array of bool, of shape (n_references,), optional
            The references to use. All of them by default.
        precise : bool, default=False
            Unless this is set or a weight is negative, terms that together are below 1e-7 of a
            query's total may be skipped, and distances may be taken in float32. Each class's
            share of the total stays within 1e-5.

        Returns
        -------
        sums : array of shape (n_queries, n_potentials, n_classes)
        log_scales : array of shape (n_queries, n_potentials)
            The true sums are ``sums * exp(log_scales)``, split so that none underflows.

        Examples
        --------
        >>> index = Index([[1], [3]])
        >>> sums, log_scales = index.potential_sums([[0]], [Potential("power", 1, 2)], [0, 1])
        >>> (sums * np.exp(log_scales)).round(3)
        array([[[0.5, 0.1]]])
        """
        terms = arguments.checked_potentials(potentials)
        references = self._references
        require_distance(references.metric, "A potential")
        voters = arguments.checked_voters(labels, weights, references.n_numbers)
        return references.reduce(
            lambda searcher, piece: searcher.potential_sums(piece, terms, voters, precise),
            len(terms) * (voters.n_classes + 1),
            Q,
            where,
            self.n_jobs,
        )

    def condense(self, labels: ArrayLike, order: ArrayLike) -> Rows:
        """Find Hart's condensed subset, whose nearest row has the right label for every other.

        Parameters
        ----------
        labels : array of int, of shape (n_references,)
            Each reference's class, counted from 0.
        order : array of int, of shape (n_references,)
            The order in which each sweep visits the references.

        Returns
        -------
        array of int
            The rows kept, ascending.

        Examples
        --------
        >>> Index([[0], [1], [8], [9]]).condense([0, 0, 1, 1], order=[0, 1, 2, 3])
        array([0, 2])
        """
        references = self._references
        require_distance(references.metric, "Condensing")
        classes = arguments.checked_voters(labels, None, references.n_numbers).labels
        if not len(rows := references.rows):
            return rows
        return references.searcher.condense(classes, arguments.checked_order(order, rows))

    def _hold(self, references: References, n_jobs: int | None) -> None:
        self.n_jobs, self._references = n_jobs, references
        self._changing = threading.Lock()  # searches never take it


def pairwise_distances(
    X: Data,
    Y: Data | None = None,
    metric: MetricLike = "euclidean",
    *,
    dtype: DTypeLike = np.float64,
    n_jobs: int | None = None,
    **metric_params: object,
) -> Array:
    """Compute the distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array, data frame or sparse array of shape (n_x, n_features)
        The queries.
    Y : array, data frame or sparse array of shape (n_y, n_features), optional
        The references, `X` by default. Whatever the metric learns, it learns from these.
    metric : str or callable, default="euclidean"
        As in `Index`.
    dtype : {np.float64, np.float32}, default=np.float64
        float32 takes half the memory, and for Euclidean and cosine distances about half the time.
        Each is then within 2e-5 of its true value, relatively, and equal rows are still at 0.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
    **metric_params
        The metric's parameters.

    Returns
    -------
    array of `dtype`, of shape (n_x, n_y)

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    n_threads, narrow = thread_count(n_jobs), np.dtype(dtype) == np.float32
    if Y is None or Y is X:
        references = References.fit(X, "X", metric, metric_params, n_threads, own=False)
        references.require_square()
        return references.matrix(None, "X", n_threads, narrow=narrow)
    if X is None:
        raise TypeError("X must be rows of numbers, not None.")
    references = References.fit(Y, "Y", metric, metric_params, n_threads, own=False)
    return references.matrix(X, "X", n_threads, narrow=narrow)
