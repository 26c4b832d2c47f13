"""What a test may need that Windows lacks."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")


def not_on_windows(lack):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {lack}")


only_on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so")
