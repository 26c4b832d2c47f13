import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from systems import imblearn

from nearkin import RejectingClassifier, evaluate
from nearkin.estimators.wrapped import fit_any

ROWS = np.arange(60)
X, y, WEIGHTS, GROUPS = ROWS[:, None] * 1.0, ROWS % 3 == 0, ROWS + 1.0, ROWS % 10


class Witness(ClassifierMixin, BaseEstimator):
    """Fails unless each row comes with its own group and weight, and groups are held out whole."""

    def __init__(self, weighted=True):
        self.weighted = weighted

    def fit(self, X, y, sample_weight=None, groups=None):
        assert groups.tolist() == (X[:, 0] % 10).tolist()
        assert not self.weighted or sample_weight.tolist() == (X[:, 0] + 1).tolist()
        self.classes_, self.groups_ = np.unique(y), groups
        return self

    def predict(self, X):
        assert not np.isin(X[:, 0] % 10, self.groups_).any()
        return np.zeros(len(X), bool)


def search(model, **options):
    return GridSearchCV(model, {}, error_score="raise", **options)


def sampled(sampler, model):
    return imblearn("pipeline").make_pipeline(getattr(imblearn("over_sampling"), sampler)(), model)


WRAPPERS = {
    "pipeline": lambda model: make_pipeline(FunctionTransformer(), "passthrough", model),
    "sampler": lambda model: sampled("RandomOverSampler", model),
    "search": search,
    "search by groups": lambda model: search(model, cv=GroupKFold(3), scoring="accuracy"),
    "search of a pipeline": lambda model: search(make_pipeline(FunctionTransformer(), model)),
    "pipeline of a search": lambda model: make_pipeline(FunctionTransformer(), search(model)),
}


@pytest.mark.filterwarnings("ignore:.*every query will be declined")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_groups_and_weights_reach_the_classifier(wrap, routing):
    with config_context(enable_metadata_routing=routing):
        model = RejectingClassifier(wrap(Witness()), 0.1).fit(X, y, WEIGHTS, GROUPS)
        assert model.margin_ == np.inf
        assert evaluate(wrap(Witness(weighted=False)), X, y, GROUPS).accuracy == 2 / 3


def test_weights_reach_a_transformer():
    model = make_pipeline(StandardScaler(), RejectingClassifier())
    assert fit_any(model, X, y, WEIGHTS, None)[0].mean_ == np.average(ROWS, weights=WEIGHTS)


def test_weights_are_never_dropped_in_silence():
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    with pytest.raises(TypeError, match="sample_weight"):
        fit_any(clone(model), X, y, WEIGHTS, None)


def test_a_sampler_that_drops_weights_is_named():
    model = sampled("SMOTE", make_pipeline(StandardScaler(), KNeighborsClassifier()))
    with pytest.warns(UserWarning, match="SMOTE makes new rows.* no sample_weight"):
        fit_any(model, X, y, WEIGHTS, None)
