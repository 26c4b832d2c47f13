import csv
import io
from pathlib import Path

import pytest
from click.testing import CliRunner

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
