from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Literal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone

from nearkin.estimators.declaring import Auto, Candidates, Count, Seed, Share, estimator


@estimator
class Example(BaseEstimator):
    k: Count | Auto | Candidates = 5
    _: KW_ONLY
    share: Share | None = None
    rule: Literal["near", "far"] | Callable[[float], float] = "near"
    flag: bool = False
    options: dict[str, object] | None = None
    random_state: Seed = 0

    def fit(self, X):
        self.first_ = X[0]
        self.second_ = X[1]
        return self


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("k", [1, np.uint8(3), "auto", range(3), pd.Series([1])], [0, 1.0, "Auto", None, {}]),
        ("share", [0.5, np.float32(0.1), None], [0, 1, np.nan, "0.5"]),
        ("rule", ["far", abs], ["n", 1, np.array(["near", "far"])]),
        ("flag", [True, np.False_], [1, None]),
        ("options", [{}, None], [[]]),
        ("random_state", [None, 2**32 - 1, np.random.RandomState(0)], [-1, 2**32]),
    ],
)
def test_a_fit_checks_each_parameter_against_its_annotation(name, good, bad):
    for value in good:
        assert clone(Example(**{name: value})).fit([1, 2]).second_ == 2
    for value in bad:
        with pytest.raises(ValueError, match=f"The '{name}' parameter of Example must be"):
            Example(**{name: value}).fit([1, 2])


def test_the_error_says_what_is_allowed():
    with pytest.raises(TypeError, match=r"range \[1, inf\) or 'auto' or a sequence\. Got 0 inst"):
        Example(0).fit([1, 2])


def test_a_failed_fit_changes_nothing():
    model = Example().fit([1, 2])
    with pytest.raises(IndexError):
        model.fit([7])
    assert (model.first_, model.second_) == (1, 2)
