"""The AVX-VNNI build against the AVX2 one. Each runs in a process that searches when told to."""

import os
import subprocess
import sys

import pytest

from nearkin.core import _core

WORKER = """
import sys, numpy as np, nearkin
rows = np.random.default_rng(0).standard_normal((51_000, int(sys.argv[1])), "f")
index = nearkin.Index(rows[1000:])
index.prepare()
print("ready", flush=True)
for _ in sys.stdin:
    print(index.query(rows[:1000], 10)[1].sum(), flush=True)
"""


@pytest.mark.skipif("avxvnni" not in _core.ISAS, reason="This CPU has no AVX-VNNI.")
@pytest.mark.parametrize(("contender", "isa"), [("nearkin", "avxvnni"), ("its AVX2 path", "avx2")])
@pytest.mark.parametrize("width", [32, 128, 768])
def test_avx_vnni(race, width, contender, isa):
    with subprocess.Popen(
        [sys.executable, "-c", WORKER, str(width)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "NEARKIN_ISA": isa},
        text=True,
    ) as worker:
        assert worker.stdout.readline() == "ready\n"

        def search():
            print(file=worker.stdin, flush=True)
            return int(worker.stdout.readline())

        race(f"AVX-VNNI search, {width} features", contender, search, target=1.5)
