"""The levels of a category, and which of them get a feature."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.estimators.encoding.spelling import MISSING, decoded

GAP = ""
UNSEEN = -1
MOST_FEATURES = 40
_MOST_REMEMBERED = 10_000
_GAPS = frozenset(MISSING) - {"none"}  # among words, "none" is an answer
_PADDED_NUMBER = re.compile(r"(-?)0*([0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)?")


def count_texts(column: pa.Array, na: Collection[str]) -> tuple[pa.Array, NDArray[np.int64]]:
    """Return a column's distinct texts, and their counts. All gaps are the one text `GAP`.

    The commonest come first, and then the earliest, so the order owes nothing to a spelling.
    """
    counted = pc.value_counts(_texts(column, na))
    counts = counted.field("counts").to_numpy()
    order = np.argsort(-counts, kind="stable")
    return counted.field("values").take(order), counts[order]


@dataclass(frozen=True, eq=False)
class Levels:
    """The texts that a column had in training, commonest first."""

    texts: list[str]
    is_open: bool  # new levels are usual here, so one says nothing of the row

    @classmethod
    def fit(cls, column: pa.Array, na: Collection[str]) -> Self:
        """Count the levels of a training column."""
        texts, counts = count_texts(column, na)
        # The share of levels that were seen once estimates the chance of a new one.
        often_new = len(texts) > MOST_FEATURES and np.sum(counts == 1) > 0.01 * len(column)
        is_open = bool(often_new or len(texts) > _MOST_REMEMBERED)
        return cls(texts[: MOST_FEATURES if is_open else None].to_pylist(), is_open)

    @property
    def n_features(self) -> int:
        """How many of the first levels have a feature."""
        return min(len(self.texts), MOST_FEATURES)

    def codes(
        self, column: pa.Array, na: Collection[str]
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Return each cell's position in `texts` or `UNSEEN`, and whether it is a gap."""
        if not isinstance(column, pa.DictionaryArray):
            column = _as_strings(column).dictionary_encode()
        texts = [*_texts(column.dictionary, na).to_pylist(), GAP]
        rows = column.indices.cast(pa.int64()).fill_null(len(texts) - 1).to_numpy()
        codes = np.array([self._code(text) for text in texts], np.int32)
        return codes[rows], np.array([text == GAP for text in texts])[rows]

    def _code(self, text: str) -> int:
        exact, loose = self._positions
        return exact[text] if text in exact else loose.get(_loose(text), UNSEEN)

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {text: position for position, text in enumerate(self.texts)}
        loose: dict[str, int] = {}
        for text, position in exact.items():
            key = _loose(text)
            loose[key] = UNSEEN if key in loose else position
        return exact, loose


def _loose(text: str) -> str:
    """Drop what another program may have changed: letter case, accents' form, a number's zeros.

    Training keeps such spellings apart, since Aa and aa may be two genotypes.
    """
    text = unicodedata.normalize("NFC", text).casefold()
    if len(text) < 40 and (number := _PADDED_NUMBER.fullmatch(text)):
        return "".join(number.groups(""))
    return GAP if text in MISSING else text


def _as_strings(column: pa.Array) -> pa.Array:
    return column if pa.types.is_string(column.type) else decoded(column).cast(pa.large_string())


def _texts(column: pa.Array, na: Collection[str]) -> pa.Array:
    text = pc.utf8_trim_whitespace(_as_strings(column)).fill_null(GAP)
    gaps = pa.array([*_GAPS, *(word.strip().lower() for word in na)], text.type)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), gaps), pa.scalar(GAP, text.type), text)
