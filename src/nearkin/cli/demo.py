"""`nearkin classify`, run on a data set that comes with scikit-learn."""

import sys
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_digits

_ARGUMENTS = ["train.csv", "test.csv", "--label", "digit", "-o", "predictions.csv"]


def run_demo(classify: Callable[[list[str]], None]) -> None:
    """Hold out every third digit, and classify those from the rest."""
    digits = load_digits()
    table = np.column_stack([digits.data, digits.target])
    header = ",".join([*digits.feature_names, "digit"])
    held_out = np.arange(len(table)) % 3 == 0
    print("Handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak), a third of them held out.")
    print("$ nearkin classify", *_ARGUMENTS)
    # Here the messages are the result, so they go to standard output.
    with TemporaryDirectory() as folder, chdir(folder), redirect_stderr(sys.stdout):
        for name, rows in {"train.csv": table[~held_out], "test.csv": table[held_out]}.items():
            np.savetxt(name, rows, "%d", ",", header=header, comments="")
        started = time.perf_counter()
        classify(_ARGUMENTS)
    print(f"Time: {time.perf_counter() - started:.2f} s in all.")
