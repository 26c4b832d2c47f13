"""Fit plus predict on real data. A peer that only searches gets the same vote in numpy."""

import numpy as np
import peers
import pytest

import nearkin

SETS = ["letter", "satimage", "pendigits", "usps", "magic", "covertype_50k"]
CONTENDERS = [name for name in peers.CONTENDERS if name != "numpy reference"]


def classify(contender, X, y, Q):
    if contender == "nearkin":
        return nearkin.KNeighborsClassifier(10).fit(X, y).predict(Q)
    classes, labels = np.unique(y, return_inverse=True)
    votes = labels[peers.CONTENDERS[contender][1](X)(Q, 10)]
    cells = votes + len(classes) * np.arange(len(Q))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(Q) * len(classes))
    return classes[counts.reshape(len(Q), -1).argmax(axis=1)]


@pytest.mark.parametrize("contender", peers.installed(*CONTENDERS))
@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, None) for name in SETS), ("fashion_mnist", "uint8"), ("fashion_mnist", "float32")],
)
def test_fit_and_predict(race, dataset, contender, name, dtype):
    X, y, Q, truth = dataset(name).split()
    if not peers.suits(contender, X):
        pytest.skip("far slower than the other peers here")
    X, Q = (peers.native_input(contender, part.astype(dtype or part.dtype)) for part in (X, Q))
    title = f"fit and predict, {name}" + (f", {dtype}" if dtype else "")
    predicted = race(
        title, contender, lambda: classify(contender, X, y, Q), target=10 if dtype else 4
    )
    race.figures["accuracy"] = float(np.mean(predicted == truth))
