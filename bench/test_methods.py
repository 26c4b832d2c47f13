"""Accuracy, fit time and memory of every method, and the worth of the information weights."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from imblearn.under_sampling import CondensedNearestNeighbour
from sklearn import neighbors
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import nearkin as nk

SETS = [
    *("iris", "wine", "breast_cancer", "digits", "moons", "glass"),
    *("sonar", "pima", "banana", "biodeg", "vowel", "segment"),
]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
SCALED = {"metric": "seuclidean"}

# Each method, and the mean accuracy on SETS of its plain numpy prototype, to be met within a point.
DEFAULTS = {
    "k-NN": (nk.KNeighborsClassifier("auto", tie_break="nearest", **SCALED), 89.8),
    "sphere": (nk.RadiusNeighborsClassifier("auto", **SCALED), 89.5),
    "potential": (nk.PotentialClassifier(), 89.9),
    "information weights": (nk.InformationWeightClassifier(), 89.6),
    "ideal etalon": (nk.IdealEtalonClassifier(), 89.1),
    "hypersurface": (nk.HypersurfaceClassifier(), 90.2),
    "Aidarkhanov": (nk.AidarkhanovClassifier(), 90.6),
    "splitting etalons": (nk.SplittingEtalonClassifier(), 88.5),
    "perceptron": (nk.PerceptronClassifier(), 82.9),
}
VARIANTS = {
    "k-NN, square root": (nk.KNeighborsClassifier("sqrt", tie_break="nearest", **SCALED), 83.7),
    "potential, power": (nk.PotentialClassifier("power"), 90.0),
    "potential, inverse": (nk.PotentialClassifier("inverse"), 89.8),
    "information weights, literal": (nk.InformationWeightClassifier(width=np.inf, **SCALED), 67.3),
    "information weights, literal per class": (
        nk.InformationWeightClassifier(
            "dissipative", width=np.inf, metric_params={"per_class": True}
        ),
        77.1,
    ),
    "ideal etalon, sum": (nk.IdealEtalonClassifier("sum"), 87.7),
    "hypersurface, linear": (nk.HypersurfaceClassifier(1), 84.2),
    "Aidarkhanov, 4 regions": (nk.AidarkhanovClassifier(n_regions=4), None),
    "splitting etalons, condensed": (nk.SplittingEtalonClassifier(condense=True), 86.4),
    "splitting etalons, tree": (nk.SplittingEtalonClassifier(hybrid=False), 83.8),
    "perceptron, plain": (nk.PerceptronClassifier("plain"), 79.2),
    "perceptron, pocket": (nk.PerceptronClassifier("pocket"), 82.3),
}
PEERS = {
    "scikit-learn 5-NN": (make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier()), None),
    "scikit-learn SVC": (make_pipeline(StandardScaler(), SVC()), None),
}
METHODS = DEFAULTS | VARIANTS | PEERS


@pytest.fixture(scope="module")
def small_sets(dataset):
    """`small_sets(n)` yields each of SETS by name, as a stratified sample of at most n rows."""

    def each(most):
        for name in SETS:
            X, y = (
                make_moons(600, noise=0.25, random_state=0)
                if name == "moons"
                else dataset(name)[:2]
            )
            if len(X) > most:
                X, _, y, _ = train_test_split(X, y, train_size=most, stratify=y, random_state=0)
            yield name, X, np.unique(y, return_inverse=True)[1]

    return each


def accuracy(model, X, y):
    return 100 * cross_val_score(model, X, y, cv=FOLDS, error_score="raise").mean()


@pytest.mark.parametrize("method", METHODS)
def test_accuracy(small_sets, note, method):
    model, prototype = METHODS[method]
    scores = {name: accuracy(model, X, y) for name, X, y in small_sets(1500)}
    mean = np.mean(list(scores.values()))
    note(f"accuracy, {method}", mean=mean, **scores)
    assert prototype is None or mean >= prototype - 1


def test_wrong_labels_get_low_weights(small_sets, note):
    def auc(X, y, seed):
        random, n_classes = np.random.default_rng(seed), y.max() + 1
        wrong = random.permutation(len(y)) < len(y) // 10
        given = np.where(wrong, (y + random.integers(1, n_classes, len(y))) % n_classes, y)
        return roc_auc_score(wrong, -nk.InformationWeightClassifier().fit(X, given).object_weights_)

    aucs = {
        name: np.mean([auc(X, y, seed) for seed in range(3)]) for name, X, y in small_sets(1500)
    }
    mean = np.mean(list(aucs.values()))
    note("AUC for 10% wrong labels", mean=mean, **aucs)
    assert mean >= 0.9


def test_the_dissipative_metric_sees_through_noise_features(small_sets, note):
    """The target is for k-NN. Potentials suffer less from noise, and are shown beside it."""
    random = np.random.default_rng(0)
    noisy = [(np.hstack([X, random.normal(size=(len(X), 30))]), y) for _, X, y in small_sets(600)]
    gains = {}
    for method in ("k-NN", "potential"):
        means = {}
        for metric in ("seuclidean", "dissipative"):
            model = clone(DEFAULTS[method][0]).set_params(metric=metric)
            means[metric] = np.mean([accuracy(model, X, y) for X, y in noisy])
        gains[method] = means["dissipative"] - means["seuclidean"]
        note(f"30 noise features, {method}", gain=gains[method], **means)
    assert gains["k-NN"] >= 10


@pytest.mark.parametrize("method", [*DEFAULTS, *VARIANTS, "SVC in 5 folds"])
def test_fit_letter(race, dataset, method):
    """Every method should be listed above SVC."""
    X, y, X_test, y_test = dataset("letter")
    if method not in METHODS:
        race("fit letter", method, lambda: cross_val_score(SVC(), X, y, cv=5))
        return
    model = race("fit letter", method, lambda: clone(METHODS[method][0]).fit(X, y))
    race.figures["accuracy"] = model.score(X_test, y_test)


@pytest.mark.parametrize("method", DEFAULTS)
def test_accuracy_on_covertype(dataset, note, method):
    X, y, X_test, y_test = dataset("covertype_50k").split()
    score = clone(DEFAULTS[method][0]).fit(X, y).score(X_test, y_test)
    note("accuracy on a fifth of covertype_50k", **{method: 100 * score})
    assert score > np.unique(y_test, return_counts=True)[1].max() / len(y_test)


def peak_of_fit(model, X, y):
    model.fit(X, y)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@pytest.mark.parametrize("method", DEFAULTS)
def test_memory_on_covertype(dataset, note, method):
    X, y = dataset("covertype_50k")[:2]
    # A child of the small fork server does not inherit this process's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
        megabytes = child.submit(peak_of_fit, DEFAULTS[method][0], X, y).result()
    note("peak MB of a process that fits covertype_50k", **{method: megabytes})
    assert megabytes < 1000


@pytest.mark.parametrize("contender", ["nearkin", "imbalanced-learn"])
def test_condensing(race, contender):
    X, y = make_moons(3000, noise=0.3, random_state=0)
    peer = CondensedNearestNeighbour(random_state=0)
    selector = nk.CondensedSelector() if contender == "nearkin" else peer
    kept = race("condense 3,000 rows", contender, lambda: selector.fit_resample(X, y), target=100)
    errors = np.count_nonzero(neighbors.KNeighborsClassifier(1).fit(*kept).predict(X) != y)
    race.figures.update(kept=len(kept[1]), errors=errors)
