import csv
import io
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.datasets import load_iris

from nearkin.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command in a folder that has train.csv. The result's `rows` are its output."""
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(
        "id,a,b,kind\nt1,0,0,low\nt2,1,1,low\nt3,2,1,low\nt4,9,8,high\nt5,10,10,high\n"
    )

    def run(*arguments, fails=False, stdin=None):
        words = arguments[0].split() + list(arguments[1:])
        result = CliRunner().invoke(main, words, stdin, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.stderr
        result.rows = list(csv.DictReader(io.StringIO(result.stdout)))
        result.labels = [row.get("prediction") for row in result.rows]
        return result

    return run


@pytest.fixture
def iris(run):
    """Write iris.csv and held.csv, and return them as data frames."""
    data = load_iris(as_frame=True)
    frame = data.data.assign(kind=data.target_names[data.target])
    frame[::2].to_csv("iris.csv", index=False)
    frame[1::2].to_csv("held.csv", index=False)
    return frame[::2], frame[1::2]
