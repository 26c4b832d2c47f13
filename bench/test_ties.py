"""What it costs a search to count the rows that tie with the k-th neighbour."""

import timeit

import numpy as np
import pytest
import workloads

from nearkin import Index, KNeighborsClassifier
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


@pytest.mark.parametrize("contender", ["nearkin", "first"])
@pytest.mark.parametrize("name", ["letter", "skin", "gaussian"])
def test_sharing_ties(race, dataset, contender, name):
    if name == "gaussian":
        rows = np.random.default_rng(0).normal(size=(25_000, 16))
        X, y, Q = rows[:20_000], rows[:20_000].argmax(axis=1), rows[20_000:]
    else:
        X, y, Q, _ = dataset(name).split()
    rule = "share" if contender == "nearkin" else "first"
    model = KNeighborsClassifier(10, equidistant=rule)
    race(f"sharing ties, {name}", contender, lambda: model.fit(X, y).predict(Q), target=0.83)
