"""What it costs a search to count the rows that tie with the k-th neighbour."""

import timeit

import numpy as np
import pytest
import workloads

from nearkin import Index
from nearkin.search import Ballots


@pytest.mark.parametrize("name", ["letter", "skin", "Gaussian rows"])
def test_cost_of_ties(dataset, note, name):
    if name == "Gaussian rows":
        X, Q = workloads.gaussian(32, n_queries=1000)
        y = np.arange(len(X)) % 5
    else:
        X, y, Q, _ = dataset(name).split()
    classes, labels = np.unique(y, return_inverse=True)
    index, ballots = Index(X), Ballots(labels[:, None], None, len(classes))
    searches = [lambda: index.query(Q, 5), lambda: index.query_ties(Q, 5, ballots)]
    rounds = [[timeit.timeit(search, number=1) for search in searches] for _ in range(25)]
    plain, with_ties = np.min(rounds, axis=0)
    note(f"query_ties against query, {name}", ratio=float(with_ties / plain))
