"""Whether `max_error` holds on unseen rows, and how many of them are still answered."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.model_selection import KFold

from nearkin import RejectingClassifier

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
