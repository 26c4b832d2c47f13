"""Read svmlight (LIBSVM) files, and keep them sparse.

The columns are "label", and "feature 7" for the index 7. A file does not state its width, so a
block is as wide as its own indexes and the expected columns need.
"""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from nearkin.core.limits import MAX_COLUMNS, check_count
from nearkin.estimators.encoding.raw_table import MatrixColumns
from nearkin.tables.block import Block, Request
from nearkin.tables.formats.lines import Lines

_FEATURE = re.compile(r"feature ([0-9]{1,7})")


def read_svmlight(text: Lines, request: Request) -> Iterator[Block]:
    """Yield the table in blocks."""
    known = [int(found[1]) for found in map(_FEATURE.fullmatch, request.known_names) if found]
    first, stop = min([1, *known]), max([1, *known]) + 1
    for run in text.numbered_runs():
        rows = {number: line for number, line in run.items() if line.lstrip()[0] != "#"}
        features, labels = _checked(rows, request.source)
        first = int(features.indices.min(initial=first))
        stop = max(stop, features.shape[1])
        check_count(stop - 1, MAX_COLUMNS, f"features in {request.source}")
        features.resize(len(rows), stop)
        matrix = sparse.csr_array(sparse.hstack([labels, features[:, first:]], "csr"))
        names = ["label", *(f"feature {index}" for index in range(first, stop))]
        columns = MatrixColumns(matrix, names)
        yield Block(request.source, columns, list(rows), request.share_read(), unit="line")


def _checked(rows: dict[int, str], source: str) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Parse the rows, and find a faulty one by halves, as the library does not name it."""
    try:
        return _parsed(rows.values())
    except (ValueError, OverflowError) as error:
        numbered = list(rows.items())
        if len(rows) > 1:
            _checked(dict(numbered[: len(rows) // 2]), source)
            _checked(dict(numbered[len(rows) // 2 :]), source)
        raise ValueError(
            f"{source}, line {numbered[0][0]} is not valid svmlight: {error}"
        ) from None


def _parsed(lines: Iterable[str]) -> tuple[sparse.csr_array, sparse.csr_array]:
    content = "\n".join(line.strip() for line in lines).encode()
    features, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    if not np.isfinite(features.data).all():
        raise ValueError("a value is not a finite number.")
    return sparse.csr_array(features), sparse.csr_array(labels[:, None])
