"""Checks of what estimators are given. Well-formed arrays skip scikit-learn's, which are slow."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.core.arrays import Floats, Rows, as_matrix, require_exact, require_exact_sparse
from nearkin.core.frames import column_names, gaps_as_nan, require_present, with_columns
from nearkin.core.limits import MAX_CLASSES, MAX_FEATURES, MAX_REFERENCES, check_count

Matrix = Any  # a 2-D array of real numbers, or a CSR matrix where the estimator's tags allow one

_FEWEST_ROWS_TO_HASH = 1000


def check_training(
    estimator: BaseEstimator, X: Any, y: Any, *, check_values: bool = True
) -> tuple[Matrix, Any]:
    """Return checked `X` and `y`, and record the width and the feature names on `estimator`.

    A caller that hands `X` straight to `Index`, which looks for NaN as it copies, can save a
    pass over it with `check_values=False`.
    """
    if _is_plain(X) and X.size and _is_plain_target(y, len(X)):
        matrix = X
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        tags = get_tags(estimator).target_tags
        options = _array_options(estimator)
        if tags.required:
            require_present(y, "y")
            matrix, y = validate_data(
                estimator, gaps_as_nan(X), y, multi_output=tags.multi_output, **options
            )
        else:
            matrix = validate_data(estimator, gaps_as_nan(X), **options)
        check_values = True
    matrix = _as_numbers(matrix, X)
    vars(estimator).pop("_column_names", None)
    if (names := column_names(X)) and not hasattr(estimator, "feature_names_in_"):
        estimator._column_names = names  # scikit-learn keeps only names that are text
    check_count(matrix.shape[0], MAX_REFERENCES, "rows in X")
    if not issparse(matrix):
        check_count(matrix.shape[1], MAX_FEATURES, "features in X")
    if check_values:
        _refuse_non_finite(estimator, matrix, X)
    return matrix, y


def check_queries(estimator: BaseEstimator, X: Any) -> Matrix:
    """Return `X` checked against what `estimator` was fitted on. It may have no rows."""
    fitted = vars(estimator)
    if (
        _is_plain(X)
        and X.shape[1] == fitted.get("n_features_in_")
        and "feature_names_in_" not in fitted
    ):
        matrix = X
    else:
        check_is_fitted(estimator)
        if names := fitted.get("_column_names"):
            X = with_columns(X, names, "X")
        matrix = validate_data(
            estimator,
            gaps_as_nan(X),
            reset=False,
            ensure_min_samples=0,
            **_array_options(estimator),
        )
    matrix = _as_numbers(matrix, X)
    _refuse_non_finite(estimator, matrix, X)
    return matrix


def encode_labels(y: NDArray[Any]) -> tuple[NDArray[Any], Rows]:
    """Return the sorted classes of one column of labels, and each row's position among them."""
    if y.dtype == object and isinstance(y[0], str):
        classes, positions = _encode_texts(y.tolist())
    else:
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        classes, positions = _encode_by_hash(y) or np.unique(y, return_inverse=True)
    check_count(len(classes), MAX_CLASSES, "classes")
    return classes, positions


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """Return a copy of the weights as one finite, non-negative number for each row."""
    if sample_weight is None:
        return None
    weights = np.array(gaps_as_nan(np.asarray(sample_weight)), np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        row = usable.argmin()
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]}."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero, so no row could vote.")
    return weights


def encode_groups(groups: ArrayLike | None, n_rows: int) -> Rows | None:
    """Return each row's group as a number counted from 0."""
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape != (n_rows,):
        raise ValueError(f"groups has shape {names.shape}, but X has {n_rows} rows.")
    require_present(groups, "groups")
    return np.unique(names, return_inverse=True)[1]


def _encode_texts(labels: list[Any]) -> tuple[NDArray[Any], Rows]:
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        row = next(row for row, label in enumerate(labels) if not isinstance(label, str))
        raise ValueError(f"y holds text, but row {row} has {labels[row]!r}.")
    places = {label: position for position, label in enumerate(sorted(distinct))}
    return np.array(list(places), object), np.fromiter(
        map(places.get, labels), np.intp, len(labels)
    )


def _encode_by_hash(y: NDArray[Any]) -> tuple[NDArray[Any], Rows] | None:
    """Sort one row of each class in place of all rows. Give up if two classes share a hash."""
    if len(y) < _FEWEST_ROWS_TO_HASH or y.dtype.kind not in "biuU":
        return None
    if y.dtype.kind == "U":
        words = np.ascontiguousarray(y).view(np.uint32).reshape(len(y), -1)
        factors = np.full(words.shape[1], 0x9E3779B1, np.uint32).cumprod(dtype=np.uint32)
        hashes = (np.einsum("ij,j->i", words, factors) >> 20).astype(np.intp)
    else:
        words, hashes = y, y.astype(np.intp) & 4095
    table = np.full(4096, -1)
    table[hashes] = np.arange(len(y))
    used = np.flatnonzero(table >= 0)
    if not np.array_equal(words.take(table.take(hashes), axis=0), words):
        return None
    classes, table[used] = np.unique(y[table[used]], return_inverse=True)
    return classes, table.take(hashes)


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"


def _is_plain_target(y: Any, n_rows: int) -> bool:
    if type(y) is not np.ndarray or y.shape != (n_rows,):
        return False
    return y.dtype.kind in "biuU" or (y.dtype.kind == "f" and _is_finite(y))


def _is_finite(values: NDArray[Any]) -> bool:
    # NaN and infinity surface in the extremes, which need no temporary array.
    return not values.size or (math.isfinite(values.min()) and math.isfinite(values.max()))


def _as_numbers(matrix: Matrix, given: Any) -> Matrix:
    """Refuse what scikit-learn lets through: dates, and whole numbers that float64 rounds."""
    if not isinstance(matrix, np.ndarray):
        require_exact_sparse(matrix, "X")
    elif matrix.dtype.kind in "biuf":
        require_exact(matrix, given, "X")
    else:
        return as_matrix(matrix, "X")
    return matrix


def _array_options(estimator: BaseEstimator) -> dict[str, Any]:
    sparse = get_tags(estimator).input_tags.sparse
    return {"accept_sparse": sparse and "csr", "ensure_all_finite": False}


def _refuse_non_finite(estimator: BaseEstimator, matrix: Matrix, given: Any) -> None:
    dense = isinstance(matrix, np.ndarray)
    values = matrix if dense else matrix.data
    if values.dtype.kind != "f" or _is_finite(values):
        return
    allow_nan = get_tags(estimator).input_tags.allow_nan
    refused = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if not refused.any():
        return
    first = refused.argmax()
    if dense:
        row, column = divmod(first, matrix.shape[1])
    else:
        row, column = np.searchsorted(matrix.indptr, first, "right") - 1, matrix.indices[first]
    value = "NaN" if np.isnan(values.flat[first]) else "infinity"
    named = f" ({names[column]!r})" if (names := column_names(given)) else ""
    raise ValueError(f"X contains {value} at row {row}, column {column}{named}.")
