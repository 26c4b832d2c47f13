"""Comparing every method, against scikit-learn's grid search for k-NN alone."""

import pytest
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier

from nearkin import compare

GRID = {
    "n_neighbors": range(1, 31),
    "weights": ["uniform", "distance"],
    "metric": ["euclidean", "manhattan"],
}


@pytest.mark.parametrize("contender", ["nearkin", "GridSearchCV"])
def test_compare(race, dataset, contender):
    X, y = dataset("biodeg")[:2]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    runs = {
        "nearkin": lambda: compare(X, y),
        "GridSearchCV": lambda: GridSearchCV(KNeighborsClassifier(), GRID, cv=folds).fit(X, y),
    }
    # Nine methods may take five times as long as the search for one.
    found = race("compare, biodeg", contender, runs[contender], target=0.2)
    assert contender != "nearkin" or not found.failures
