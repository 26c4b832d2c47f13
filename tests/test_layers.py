"""Imports point down, and the lower layers stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

PACKAGE = Path(nearkin.__file__).parent
# Modules that are not listed lie below all of these.
LAYERS = [
    "core",
    "config",
    "reference",
    "metrics",
    "search",
    "estimators",
    "neighbors",
    "classifiers",
    "selection",
    "trust",
    "evaluation",
    "tables",
    "model",
    "batch",
    "distributed",
    "cli",
    "__main__",
]


def height(name):
    return LAYERS.index(name) if name in LAYERS else -1


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("nearkin."))


def test_imports_point_down():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
        for part in imported_parts(path)
        if height(part) > height(path.relative_to(PACKAGE).with_suffix("").parts[0])
    ]
    assert not upward


def test_search_imports_neither_scikit_learn_nor_scipy():
    code = (
        "import sys, nearkin; nearkin.Index([[1, 2], [3, 5]], 'mahalanobis').query(None, 1);"
        "assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", nearkin.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(nearkin, name).__doc__
