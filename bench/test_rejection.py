"""Whether `max_error` holds on unseen rows, and how many of them are still answered."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.model_selection import KFold

from nearkin import AutoClassifier, KNeighborsClassifier, RejectingClassifier

SETS = [
    *("banana", "bbbp_morgan", "biodeg", "letter", "magic", "optdigits"),
    *("pendigits", "satimage", "segment", "spambase", "usps"),
]


@pytest.mark.filterwarnings("ignore:.*every query will be declined")
@pytest.mark.parametrize("max_error", [0.01, 0.05, 0.1])
@pytest.mark.parametrize("name", SETS)
def test_error_among_accepted_rows(dataset, note, name, max_error):
    X, y = dataset(name)[:2]
    y = np.unique(y, return_inverse=True)[1]
    answered = wrong = 0
    for train, test in KFold(3, shuffle=True, random_state=0).split(X):
        predicted = (
            RejectingClassifier(max_error=max_error).fit(X[train], y[train]).predict(X[test])
        )
        answered += int(np.sum(predicted != -1))
        wrong += int(np.sum((predicted != -1) & (predicted != y[test])))
    note(
        f"{name}, max_error {max_error}", answered=answered / len(y), error=wrong / (answered or 1)
    )
    assert not answered or binomtest(wrong, answered, max_error, "greater").pvalue > 0.01


def independent(random, n_rows, rare=0.5):
    """Two Gaussian classes. If they are equally common, the least possible error is 10.6%."""
    y = (random.random(n_rows) < rare).astype(int)
    return random.normal(size=(n_rows, 3)) + np.outer(y, [2.5, 0, 0]), y, None


def copies(random, n_rows):
    X, y, _ = independent(random, n_rows)
    rows = np.r_[np.arange(n_rows), np.arange(n_rows // 3).repeat(2)]
    return X[rows], y[rows], None


def oversampled(random, n_rows):
    X, y, _ = independent(random, n_rows, rare=0.2)
    rows = np.r_[np.arange(n_rows), random.choice(np.flatnonzero(y), n_rows - 2 * y.sum())]
    return X[rows], y[rows], None


def replicates(random, n_groups, size=10):
    X, y, _ = independent(random, n_groups)
    groups = np.arange(n_groups).repeat(size)
    return X[groups] + random.normal(0, 0.05, (len(groups), 3)), y[groups], groups


# How the training rows are drawn, how many, and how the new rows are.
SIMULATIONS = {
    "independent rows": (independent, 500, independent),
    "copies": (copies, 500, independent),
    "an oversampled class": (oversampled, 500, partial(independent, rare=0.2)),
    "groups": (replicates, 150, partial(replicates, size=1)),
}


@pytest.mark.filterwarnings("ignore:.*every query will be declined")
@pytest.mark.parametrize("name", SIMULATIONS)
@pytest.mark.parametrize("method", ["knn", "default"])
def test_the_limit_is_broken_no_more_often_than_the_confidence_allows(note, name, method):
    draw, size, draw_new = SIMULATIONS[name]
    n_fits = 200 if method == "knn" else 40  # the default takes ten times as long
    n_broken, answered = 0, []
    inner = (
        KNeighborsClassifier("auto", weights="distance") if method == "knn" else AutoClassifier()
    )
    model = RejectingClassifier(inner, max_error=0.08)
    for seed in range(n_fits):
        random = np.random.default_rng(seed)
        X, y, groups = draw(random, size)
        if np.isinf(model.fit(X, y, groups=groups).margin_):
            answered.append(0)
            continue
        Q, truth, _ = draw_new(random, 5000)
        predicted = model.predict(Q)
        wrong = (predicted != truth)[predicted != -1]
        n_broken += int(wrong.sum() > model.max_error * len(wrong))
        answered.append(len(wrong) / len(Q))
    note(
        f"max_error of {method} with {name}",
        fits=n_fits,
        answering=np.count_nonzero(answered),
        broken=n_broken,
        answered=np.mean(answered),
    )
    assert any(answered)
    assert n_broken <= (1 - model.confidence) * n_fits
