"""The door to C refuses whatever could make a kernel read out of bounds."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from nearkin import Index, pairwise_distances, reference, show_config
from nearkin.core import _core
from nearkin.core._core import perceptron_epoch
from nearkin.core.base_distance import BaseDistance
from nearkin.core.maps import project, unit_rows
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Exclusion, Potential, Voters

X = np.arange(12.0).reshape(4, 3)
LABELS = np.array([0, 1, 0, 1])


@pytest.mark.parametrize(
    "misuse",
    [
        lambda s: s.nearest(Request(X[:, :2].copy()), 1),
        lambda s: s.nearest(Request(X.astype(np.int64)), 1),
        lambda s: s.nearest(Request(X), 0),
        lambda s: s.nearest(Request(X, Exclusion(LABELS[:3])), 1),
        lambda s: s.nearest(Request(X, Exclusion(LABELS, LABELS[:3])), 1),
        lambda s: s.nearest(Request(X, Exclusion(mask=np.ones(3, bool))), 1),
        lambda s: s.within(Request(X, radii=np.ones(3))),
        lambda s: s.sphere_tallies(Request(X), np.ones(1), Ballots(LABELS[:, None], None, 1)),
        lambda s: s.sphere_tallies(Request(X), np.ones(1), Ballots(-LABELS[:, None], None, 2)),
        lambda s: s.potential_sums(
            Request(X), [Potential("power")], Voters(LABELS, 2, np.ones(3)), True
        ),
        lambda s: s.condense(LABELS[:3], np.arange(3)),
        lambda s: NativeSearcher(X, BaseDistance("tanimoto")),
        lambda s: project(X, np.zeros(2), np.eye(3)),
        lambda s: perceptron_epoch(X, LABELS, np.arange(5), np.zeros((2, 3)), 0, 1),
    ],
)
def test_inconsistent_arrays_are_refused(misuse):
    with pytest.raises(ValueError, match="The kernels were given"):
        misuse(NativeSearcher(X, BaseDistance("euclidean")))


def test_unaligned_arrays_are_read():
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float64, offset=1).reshape(X.shape)
    np.testing.assert_array_equal(project(unaligned, unaligned[0], np.eye(3)), X - X[0])
    np.testing.assert_array_equal(pairwise_distances(unaligned), reference.minkowski(X, X))


def test_read_only_memory_maps_are_read(tmp_path):
    points = np.random.default_rng(0).normal(size=(900, 12))
    np.save(tmp_path / "points.npy", points)
    mapped = np.load(tmp_path / "points.npy", mmap_mode="r")
    np.testing.assert_array_equal(
        Index(mapped).query(mapped, 3)[1], reference.query(points, points, 3)[1]
    )
    np.testing.assert_allclose(pairwise_distances(mapped), reference.minkowski(points, points))


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (97, 33), (200, 130)])
def test_maps_give_a_row_the_same_bits_in_any_batch(shape):
    rng = np.random.default_rng(0)
    points, centre = rng.normal(size=shape), rng.normal(size=shape[1])
    matrix = rng.normal(size=(shape[1], 35))
    in_order = sum(np.outer(points[:, j] - centre[j], matrix[j]) for j in range(shape[1]))
    np.testing.assert_array_equal(project(points, centre, matrix, 2), in_order)
    units = unit_rows(points * 1e200)
    np.testing.assert_allclose(units, points / np.linalg.norm(points, axis=1, keepdims=True))
    np.testing.assert_array_equal(unit_rows(points[-1:] * 1e200), units[-1:])


def test_result_larger_than_memory_is_refused_before_any_work():
    many = np.zeros((3_000_000, 1), np.uint8)
    with pytest.raises(MemoryError, match="smaller batches"):
        pairwise_distances(many)
    with pytest.raises(MemoryError, match="smaller batches"):
        Index(many).query(many, len(many))


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan reserves terabytes")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_failed_allocation_is_a_memory_error_and_the_index_survives():
    code = """
        import resource, numpy as np, nearkin
        X = np.random.default_rng(0).normal(size=(20_000, 9))
        index = nearkin.Index(X, n_jobs=2)
        wanted = index.query(X[:900], 2)[1]
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (100 << 20), -1))
        try:
            index.query_radius(X, np.inf)
        except MemoryError as error:
            print(error)
        assert (index.query(X[:900], 2)[1] == wanted).all()
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    assert "could not allocate" in output


def test_show_config_names_the_code_path(capsys):
    show_config()
    assert f"code path: {_core.ISA}" in capsys.readouterr().out


def test_unknown_code_path_is_refused_at_import():
    environment = {**os.environ, "NEARKIN_ISA": "mmx"}
    run = subprocess.run(
        [sys.executable, "-c", "import nearkin"], env=environment, capture_output=True
    )
    assert b"NEARKIN_ISA is 'mmx', but this CPU runs only" in run.stderr
