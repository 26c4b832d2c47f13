"""Races between nearkin and its peers, and the table of ratios that ends a run.

A benchmark is parametrised by contender, and calls `race` once::

    @pytest.mark.parametrize("contender", ["nearkin", "scikit-learn"])
    def test_search(race, dataset, contender):
        X = dataset("letter").X
        race("search, letter", contender, lambda: ..., target=4)

Figures that are not times go through `note`.
"""

import functools
import json
import os
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest

# A peer must not lose to a poor BLAS kernel: faiss's OpenBLAS is too old to know new CPUs, and a
# machine may pin a slow one. This must come before numpy is loaded.
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
if "avx2" in CPU_FLAGS:
    narrowed = os.environ.get("NEARKIN_ISA") in ("avx2", "avxvnni")  # like with like
    wide = "avx512vl" in CPU_FLAGS and not narrowed
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if wide else "Haswell"

import data  # noqa: E402

OURS = "nearkin"
BASELINE = "numpy reference"  # shown, but not a peer
SETTLE_SECONDS = 0.25  # BLAS and OpenMP threads spin for a while, on the next contender's cores


@dataclass
class Race:
    targets: dict[str, float | None] = field(default_factory=dict)  # against each contender
    seconds: dict[str, float] = field(default_factory=dict)
    figures: dict[str, dict] = field(default_factory=dict)


RACES = defaultdict(Race)
NOTES = defaultdict(dict)


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of NAME.npz files; OpenML without it")
    parser.addoption("--seconds", type=float, default=1.0, help="how long to repeat each entry")
    parser.addoption("--ratios", type=Path, help="a file to append each race's result to")


@pytest.fixture(scope="session")
def dataset(pytestconfig):
    """`dataset(name)` gives a `data.DataSet`."""
    return functools.cache(functools.partial(data.load, folder=pytestconfig.getoption("--data")))


@pytest.fixture
def race(benchmark, pytestconfig):
    """Time `run` (the best of several rounds), and return its result.

    `scale` multiplies the time of a contender that ran on a slice of the job. Whatever is put in
    `race.figures` is printed beside the time.
    """
    budget = pytestconfig.getoption("--seconds")

    def enter(title, contender, run, *, target=None, scale=1.0):
        time.sleep(SETTLE_SECONDS)
        started = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - started
        benchmark.group = title
        if seconds < 6 * budget:
            benchmark.pedantic(run, rounds=max(1, min(500, round(budget / seconds))))
            seconds = min(seconds, benchmark.stats["min"])
        else:
            benchmark.pedantic(lambda: None)  # too long to repeat
        RACES[title].targets[contender] = target
        RACES[title].seconds[contender] = seconds * scale
        RACES[title].figures[contender] = enter.figures
        return result

    enter.figures = benchmark.extra_info
    return enter


@pytest.fixture
def note():
    """`note(title, accuracy=0.97)` adds figures to the closing table."""
    return lambda title, **figures: NOTES[title].update(figures)


def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    terminalreporter.section("nearkin against its peers")
    for title, race in RACES.items():
        peers = {name: time for name, time in race.seconds.items() if name not in (OURS, BASELINE)}
        fastest = min(peers.values(), default=None)
        verdict = ""
        if fastest and OURS in race.seconds:
            ours, rival = race.seconds[OURS], min(peers, key=peers.get)
            verdict, target = f": {fastest / ours:.1f}x {rival}", race.targets[rival]
            if target:
                met = all(peers[name] / ours >= race.targets[name] for name in peers)
                verdict += f", target {target}x {'met' if met else 'MISSED'}"
            if path := config.getoption("--ratios"):
                with path.open("a") as file:
                    result = {"title": title, "target": target, "ours": ours, "peers": peers}
                    print(json.dumps(result), file=file)
        write(title + verdict, bold=True)
        for name, seconds in sorted(race.seconds.items(), key=lambda entry: entry[1]):
            relative = f"{fastest / seconds:7.2f}x" if verdict else ""
            write(f"    {name:22}{seconds * 1e3:12.3f} ms {relative}  {_join(race.figures[name])}")
    for title, figures in NOTES.items():
        write(f"{title}: {_join(figures)}")


def _join(figures):
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in figures.items()
    )
