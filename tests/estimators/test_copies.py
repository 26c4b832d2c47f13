import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import pairwise_distances

import nearkin
from nearkin.estimators.copies import Copies, held_out_groups

THRICE = np.tile(np.arange(150), 3)


def noise(n_rows=150, n_columns=5, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def one_hot(n_rows, n_columns, n_levels):
    levels = np.random.default_rng(0).integers(n_levels, size=(n_rows, n_columns))
    return np.eye(n_levels)[levels].reshape(n_rows, -1)


FORMS = {
    "floats": lambda X: X,
    "one column": lambda X: X[:, :1],
    "two columns": lambda X: X[:, :2],
    "bits": lambda X: X > 0,
    "integers": lambda X: (3 * X).astype(int),
    "lists": lambda X: X.tolist(),
    "gaps": lambda X: np.where(X > 1, np.nan, X),
    "constant columns": lambda X: np.pad(X[:, :3], ((0, 0), (0, 500))),
    "sparse": lambda X: sparse.coo_matrix(X * (X > 0.3)),
    "distances": pairwise_distances,
    "frame": lambda X: pd.DataFrame(X[:, :3]).assign(word=np.where(X[:, 3] > 0, "a", None)),
    "texts": lambda X: [" ".join(f"w{value:.0f}" for value in 3 * row) for row in X],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_copies_are_found_in_every_form_of_table(form):
    X = noise(n_columns=24)
    assert held_out_groups(form(X)) is None
    assert held_out_groups(form(X[THRICE])).tolist() == THRICE.tolist()


NATURAL = {
    "four yes/no": noise(1200, 4) > 0,
    "twelve yes/no": noise(400, 12) > 0,
    "rare yeses": noise(1200, 20) > 1.6,
    "related answers": (noise(1200, 6) + noise(1200, 1, seed=1)) > 0,
    "categories": one_hot(1200, 3, 10),
    "sparse categories": sparse.csr_array(one_hot(1200, 4, 6)),
    "ages": (40 + 12 * noise(500, 1)).round(),
    "distances": pairwise_distances(noise(300, 4) > 0, metric="hamming"),
    "one row": np.ones((50, 3)),
}


@pytest.mark.parametrize("X", NATURAL.values(), ids=NATURAL)
def test_rows_that_repeat_by_nature_are_not_copies(X):
    assert held_out_groups(X) is None


def test_oversampling_does_not_make_its_own_values_look_common():
    X = (2 * noise(400, 6)).round()
    rows = np.r_[np.arange(400), np.arange(5).repeat(80)]
    assert Copies.among(X[rows]).originals[400:].tolist() == rows[400:].tolist()


def test_repeats_near_the_threshold_are_doubtful():
    assert Copies.among(noise(1000, 10) > 0).n_doubtful > 200
    assert Copies.among(NATURAL["four yes/no"]).n_doubtful == 0


def test_groups_that_share_a_copy_are_joined():
    X = noise(6)[[0, 1, 2, 3, 4, 5, 0]]
    assert held_out_groups(X, list("aabbccc")).tolist() == [0, 0, 1, 1, 0, 0, 0]
    assert held_out_groups(X, list("aaacccc")).tolist() == [0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("make", "chosen"),
    [
        (nearkin.HypersurfaceClassifier, lambda model: model.sharpness_),
        (nearkin.AidarkhanovClassifier, lambda model: model.sharpness_),
        (nearkin.InformationWeightClassifier, lambda model: model.width_),
        (nearkin.EditedSelector, lambda model: len(model.sample_indices_)),
    ],
)
def test_methods_tune_on_copies_as_on_replicates_in_groups(make, chosen):
    X, y = noise()[THRICE], THRICE % 2
    replicates = X + 1e-9 * noise(450, seed=1)
    expected = chosen(make().fit(replicates, y, groups=THRICE))
    assert chosen(make().fit(X, y)) == pytest.approx(expected, rel=0.2)
    assert chosen(make().fit(replicates, y)) != pytest.approx(expected, rel=0.2)
