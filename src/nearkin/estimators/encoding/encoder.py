"""The transformer from a table to features."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.core.arrays import Floats, Mask, Rows
from nearkin.estimators.base import block_slices
from nearkin.estimators.declaring import estimator, forwarded
from nearkin.estimators.encoding.levels import UNSEEN
from nearkin.estimators.encoding.raw_table import (
    Numbers,
    RawTable,
    as_raw_table,
    listed,
    match_names,
    narrowed,
)
from nearkin.estimators.encoding.reading import Schema, Values
from nearkin.estimators.encoding.roles import Role
from nearkin.metrics.curves import Curves

Treatment = Literal["scaled", "flagged", "filled", "auto", "unchanged"]
Columns = Sequence[str | int] | str | None

_RANGES_BEYOND = 3  # as in the applicability domain, which cannot see through a curve
_ROUNDING = 8 * np.finfo(np.float64).eps


class Encoded(NamedTuple):
    """The features of some rows, and what the encoder noticed of each row."""

    features: Numbers | sparse.csr_array
    n_missing: NDArray[np.int32]
    has_value: Mask
    unfamiliar: Mask  # it has an unseen category, or a number far out of range


@dataclass(frozen=True, eq=False)
class NumberMap:
    """From `Values.numbers` to their features: gaps filled, some columns curved, gaps flagged."""

    medians: Floats | None  # None leaves the gaps
    curved: Rows
    curves: Curves
    limits: Floats  # the lowest and highest familiar value of each curved column
    flagged: Rows

    @classmethod
    def fit(cls, numbers: Numbers, is_single: Mask, treatment: Treatment) -> Self:
        """Fit on dense rows. Only the columns that are not part of a vector can be scaled."""
        gaps = np.isnan(numbers)
        is_bit = ((numbers == 0) | (numbers == 1) | gaps).all(axis=0)
        medians = _medians(numbers, len(numbers) - gaps.sum(axis=0))
        medians[is_bit & (medians == 0.5)] = 0  # half a bit is no value
        low, high = (end.reduce(numbers).astype(np.float64) for end in (np.fmin, np.fmax))
        scaled = is_single & (treatment == "scaled")
        with np.errstate(over="ignore"):
            size = np.maximum(abs(low), abs(high))
            varies = high - low > _ROUNDING * size
            # A constant has no range to measure by, so its own size stands in.
            slack = _RANGES_BEYOND * np.where(varies, high - low, size)
            limits = np.array([low - slack, high + slack])
        curved = np.flatnonzero(scaled & ~is_bit)
        filled = numbers[:, curved]
        if gaps.any():
            filled = np.where(gaps[:, curved], medians[curved], filled)
        curves = Curves.fit(filled, varies[curved])
        flagged = np.flatnonzero(
            is_single & gaps.any(axis=0) & (treatment in ("scaled", "flagged"))
        )
        kept = None if treatment == "unchanged" else medians
        return cls(kept, curved, curves, limits[:, curved], flagged)

    def __call__(self, numbers: Numbers, gaps: Mask) -> tuple[Numbers, Mask]:
        """Return the features, less the flags, and mark the rows that are far out of range."""
        if self.medians is not None and gaps.any():
            numbers = np.where(gaps, self.medians, numbers)
        if not len(self.curved):
            return numbers, np.zeros(len(numbers), bool)
        is_all = len(self.curved) == numbers.shape[1]
        raw = numbers if is_all else numbers[:, self.curved]
        far = ((raw < self.limits[0]) | (raw > self.limits[1])).any(axis=1)
        if is_all:
            return self.curves.apply(raw).astype(np.float32), far
        features = numbers.copy()
        features[:, self.curved] = self.curves.apply(raw)
        return narrowed(features), far


@estimator
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a table with numbers, words, gaps and ids into features that suit a distance.

    It takes a pandas, Polars or Arrow frame, an array or a sparse matrix. Text that spells numbers,
    such as "$32,000", is numbers. Ids, dates and free text are left out. A category gets a 0/1
    feature for each of its 40 commonest levels, of which a gap is one. Any other level is all
    zeros. Booleans, 0/1 columns, vectors and sparse matrices keep their values.

    Parameters
    ----------
    features : list of names or positions, optional
        The columns to use. By default they are told by their content and their names.
    categorical : list of names or positions, optional
        Columns to use as categories, whatever they hold.
    numbers : {"scaled", "flagged", "filled", "auto", "unchanged"}, default="scaled"
        "filled" gives a gap its column's median. "flagged" also marks the gap in a feature of its
        own. "scaled" does that, and puts all columns on one scale, by their ranks and the asinh of
        their z-scores. "auto" scales them only beside categories or vectors.
    na : list of str, optional
        More texts that mean a gap, such as "n.d." or "-999".
    decimal : {".", ","}, optional
        The decimal mark, for text such as "1,234" in a column that does not show it.

    Attributes
    ----------
    roles_ : dict
        For each column "number", "category" or "vector", or else why it is no feature: "id",
        "text", "date", "empty" or "unused".
    gaps_ : dict
        The number of training gaps in each feature column that has any.
    sources_ : array of shape (features out,)
        The position of the column that each feature comes from.

    Examples
    --------
    >>> import pyarrow as pa
    >>> table = pa.table({"id": [7, 8, 9], "pay": ["$1,000", "?", "$3,000"], "eye": list("bgb")})
    >>> encoder = TableEncoder(numbers="filled").fit(table)
    >>> encoder.roles_
    {'id': 'id', 'pay': 'number', 'eye': 'category'}
    >>> encoder.get_feature_names_out().tolist()
    ['pay', 'eye=b', 'eye=g']
    >>> encoder.transform(table).tolist()
    [[1000.0, 1.0, 0.0], [2000.0, 0.0, 1.0], [3000.0, 1.0, 0.0]]
    """

    features: Columns = None
    categorical: Columns = None
    _: KW_ONLY
    numbers: Treatment = "scaled"
    na: Sequence[str] | str | None = None
    decimal: Literal[".", ","] | None = None

    _saved = ("schema_", "number_map_", "gaps_")

    roles_ = forwarded("schema_.roles", dict[str, Role])

    @classmethod
    def of_numbers(cls, names: list[str], *, has_names: bool) -> Self:
        """Return an encoder that only reads these columns as numbers, and needs no fit."""
        self = cls(numbers="unchanged")
        schema = Schema(dict.fromkeys(names, "number"), dict.fromkeys(names, 1), {}, {}, has_names)
        plain = NumberMap.fit(np.empty((1, 0)), np.empty(0, bool), "unchanged")
        self.schema_, self.number_map_, self.gaps_ = schema, plain, {}
        return self

    def fit(self, X: object, y: object = None) -> Self:
        """Give each column its role, and learn its levels or its scale."""
        self.fit_values(X)
        return self

    def fit_transform(self, X: object, y: object = None) -> Numbers | sparse.csr_array:
        """Fit, and return the table's features, from one reading."""
        return self.encode(self.fit_values(X)).features

    def transform(self, X: object) -> Numbers | sparse.csr_array:
        """Return the features of a table with the training table's columns, in any order."""
        return self.encode(self.read(X)).features

    def fit_values(self, X: object) -> Values:
        """Fit, and return what `read` would."""
        if self.numbers not in get_args(Treatment):
            raise ValueError(f"numbers must be one of {get_args(Treatment)}, not {self.numbers!r}.")
        table = self._table(X)
        if not len(table):
            raise ValueError("X has no rows to learn from.")
        features = None if self.features is None else _named(self.features, table)
        schema, values = Schema.fit(table, features, _named(self.categorical, table))
        names, number_map, gaps = list(schema.roles), None, np.zeros(len(schema.roles), int)
        if isinstance(values.numbers, np.ndarray):
            is_single = np.array([role == "number" for role in schema.roles.values()])
            treatment = self.numbers
            if treatment == "auto":
                treatment = "filled" if is_single.sum() == len(schema.features) else "scaled"
            number_map = NumberMap.fit(values.numbers, is_single[schema.owners], treatment)
            np.add.at(gaps, schema.owners, np.isnan(values.numbers).sum(axis=0))
        gaps[[names.index(name) for name in schema.levels]] = values.category_gaps.sum(axis=1)
        self.schema_, self.number_map_ = schema, number_map
        self.gaps_ = {names[position]: int(gaps[position]) for position in np.flatnonzero(gaps)}
        return values

    def read(self, X: object) -> Values:
        """Return the numbers and the category codes of a table, for `encode`."""
        table = self.aligned(X)
        return self.schema_.read(table)

    def aligned(self, X: object) -> RawTable:
        """Return a table's columns under the names that they had in training."""
        check_is_fitted(self)
        return self.schema_.aligned(self._table(X))

    def encode(self, values: Values) -> Encoded:
        """Return the features, and for each row its gaps and whether it is unfamiliar."""
        numbers, codes, category_gaps = values
        n_rows, number_map = numbers.shape[0], self.number_map_
        if number_map is None or (
            sparse.issparse(numbers) and number_map.medians is None and not len(codes)
        ):
            no_row = np.zeros(n_rows, bool)
            return Encoded(sparse.csr_array(numbers), no_row.astype(np.int32), ~no_row, no_row)
        numbers = numbers if isinstance(numbers, np.ndarray) else numbers.toarray()
        gaps = np.isnan(numbers)
        n_missing = category_gaps.sum(axis=0, dtype=np.int32)
        if gaps.any():
            n_missing += gaps.sum(axis=1, dtype=np.int32)
        has_value = n_missing < numbers.shape[1] + len(codes)
        numbers, unfamiliar = number_map(numbers, gaps)
        levels, start = self.schema_.levels.values(), numbers.shape[1] + len(number_map.flagged)
        width = start + sum(each.n_features for each in levels)
        if width == numbers.shape[1]:
            return Encoded(np.ascontiguousarray(numbers), n_missing, has_value, unfamiliar)
        features = np.zeros((n_rows, width), numbers.dtype)
        features[:, : numbers.shape[1]] = numbers
        features[:, numbers.shape[1] : start] = gaps[:, number_map.flagged]
        row_starts = np.arange(n_rows) * width
        for each, own, is_gap in zip(levels, codes, category_gaps, strict=True):
            is_unseen = own == UNSEEN
            ones = (row_starts + own)[~is_unseen & (own < each.n_features)]
            features.ravel()[start:][ones] = 1
            if not each.is_open:
                unfamiliar |= is_unseen & ~is_gap
            start += each.n_features
        return Encoded(features, n_missing, has_value, unfamiliar)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return a name for each feature, such as "age", "age missing" or "colour=red"."""
        check_is_fitted(self)
        schema = self.schema_
        names = [
            name if schema.roles[name] == "number" else f"{name}[{position}]"
            for name, width in schema.widths.items()
            for position in range(width)
        ]
        names += [f"{names[position]} missing" for position in self._flagged]
        for name, levels in schema.levels.items():
            texts = levels.texts[: levels.n_features]
            names += [f"{name}={text}" if text else f"{name} missing" for text in texts]
        return np.array(names, object)

    @property
    def sources_(self) -> Rows:
        schema = self.schema_
        categories = [at for at, name in enumerate(schema.roles) if name in schema.levels]
        widths = [levels.n_features for levels in schema.levels.values()]
        indicators = np.repeat(np.array(categories, np.intp), widths)
        return np.concatenate([schema.owners, schema.owners[self._flagged], indicators])

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.roles)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self.schema_.has_names:
            raise AttributeError("The encoder was fitted on columns without names.")
        return np.array(list(self.schema_.roles), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _flagged(self) -> Rows:
        return np.empty(0, np.intp) if self.number_map_ is None else self.number_map_.flagged

    def _table(self, X: object) -> RawTable:
        table = as_raw_table(X)
        na = (*table.na, *map(str, _listed(self.na)))
        return replace(table, na=na, decimal=table.decimal or self.decimal)


def _listed(given: Iterable[str | int] | str | None) -> list[str | int]:
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def _named(columns: Columns, table: RawTable) -> list[str]:
    """Return the table's own name for each name, or position from 0."""
    names, wanted = list(table.columns), _listed(columns)
    found = match_names(list(map(str, wanted)), names)
    for column in wanted:
        if str(column) in found:
            continue
        if isinstance(column, str) or not -len(names) <= column < len(names):
            raise ValueError(f'X has no column "{column}". Its columns are {listed(names)}.')
        found[str(column)] = names[column]
    return [found[str(column)] for column in wanted]


def _medians(numbers: Numbers, counts: Rows) -> Floats:
    """Return the median of the `counts` values in each column, or 0 where there are none."""
    medians = np.empty(numbers.shape[1])
    for part in block_slices(len(medians), len(numbers)):
        columns = np.array(numbers[:, part].T, order="C")
        columns.sort()  # NaN goes last
        middles = np.column_stack([(counts[part] - 1) // 2, counts[part] // 2])
        medians[part] = (np.take_along_axis(columns, middles, 1).astype(np.float64) / 2).sum(axis=1)
    return np.nan_to_num(medians)
