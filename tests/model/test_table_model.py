import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, TableClassifier, TableRegressor

RANDOM = np.random.default_rng(0)
COLOURS = RANDOM.choice(["red", "green", "blue"], 200)
FRAME = pd.DataFrame(
    {"PatientID": range(1, 201), "colour": COLOURS, "income": RANDOM.normal(5e4, 1e4, 200)}
)
LABELS = np.where(COLOURS == "red", "ripe", "raw")


@parametrize_with_checks(
    [TableClassifier(KNeighborsClassifier()), TableRegressor(KNeighborsRegressor())],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "A weight is no count of neighbours."
        for form in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(1), LogisticRegression()])
def test_a_word_can_decide_the_label(estimator):
    assert cross_val_score(TableClassifier(estimator), FRAME, LABELS, cv=2).min() >= 0.98


def test_an_id_does_not_give_away_sorted_labels():
    labels = np.repeat(["a", "b"], 100)
    assert nearkin.evaluate(TableClassifier(KNeighborsClassifier()), FRAME, labels).accuracy < 0.62


def test_a_named_metric_gets_the_numbers_unchanged():
    model = TableClassifier(KNeighborsClassifier(metric="euclidean")).fit(FRAME, LABELS)
    assert np.array_equal(model.encode(FRAME).features[:, 0], FRAME["income"])


def test_a_table_of_numbers_is_classified_as_its_array_is():
    X, y = RANDOM.lognormal(size=(60, 4)), np.arange(60) % 2
    knn = KNeighborsClassifier(3, weights="distance")
    shares = TableClassifier(knn).fit(pd.DataFrame(X), y).predict_proba(pd.DataFrame(X + 0.1))
    assert np.array_equal(shares, knn.fit(X, y).predict_proba(X + 0.1))


def test_nan_euclidean_sees_the_gaps():
    model = TableRegressor(KNeighborsRegressor(1, metric="nan_euclidean"))
    model.fit([[0, 0], [5, 1], [6, 2], [np.nan, 9]], [1, 2, 3, 4])
    assert model.predict([[np.nan, 0.4]]).tolist() == [1]  # the median, 5, would give 2


def test_tanimoto_names_a_cell_that_is_no_bit():
    model = TableClassifier(KNeighborsClassifier(1, metric="tanimoto"))
    with pytest.raises(ValueError, match='row 1, column "b" is 2, but the metric'):
        model.fit(pa.table({"a": [0, 1], "b": [1, 2]}), [0, 1])


def test_sparse_rows_are_classified_sparse():
    X = sparse.random_array((30, 200), density=0.1, format="csr", random_state=0)
    model = TableClassifier(KNeighborsClassifier(1, metric="cosine")).fit(X, np.arange(30) % 3)
    assert sparse.issparse(model.encode(X).features)
    assert model.predict(X).tolist() == [0, 1, 2] * 10


def test_an_unseen_category_is_answered_but_out_of_domain_and_so_declined():
    queries = pd.DataFrame({"colour": ["red", "pink"], "income": 5e4})
    model = TableClassifier(KNeighborsClassifier()).fit(FRAME, LABELS)
    assert model.out_of_domain(queries).tolist() == [False, True]
    assert set(model.predict(queries)) <= {"raw", "ripe"}
    model.set_params(estimator=nearkin.RejectingClassifier(KNeighborsClassifier(), margin=0))
    assert model.fit(FRAME, LABELS).predict(queries).tolist() == ["ripe", "rejected"]


def test_the_model_tells_its_columns():
    frame = FRAME.assign(flag=LABELS == "ripe", income=FRAME["income"].mask(FRAME.index < 3))
    model = TableClassifier(KNeighborsClassifier()).fit(frame, pd.Series(LABELS, name="state"))
    assert (model.leaks_, model.gaps_, model.n_rows_) == (["flag"], {"income": 3}, 200)
    features = {"colour": 1, "income": 1, "flag": 1}
    assert model.layout == (list(frame), features, "state", ["PatientID"], True)


def test_explain_takes_a_raw_frame():
    model = TableClassifier(KNeighborsClassifier(1)).fit(FRAME, LABELS)
    assert nearkin.explain(model, FRAME[5:7], ids=FRAME["PatientID"]).id.tolist() == [6, 7]


@pytest.mark.parametrize(("kind", "y"), [(TableClassifier, LABELS), (TableRegressor, FRAME.index)])
def test_a_saved_model_gives_the_same_answers(kind, y, tmp_path):
    model = kind(na=["n.d."]).fit(FRAME, y)
    nearkin.save(model, tmp_path / "model")
    queries = pd.DataFrame({"colour": ["RED", "pink", None], "income": ["n.d.", "$41,000", "7"]})
    loaded = nearkin.load(tmp_path / "model", kind)
    assert np.array_equal(loaded.predict(queries), model.predict(queries))


def test_a_failed_fit_leaves_the_earlier_model():
    model = TableClassifier(KNeighborsClassifier(1)).fit(FRAME, LABELS)
    with pytest.raises(ValueError, match="Unknown label type"):
        model.fit(FRAME[["income"]], FRAME["income"])
    assert np.array_equal(model.predict(FRAME), LABELS)


def test_a_model_of_plain_numbers_has_no_medians():
    bare = KNeighborsClassifier(1).fit(pd.DataFrame({"a": [0, 9], "b": [0, 9]}), ["low", "high"])
    model = nearkin.TableModel.of(bare)
    assert model.predict(pa.table({"B": ["8"], "a": ["7"]})).tolist() == ["high"]
    with pytest.raises(ValueError, match='row 0, column "b" has no value'):
        model.predict(pa.table({"a": [1], "b": [None]}))


def test_a_gap_among_the_labels_is_no_class():
    with pytest.raises(ValueError, match="y contains NaN at row 1"):
        TableClassifier().fit(FRAME[:3], ["ripe", np.nan, "raw"])


@pytest.mark.parametrize(
    ("step", "metric"), [(Binarizer(), "tanimoto"), (PolynomialFeatures(), "learned")]
)
def test_a_pipeline_may_change_the_features_before_its_metric(step, metric):
    model = TableClassifier(make_pipeline(step, KNeighborsClassifier(1, metric=metric)))
    assert model.fit(FRAME, LABELS).score(FRAME, LABELS) == 1


def test_the_largest_inner_product_can_decide():
    model = TableClassifier(KNeighborsClassifier(1, metric="inner_product"))
    assert model.fit([[1, 0], [5, 5]], ["short", "long"]).predict([[1, 0]]).tolist() == ["long"]


def test_values_that_are_spelt_as_text_are_numbers():
    model = TableRegressor(KNeighborsRegressor(1)).fit(FRAME, FRAME["income"].astype(str))
    assert model.predict(FRAME[:3]) == pytest.approx(FRAME["income"][:3])


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (TableClassifier(KNeighborsRegressor()), "TableRegressor a regressor"),
        (nearkin.RejectingClassifier(TableClassifier()), "the other way"),
    ],
)
def test_a_wrong_nesting_is_refused(model, advice):
    with pytest.raises(ValueError, match=advice):
        model.fit(FRAME, LABELS)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_ids_do_not_hide_copies_from_the_error_bound(in_pipeline):
    random, knn = np.random.default_rng(0), KNeighborsClassifier(1)
    frame = pd.DataFrame(np.tile(random.normal(size=(100, 5)), (3, 1))).assign(id=range(300))
    model = TableClassifier(nearkin.RejectingClassifier(knn, 0.2))
    if in_pipeline:
        model = nearkin.RejectingClassifier(make_pipeline(nearkin.TableEncoder(), knn), 0.2)
    with pytest.warns(UserWarning, match="every query will be declined"):
        model.fit(frame, np.tile(random.integers(0, 2, 100), 3))


def test_the_parameters_are_the_documented_ones():
    shared = {"estimator", "features", "categorical", "na", "decimal"}
    assert TableClassifier().get_params().keys() == shared
    assert TableRegressor().get_params().keys() == shared | {"coverage"}
