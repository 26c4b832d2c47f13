"""Every strategy and code path gives the reference's answer, to the bit."""

import os
import subprocess
import sys

import awkward
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nearkin import Index, reference
from nearkin.core import _core
from nearkin.core.base_distance import BaseDistance
from nearkin.search.native import principal, strategies
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request

EUCLIDEAN = BaseDistance("euclidean")


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_every_distance_on_awkward_data(kind):
    for seed, base in enumerate(3 * awkward.BASES):
        awkward.check_case([seed, *kind.encode()], kind=kind, base=base)


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_many_blocks(kind):
    for seed, base in enumerate(map(BaseDistance, ["euclidean", "manhattan", "tanimoto"])):
        awkward.check_case([seed, *kind.encode()], kind=kind, base=base, heights=[2049, 4700])


def test_sizes_on_both_sides_of_every_edge():
    for height in awkward.HEIGHTS:
        for width in awkward.WIDTHS:
            awkward.check_case([height, width], base=EUCLIDEAN, heights=[height], widths=[width])


@pytest.mark.parametrize("width", [770, 8200, 32_800])
def test_rows_wider_than_a_slab_or_a_dense_tile(width):
    for seed, kind in enumerate(["corners", "bytes", "float32"]):
        awkward.check_case(
            seed, kind=kind, base=EUCLIDEAN, heights=[270 if width < 9000 else 40], widths=[width]
        )


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.tuples(st.integers(2, 70), st.sampled_from([1, 3, 9, 16])).flatmap(
        lambda shape: arrays(np.float64, shape, elements=st.floats(-1e300, 1e300))
    )
)
def test_any_finite_values(points):
    truth = reference.nearest(reference.minkowski(points, points), 2)[0]
    scanned = awkward.forced(points, EUCLIDEAN, "scan").nearest(Request(points), 2)[:2]
    np.testing.assert_allclose(scanned[0], truth, rtol=1e-13, atol=1e-322)
    for name in strategies.possible(points, EUCLIDEAN):
        if searcher := awkward.forced(points, EUCLIDEAN, name):
            np.testing.assert_array_equal(searcher.nearest(Request(points), 2)[:2], scanned)


@pytest.mark.parametrize("name", ["tree", "screen"])
def test_every_k(name):
    X, Q = np.split(np.random.default_rng(0).integers(0, 6, (90, 3)).astype(np.uint8), [80])
    searcher = awkward.forced(X, EUCLIDEAN, name)
    for k in range(1, len(X) + 1):
        np.testing.assert_array_equal(searcher.nearest(Request(Q), k)[:2], reference.query(X, Q, k))


@pytest.mark.parametrize("width", principal.WIDTHS)
def test_each_number_of_principal_components(width):
    rng = np.random.default_rng(width)
    X, Q = np.split(rng.normal(size=(1230, 260)) / np.arange(1, 261) + 1e6, [1200])
    searcher = NativeSearcher(X, EUCLIDEAN)
    shortener = principal.Survey(searcher._space, width).shortener(width)
    awkward.settle(searcher, strategies.screen(searcher._space, 2, None, shortener))
    np.testing.assert_array_equal(searcher.nearest(Request(Q), 7)[1], reference.query(X, Q, 7)[1])
    assert searcher.counts.scored < len(X) * len(Q) / 5


def test_every_code_path_gives_the_same_bits():
    command = [sys.executable, awkward.__file__, "0", "250"]
    digests = {
        subprocess.check_output(command, env={**os.environ, "NEARKIN_ISA": isa})
        for isa in _core.ISAS
    }
    assert len(digests) == 1


@pytest.mark.parametrize("width", [3, 40])
def test_threads_and_batches_change_nothing(width):
    X, Q = np.split(np.random.default_rng(0).normal(size=(60_900, width)), [60_000])
    whole = np.stack(Index(X, n_jobs=1).query(Q, 5))
    index = Index(X, n_jobs=3)
    for piece in (slice(0, 1), slice(1, 4), slice(0, 900), slice(5, 6), slice(7, 60)):
        np.testing.assert_array_equal(index.query(Q[piece], 5), whole[:, piece])


def test_weighted_sphere_votes_do_not_depend_on_the_order_of_visits():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(3000, 4)), rng.integers(3, size=3000)
    weights = 10 ** rng.uniform(-12, 3, 3000)
    alone = Index(X).sphere_votes(X[:1], [0.3, 2], labels, weights)
    together = Index(X).sphere_votes(X[:500], [0.3, 2], labels, weights)
    np.testing.assert_array_equal(alone, together[:1])
    wanted = reference.class_sums(reference.minkowski(X[:500], X) <= 0.3, labels, 3, weights)
    np.testing.assert_allclose(together[:, 0], wanted, rtol=1e-8)
