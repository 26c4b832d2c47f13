import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from nearkin import KNeighborsClassifier, TableClassifier, compare, evaluate
from nearkin.evaluation.report import html_report

NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
MODEL = TableClassifier(KNeighborsClassifier(1))


@pytest.mark.parametrize("name", ["PatientID", "n"])
def test_a_counter_in_a_sorted_table_is_no_feature_in_any_fold(name):
    frame, y = NOISE.assign(**{name: np.arange(1, 201)}), np.arange(200) // 100
    assert abs(evaluate(MODEL, frame, y).accuracy - 0.5) < 0.11
    assert compare(frame, y, methods="knn", max_rows=150).to_frame().accuracy.knn < 0.65


def test_copies_are_found_behind_their_ids():
    frame = pd.concat([NOISE] * 3, ignore_index=True).assign(id=np.arange(600))
    found = evaluate(MODEL, frame, np.arange(600) % 2)
    assert "copies" in found.scheme
    assert abs(found.accuracy - 0.5) < 0.11


def test_words_count_in_a_comparison_and_in_the_bayes_bounds():
    y = np.arange(200) % 2
    found = compare(NOISE[["a"]].assign(colour=np.where(y, "red", "green")), y, methods="knn")
    assert (found.entries["knn"].evaluation.accuracy, found.bounds) == (1, (0, 0))


def test_the_report_says_which_column_is_the_label_in_other_words():
    y = np.arange(200) % 10 == 0
    frame = NOISE.assign(**{"<paid>": np.where(y, "yes", "no")})
    page = html_report(MODEL.fit(frame, y), frame, y)
    assert 'The column "&lt;paid&gt;" is the label in other words' in page
    assert 'Looking for "True"' in page


def test_sparse_rows_have_a_report():
    X, y = csr_array(NOISE.to_numpy().clip(0)), np.arange(200) % 3
    assert "Features that set the classes apart" in html_report(MODEL.fit(X, y), X, y)
