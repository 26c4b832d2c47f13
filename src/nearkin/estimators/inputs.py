"""Checks of what estimators are given. Well-formed arrays skip scikit-learn's, which are slow."""

from typing import TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_X_y, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.core import inputs
from nearkin.core.arrays import Array, Floats, Rows, Table, all_finite
from nearkin.core.frames import column_names, gaps_as_nan, require_present, with_columns
from nearkin.core.limits import MAX_CLASSES, MAX_REFERENCES, check_count
from nearkin.metrics import record_of

_FEWEST_ROWS_TO_HASH = 1000


def check_training(
    estimator: BaseEstimator, X: object, y: object, *, check_values: bool = True
) -> tuple[Table, Array]:
    """Return checked `X` and `y`, and record the width and the feature names on `estimator`.

    A caller that hands `X` straight to `Index`, which looks for NaN as it copies, can save a
    pass over a plain array with `check_values=False`.
    """
    vars(estimator).pop("column_names_in_", None)
    if _is_plain(X) and X.size and _is_plain_target(y, len(X)):
        table = _checked(estimator, X) if check_values else inputs.as_table(X, "X")
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        table = _checked(estimator, X, fewest_rows=1)
        validate_data(estimator, X if column_names(X) else table, skip_check_array=True)
        if (names := column_names(X)) and not hasattr(estimator, "feature_names_in_"):
            estimator.column_names_in_ = names  # scikit-learn keeps only text
        if (tags := get_tags(estimator).target_tags).required:
            require_present(y, "y")
            rows = np.zeros((table.shape[0], 1), bool)  # y is checked against their number alone
            y = check_X_y(rows, y, multi_output=tags.multi_output, estimator=estimator)[1]
    check_count(table.shape[0], MAX_REFERENCES, "rows in X")
    return table, cast(Array, y)


def check_queries(estimator: BaseEstimator, X: object) -> Table:
    """Return `X` checked against what `estimator` was fitted on. It may have no rows."""
    fitted = estimator.__dict__
    width = None if "feature_names_in_" in fitted else fitted.get("n_features_in_")
    if type(X) is np.ndarray and X.shape[1:] == (width,):
        return X if X.dtype.char in "fd" and all_finite(X) else _checked(estimator, X)
    check_is_fitted(estimator)
    if names := fitted.get("column_names_in_"):
        X = with_columns(X, names, "X")
    rows = X if column_names(X) else _checked(estimator, X)  # names are checked before values
    validate_data(estimator, rows, reset=False, skip_check_array=True)
    return _checked(estimator, X) if column_names(X) else rows


def encode_labels(y: Array) -> tuple[Array, Rows]:
    """Return the sorted classes of one column of labels, and each row's position among them."""
    if y.dtype == object and isinstance(y[0], str):
        classes, positions = _encode_texts(y.tolist())
    else:
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        classes, positions = _encode_by_hash(y) or np.unique(y, return_inverse=True)
    check_count(len(classes), MAX_CLASSES, "classes")
    return classes, positions


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, *, all_zero: bool = False
) -> Floats | None:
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
    if not (all_zero or weights.any()):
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


def _encode_texts(labels: list[str]) -> tuple[Array, Rows]:
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        row = next(row for row, label in enumerate(labels) if not isinstance(label, str))
        raise ValueError(f"y holds text, but row {row} has {labels[row]!r}.")
    places = {label: position for position, label in enumerate(sorted(distinct))}
    return np.array(list(places), object), np.fromiter(
        map(places.get, labels), np.intp, len(labels)
    )


def _encode_by_hash(y: Array) -> tuple[Array, Rows] | None:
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


def _is_plain(X: object) -> TypeGuard[Array]:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"


def _is_plain_target(y: object, n_rows: int) -> bool:
    plain = type(y) is np.ndarray and y.shape == (n_rows,) and y.dtype.kind in "biufU"
    return plain and all_finite(cast(Array, y))


def _checked(estimator: BaseEstimator, X: object, fewest_rows: int = 0) -> Table:
    if not (_is_plain(X) and X.size) and not (column_names(X) and np.shape(cast(Array, X))[0]):
        check_array(  # a wrong shape or type, in the words that scikit-learn's users know
            gaps_as_nan(X) if isinstance(X, np.ndarray) else X,
            accept_sparse=get_tags(estimator).input_tags.sparse,
            ensure_all_finite=False,
            ensure_min_samples=fewest_rows,
            input_name="X",
        )
    record = record_of(getattr(estimator, "metric", None))
    return inputs.check_rows(X, "X", takes_nan=record.takes_nan, pairwise=record.pairwise)
