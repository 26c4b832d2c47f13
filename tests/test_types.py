"""What a user's type checker makes of the package."""

import re
import shutil
from pathlib import Path

import pytest

import nearkin

PROGRAM = """
import nearkin
model = nearkin.KNeighborsClassifier(1).fit([[0]], ["a"])
reveal_type(model.kneighbors([[1]]))
reveal_type(model.classes_)
reveal_type(nearkin.load("file"))
reveal_type(nearkin.load("file", nearkin.Index))
nearkin.Indx
"""


def test_a_checker_knows_the_results_and_every_public_name_but_no_other(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    shutil.copytree(Path(nearkin.__file__).parent, tmp_path / "nearkin")  # however it is installed
    monkeypatch.chdir(tmp_path)
    options = ["--follow-imports=silent", "--no-implicit-reexport", "--ignore-missing-imports"]
    names = "".join(f"nearkin.{name}\n" for name in nearkin.__all__)
    output = mypy.run([*options, "-c", PROGRAM + names])[0]
    neighbors, classes, loaded, index = re.findall(r'Revealed type is "(.*)"', output)
    assert re.fullmatch(r"tuple\[numpy.ndarray.*, numpy.ndarray.*\]", neighbors)
    assert classes.startswith("numpy.ndarray")
    assert "TableModel" in loaded
    assert index.endswith(".Index")
    (error,) = re.findall("error: (.*)", output)
    assert 'has no attribute "Indx"' in error
