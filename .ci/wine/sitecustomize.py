"""Keeps Python from two calls that abort under Wine 8. It has a fallback for each."""

import _winapi
import sys

sys.modules["_wmi"] = None  # platform.uname would reach VariantToString
del _winapi.CopyFile2  # which shutil.copy2 prefers
