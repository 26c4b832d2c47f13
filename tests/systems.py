"""What a test may need that Windows lacks."""

import sys

import pytest

WINDOWS = sys.platform == "win32"


def not_on_windows(lack):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {lack}")


only_on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so")
