"""Real data sets: from a folder of .npz files that the user names, or else from OpenML."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from sklearn import datasets

BUNDLED = {"iris", "wine", "breast_cancer", "digits"}

# OpenML's name, and the number of training rows where the set has an official split.
OPENML = {
    "banana": ("banana", None),
    "biodeg": ("qsar-biodeg", None),
    "fashion_mnist": ("Fashion-MNIST", 60000),
    "glass": ("glass", None),
    "letter": ("letter", 16000),
    "magic": ("MagicTelescope", None),
    "optdigits": ("optdigits", 3823),
    "pendigits": ("pendigits", 7494),
    "pima": ("diabetes", None),
    "satimage": ("satimage", 4435),
    "segment": ("segment", None),
    "skin": ("skin-segmentation", None),
    "sonar": ("sonar", None),
    "spambase": ("spambase", None),
    "usps": ("USPS", 7291),
}


class DataSet(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray | None = None
    y_test: np.ndarray | None = None

    def split(self) -> DataSet:
        """Keep the official split, or else hold out a seeded fifth of the rows."""
        if self.X_test is not None:
            return self
        test, train = np.split(
            np.random.default_rng(0).permutation(len(self.X)), [len(self.X) // 5]
        )
        return DataSet(self.X[train], self.y[train], self.X[test], self.y[test])


def load(name: str, folder: Path | None) -> DataSet:
    """Return the set, or skip the benchmark if it cannot be had."""
    if name in BUNDLED:
        return DataSet(*getattr(datasets, f"load_{name}")(return_X_y=True))
    if folder is not None:
        if not (folder / f"{name}.npz").exists():
            pytest.skip(f"{folder} has no {name}.npz")
        with np.load(folder / f"{name}.npz") as arrays:
            return DataSet(*(arrays.get(field) for field in DataSet._fields))
    if name not in OPENML:
        pytest.skip(f"{name} needs --data")
    openml_name, n_train = OPENML[name]
    try:
        X, y = datasets.fetch_openml(openml_name, return_X_y=True, as_frame=False, n_retries=0)
    except OSError as error:
        pytest.skip(f"OpenML cannot be reached: {error}")
    if n_train is None:
        return DataSet(X, y)
    return DataSet(X[:n_train], y[:n_train], X[n_train:], y[n_train:])
