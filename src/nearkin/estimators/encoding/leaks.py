"""Find a column that is the label in other words, and so would make any model look perfect."""

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Array
from nearkin.estimators.encoding.reading import Schema, Values

_FEWEST_ROWS = 10  # among fewer, that may be chance
_FIRST_LOOK = 64  # rows, which rule out nearly every column


def leaking_columns(schema: Schema, values: Values, y: Array, *, ordered: bool) -> list[str]:
    """Return the feature columns whose values pair off one to one with the targets'.

    If the targets are `ordered`, a column must also rise or fall with them, as another unit does.
    """
    distinct, targets = np.unique(y, return_inverse=True)
    if len(targets) < _FEWEST_ROWS or not isinstance(values.numbers, np.ndarray):
        return []
    if not ordered and 2 * len(distinct) > len(targets):
        return []
    names = list(schema.roles)
    found = [names[schema.owners[at]] for at in _matching(values.numbers, targets, ordered)]
    if not ordered:
        found += [list(schema.levels)[at] for at in _matching(values.codes.T, targets, False)]
    return list(dict.fromkeys(found))


def _matching(matrix: NDArray[np.number], targets: NDArray[np.number], ordered: bool) -> list[int]:
    columns = np.arange(matrix.shape[1])
    for rows in (slice(None, None, max(1, len(targets) // _FIRST_LOOK)), slice(None)):
        _, first, positions = np.unique(targets[rows], return_index=True, return_inverse=True)
        part = matrix[rows][:, columns]
        words = part[first]  # what each target is called in each column
        ranked = words if ordered else np.sort(words, axis=0)
        distinct = (ranked[1:] > ranked[:-1]).all(axis=0) | (ranked[1:] < ranked[:-1]).all(axis=0)
        columns = columns[distinct & (part == words[positions]).all(axis=0)]
    return columns.tolist() if len(first) > 1 else []
