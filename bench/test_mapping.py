"""A mapped model: the size of its file, and a worker's own memory. Linux only."""

import subprocess
import sys

import numpy as np
import pytest

import nearkin

N_ROWS, WIDTH = 300_000, 384

# Prints the private memory that the index adds, with the heap allowed to grow by so many bytes.
WORKER = """
import resource, sys, numpy as np, psutil
from nearkin import load
memory = psutil.Process().memory_info
before = memory()
resource.setrlimit(resource.RLIMIT_DATA, (before.data + int(sys.argv[2]),) * 2)
index = load(sys.argv[1], mmap=True)
index.prepare()
queries = np.random.default_rng(0).standard_normal((100, index.n_features), np.float32)
assert index.query(queries, 10)[1][:, 0].tolist() == list(range(100))
after = memory()
print((after.rss - after.shared) - (before.rss - before.shared))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's counts of memory.")
def test_mapped_worker(note, tmp_path):
    X, path = np.random.default_rng(0).standard_normal((N_ROWS, WIDTH), np.float32), tmp_path / "m"
    nearkin.save(nearkin.Index(X, "cosine", copy=False), path)
    private = subprocess.check_output([sys.executable, "-c", WORKER, path, str(X.nbytes // 2)])
    note(
        "mapped cosine index, over the rows' bytes (targets: 1.05 and 0.35, heap limit 0.5)",
        file=path.stat().st_size / X.nbytes,
        private_memory=int(private) / X.nbytes,
    )
