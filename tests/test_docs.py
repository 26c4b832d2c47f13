"""The examples in the README, the manual and the docstrings run.

A page's `python` and `sh` blocks run in order, in an empty folder, and an `output` block is what
the block before it prints. Blocks that install or download are marked `console`, or have a title.
"""

import doctest
import importlib
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearkin

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(nearkin.__path__, "nearkin.")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def write_stand_ins_for_downloads():
    random = np.random.default_rng(0)
    classes = random.integers(0, 2, 300)
    descriptors = pd.DataFrame(random.normal(size=(300, 41)) + 0.7 * classes[:, None])
    descriptors["class"] = np.array(["NRB", "RB"])[classes]
    descriptors.to_csv("biodeg.csv", sep=";", header=False, index=False)
    bits = random.random((300, 64)) < np.where(np.arange(64) % 2 == classes[:, None], 0.4, 0.1)
    compounds = pd.DataFrame(bits.astype(int)).add_prefix("bit_")
    compounds = compounds.assign(
        smiles="CCO", scaffold=[f"C{row // 4}" for row in range(300)], p_np=classes
    )
    compounds.to_csv("bbbp.csv", index=False)
    passengers = {
        "name": [f"Passenger {row}" for row in range(300)],
        "sex": np.array(["male", "female"])[classes],
        "age": np.where(random.random(300) < 0.2, np.nan, random.integers(1, 80, 300)),
        "survived": classes,
    }
    pd.DataFrame(passengers).to_csv("passengers.csv", index=False)
    vectors, intents = random.normal(size=(300, 16)), np.array(["timer", "translate"])[classes]
    np.savez("clinc150.npz", X=vectors, y=intents, X_test=vectors, y_test=intents)


@each_page
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    write_stand_ins_for_downloads()
    names, printed = {}, None
    for kind, code in re.findall(r"^```([^\n]*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        elif kind == "sh":
            if not shutil.which("sh"):
                pytest.skip("the rest of this page needs a POSIX shell")
            printed = subprocess.check_output(["sh", "-ec", code], text=True)
        elif kind == "output":
            assert printed == code


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_examples_in_docstrings_give_what_they_show():
    results = [
        doctest.testmod(importlib.import_module(name))
        for name in MODULES
        if name != "nearkin.__main__"
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 50
