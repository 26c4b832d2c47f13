"""What a test may need that some systems lack."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")


def not_on_windows(lack):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {lack}")


only_on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so")


def imblearn(module):
    """Return a module of imbalanced-learn, which lags behind scikit-learn, or skip the test."""
    return pytest.importorskip(f"imblearn.{module}")
