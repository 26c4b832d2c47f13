"""Imports point down and form no cycle, and the lower layers stay light."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import nearkin

PACKAGE = Path(nearkin.__file__).parent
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
    "tables",
    "model",
    "evaluation",
    "batch",
    "distributed",
    "cli",
    "__main__",
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


SOURCES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imported_names(path):
    """Yield every import, even one inside a function or for type checkers only."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_modules(path):
    found = (name if name in SOURCES else name.rpartition(".")[0] for name in imported_names(path))
    return SOURCES.keys() & found


# The top module only gathers the public names.
IMPORTS = {name: imported_modules(path) for name, path in SOURCES.items()} | {"nearkin": set()}


def layer(module):
    return module.split(".")[1]


def test_every_folder_and_module_has_its_layer():
    assert {layer(module) for module in SOURCES if module != "nearkin"} == set(LAYERS)


def test_imports_point_down():
    upward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others - {"nearkin"}
        if LAYERS.index(layer(other)) > LAYERS.index(layer(module))
    ]
    assert not upward


def test_only_the_version_is_taken_from_the_top_module():
    paths = [path for module, path in SOURCES.items() if module != "nearkin"]
    taken = {name for path in paths for name in imported_names(path)}
    assert not taken & {f"nearkin.{name}" for name in nearkin.__all__}


def test_no_imports_form_a_cycle():
    TopologicalSorter(IMPORTS).prepare()  # raises CycleError, which lists the modules


def test_the_reference_shares_no_code_with_what_it_judges():
    assert not IMPORTS["nearkin.reference"]
    assert not [module for module, used in IMPORTS.items() if "nearkin.reference" in used]


def test_no_private_module_or_name_of_scikit_learn_is_imported():
    names = {name for path in SOURCES.values() for name in imported_names(path)}
    assert not [name for name in names if name.startswith("sklearn.") and "._" in name]


def test_search_imports_neither_scikit_learn_nor_scipy():
    code = (
        "import sys, nearkin; nearkin.Index([[1, 2], [3, 5]], 'mahalanobis').query(None, 1);"
        "assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", nearkin.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(nearkin, name).__doc__
