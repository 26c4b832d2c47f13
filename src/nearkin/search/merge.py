"""Combine the neighbours found in separate parts of the references."""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Floats, Rows


def merge_nearest(parts: Sequence[tuple[Floats, Rows]], k: int) -> tuple[Floats, Rows]:
    """Return the k first by (distance, row) of all `parts`, whose padding (inf, -1) goes last."""
    distances = np.concatenate([part[0] for part in parts], axis=1)
    rows = np.concatenate([part[1] for part in parts], axis=1)
    best = np.lexsort((rows.view(np.uintp), distances), axis=1)[:, :k]
    queries = np.arange(len(best))[:, None]
    return distances[queries, best], rows[queries, best]
