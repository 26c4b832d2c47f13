"""The estimators: published accuracies, automatic choices, and the cost of a call."""

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split

import nearkin

LIBRARIES = {"nearkin": nearkin, "scikit-learn": neighbors}
CHOICE_SETS = [
    *("biodeg", "mdrr", "dhfr", "sonar", "glass", "pima"),
    *("spambase", "segment", "banana", "magic", "letter", "satimage"),
]
# From optdigits.names, by Alpaydin and Kaynak, for k = 1 to 11.
OPTDIGITS = [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89]


def automatic():
    return nearkin.KNeighborsClassifier(
        "auto", weights="distance", metric="auto", tie_break="nearest"
    )


def test_published_accuracies_on_optdigits(dataset, note):
    X, y, X_test, y_test = dataset("optdigits")
    models = (nearkin.KNeighborsClassifier(k, equidistant="first").fit(X, y) for k in range(1, 12))
    found = [round(100 * model.score(X_test, y_test), 2) for model in models]
    note("optdigits, k = 1 to 11", accuracy=found)
    assert found == OPTDIGITS


def test_published_accuracy_on_vowel(dataset, note):
    X, y, X_test, y_test = dataset("vowel")
    right = int(
        (
            nearkin.KNeighborsClassifier(1, equidistant="first").fit(X, y).predict(X_test) == y_test
        ).sum()
    )
    note("vowel, 1-NN", right=right, of=len(y_test))
    assert right == 260  # Robinson's figure


def test_accuracy_of_the_automatic_metric_and_k(dataset, note):
    folds, scores = StratifiedKFold(5, shuffle=True, random_state=0), []
    for name in CHOICE_SETS:
        X, y = dataset(name)[:2]
        if len(X) > 1500:
            X, _, y, _ = train_test_split(X, y, train_size=1500, stratify=y, random_state=0)
        models = automatic(), neighbors.KNeighborsClassifier()
        scores.append([100 * cross_val_score(model, X, y, cv=folds).mean() for model in models])
        note(f"automatic k-NN, {name}", accuracy=scores[-1][0], scikit_learn_default=scores[-1][1])
    ours, theirs = np.mean(scores, axis=0)
    note("automatic k-NN, mean", accuracy=ours, scikit_learn_default=theirs, target=84.1)
    assert ours >= 84.1


@pytest.mark.parametrize("contender", ["nearkin", "GridSearchCV"])
def test_choosing_k(race, dataset, contender):
    X, y = dataset("letter")[:2]
    candidates = range(1, 31)

    def choose():
        if contender == "nearkin":
            return nearkin.KNeighborsClassifier(candidates).fit(X, y).n_neighbors_
        search = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": candidates})
        return search.fit(X, y).best_params_["n_neighbors"]

    race.figures["k"] = race("choosing k from 1 to 30, letter", contender, choose, target=40)


@pytest.mark.parametrize("n_rows", [100_000, 1_000_000])
def test_choosing_on_many_rows(race, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 16))
    y = X[:, 0] * X[:, 1] + rng.normal(size=n_rows) / 4 > 0
    title = f"automatic metric and k, {n_rows:,} x 16"
    model = race(title, "nearkin", lambda: automatic().fit(X, y))
    race.figures.update(k=model.n_neighbors_, metric=model.metric_)


@pytest.mark.parametrize("contender", LIBRARIES)
def test_predict_one_row(race, dataset, contender):
    X, y = dataset("iris")[:2]
    model = LIBRARIES[contender].KNeighborsClassifier(10).fit(X, y)
    race("predict on one row, iris", contender, lambda: model.predict(X[:1]), target=8)


@pytest.mark.parametrize("contender", LIBRARIES)
def test_fit_and_predict_on_iris(race, dataset, contender):
    X, y = dataset("iris")[:2]
    kind = LIBRARIES[contender].KNeighborsClassifier
    race("fit and predict, iris", contender, lambda: kind(10).fit(X, y).predict(X), target=2)
