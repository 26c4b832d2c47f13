"""The public face of search: an index of references, and the reductions of distances to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Rows
from nearkin.core.limits import check_size
from nearkin.core.threads import thread_count
from nearkin.search import inputs
from nearkin.search.per_call import checked_ballots, checked_mask
from nearkin.search.searcher import Counts
from nearkin.search.space import Space
from nearkin.search.terms import Ballots, Neighbors, Potential


class Index:
    """Exact search among the rows of `X`.

    The index keeps its own copy of the data, can be pickled, and serves many threads at once.

    In every method, `Q` is rows like those of `X`, dense or sparse. The columns of a data frame
    are matched by name. `Q=None` queries each reference against the others, and a `Holdout`
    queries some of them, or leaves out whole groups.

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
    **metric_params
        The metric's parameters, such as `p`, `w`, `V`, `VI`, `labels` or `packed`.

    Examples
    --------
    >>> from nearkin import Index
    >>> Index([[0, 0], [3, 4], [6, 8]]).query([[3, 0]], k=2)
    (array([[3., 4.]]), array([[0, 1]]))
    """

    def __init__(
        self, X: Any, metric: Any = "euclidean", *, n_jobs: int | None = None, **metric_params: Any
    ) -> None:
        self.n_jobs = n_jobs
        self._space = Space.fit(X, "X", metric, metric_params, thread_count(n_jobs), own=True)
        self._space.require_square()

    def __len__(self) -> int:
        return self._space.n_references

    def __repr__(self) -> str:
        metric = self._space.metric_name or "a custom metric"
        return f"<Index of {len(self):,} rows and {self.n_features:,} features, by {metric}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs, **self._space.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = dict(state)
        self.n_jobs = saved.pop("n_jobs")
        self._space = Space.restore(**saved)

    @property
    def n_features(self) -> int:
        """The number of columns that a query must have."""
        return self._space.n_features

    @property
    def strategy(self) -> str:
        """How searches run at present. It may change with use, and never changes an answer."""
        return self._space.searcher.strategy

    @property
    def counts(self) -> Counts:
        """The pairs `screened` by a cheap bound, and those `scored` exactly, so far."""
        return self._space.searcher.counts

    def query(
        self, Q: Any = None, k: int = 1, *, where: ArrayLike | None = None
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
        queries, n_threads = self._space.queries(Q, where=where), thread_count(self.n_jobs)
        k = inputs.checked_k(k, self._space.n_references, queries.exclusion is not None)
        check_size((queries.n_rows, k), 16, "Neighbours")
        return self._space.reduce(
            queries,
            lambda searcher, points, left_out, _: searcher.nearest(points, k, left_out, n_threads),
            2 * k,
            n_threads,
        )[:2]

    def query_ties(
        self, Q: Any, k: int, ballots: Ballots, *, where: ArrayLike | None = None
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
            What each reference adds to which columns of a tally.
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
        queries, n_threads = self._space.queries(Q, where=where), thread_count(self.n_jobs)
        k = inputs.checked_k(k, self._space.n_references, queries.exclusion is not None)
        ballots = checked_ballots(ballots, self._space.n_references)
        width = 2 * k + 1 + ballots.width
        check_size((queries.n_rows, width), 8, "Neighbours")
        found = self._space.reduce(
            queries,
            lambda searcher, points, left_out, _: searcher.nearest(
                points, k, left_out, n_threads, ballots
            ),
            width,
            n_threads,
        )
        return Neighbors(*found)

    def query_radius(
        self, Q: Any, r: ArrayLike, *, where: ArrayLike | None = None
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
        queries, n_threads = self._space.queries(Q, where=where), thread_count(self.n_jobs)
        given = inputs.checked_radii(r, "r")
        if len(given) not in (1, queries.n_rows):
            raise ValueError(f"r has {len(given)} radii, but there are {queries.n_rows} queries.")
        radii = given if len(given) == queries.n_rows else given.repeat(queries.n_rows)
        return self._space.reduce(
            queries,
            lambda searcher, points, left_out, piece: searcher.within(
                points, radii[piece], left_out, n_threads
            ),
            None,
            n_threads,
        )

    def distances(self, Q: Any = None, *, where: ArrayLike | None = None) -> Floats:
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
        mask = None if where is None else checked_mask(where, len(self))
        distances = _matrix(self._space, Q, "Q", thread_count(self.n_jobs))
        if mask is not None:
            np.copyto(distances, np.inf, where=~mask)
        return distances

    def sphere_votes(
        self,
        Q: Any,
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
        queries, n_threads = self._space.queries(Q, where=where), thread_count(self.n_jobs)
        steps = inputs.checked_radii(radii, "radii")
        if not len(steps) or (steps[1:] < steps[:-1]).any():
            raise ValueError(f"radii must be one or more, in ascending order, not {steps}.")
        voters = inputs.checked_voters(labels, weights, len(self))
        check_size((queries.n_rows, len(steps), voters.n_classes), 8, "Votes")
        return self._space.reduce(
            queries,
            lambda searcher, points, left_out, _: (
                searcher.sphere_votes(points, steps, voters, left_out, n_threads),
            ),
            len(steps) * voters.n_classes,
            n_threads,
        )[0]

    def potential_sums(
        self,
        Q: Any,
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
            Terms that together are below 1e-7 of a query's total may be skipped, unless this is
            set or a weight is negative.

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
        queries, n_threads = self._space.queries(Q, where=where), thread_count(self.n_jobs)
        terms = inputs.checked_potentials(potentials)
        voters = inputs.checked_voters(labels, weights, len(self))
        check_size((queries.n_rows, len(terms), voters.n_classes), 8, "Sums")
        return self._space.reduce(
            queries,
            lambda searcher, points, left_out, _: searcher.potential_sums(
                points, terms, voters, left_out, n_threads, precise=precise
            ),
            len(terms) * (voters.n_classes + 1),
            n_threads,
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
        classes = inputs.checked_voters(labels, None, len(self)).labels
        return self._space.searcher.condense(classes, inputs.checked_order(order, len(self)))


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> Floats:
    """Compute the distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array, data frame or sparse array of shape (n_x, n_features)
        The queries.
    Y : array, data frame or sparse array of shape (n_y, n_features), optional
        The references, `X` by default. Whatever the metric learns, it learns from these.
    metric : str or callable, default="euclidean"
        As in `Index`.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
    **metric_params
        The metric's parameters.

    Returns
    -------
    array of float64, of shape (n_x, n_y)

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    n_threads = thread_count(n_jobs)
    if Y is None or Y is X:
        space = Space.fit(X, "X", metric, metric_params, n_threads, own=False)
        space.require_square()
        return _matrix(space, None, "X", n_threads)
    if X is None:
        raise TypeError("X must be rows of numbers, not None.")
    return _matrix(
        Space.fit(Y, "Y", metric, metric_params, n_threads, own=False), X, "X", n_threads
    )


def _matrix(space: Space, given: Any, name: str, n_threads: int) -> Floats:
    n_references = space.n_references
    if given is None:
        check_size((n_references, n_references), 8, "A distance matrix")
        return space.searcher.matrix(None, n_threads)
    queries = space.queries(given, name)
    check_size((queries.n_rows, n_references), 8, "A distance matrix")

    def reduction(searcher: Any, points: Any, *_: Any) -> tuple[Floats]:
        return (searcher.matrix(points, n_threads),)

    # Pieces cost a copy of the matrix, which repays only if the queries are the larger.
    if isinstance(queries.table, np.ndarray) and space.n_features <= n_references:
        return space.reduce_piece(queries, slice(0, queries.n_rows), reduction, n_threads)[0]
    return space.reduce(queries, reduction, n_references, n_threads)[0]
