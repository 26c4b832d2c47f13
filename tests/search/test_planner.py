"""The index prepares only what a job repays, and then skips most of the work."""

import tracemalloc

import awkward
import numpy as np
import pytest

from nearkin import Index, Potential, reference

RNG = np.random.default_rng


def test_one_query_prepares_nothing_and_many_do():
    X = RNG(0).normal(size=(5000, 20))
    index = Index(X)
    index.query(X[:1], 3)
    assert index.strategy == "scan"
    for row in X[:200]:
        index.query(row[None], 3)
    assert index.strategy == "screen"


@pytest.mark.parametrize(
    ("rank", "width", "strategy"), [(3, 3, "tree"), (200, 200, "screen"), (12, 200, "principal")]
)
def test_strategy_follows_the_data(rank, width, strategy):
    axes = np.linalg.qr(RNG(0).normal(size=(width, rank)))[0]
    index = Index(RNG(1).normal(size=(12_000, rank)) @ axes.T)
    index.query(None, 3)
    assert index.strategy == strategy


@pytest.mark.parametrize(
    "kind", [kind for kind in awkward.KINDS if kind not in ("extreme scale", "sparse")]
)
@pytest.mark.parametrize("width", [3, 24])
def test_few_pairs_are_scored_whatever_the_data(kind, width):
    X, Q = np.split(awkward.KINDS[kind](RNG(0), (30_400, width)), [30_000])
    index = Index(X)
    index.query(Q, 10)
    assert index.counts.scored < 0.08 * len(X) * len(Q)


@pytest.mark.parametrize("width", [16, 128])
def test_index_takes_one_copy_and_a_byte_for_each_value(width):
    X = RNG(0).standard_normal((40_000, width), np.float32)
    tracemalloc.start()
    index = Index(X)
    index.query(X[:300], 10)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert index.strategy == "screen"
    assert X.nbytes < held < X.nbytes + X.size + 16 * len(X)


@pytest.mark.parametrize("weighted", [False, True])
def test_narrow_potential_skips_far_references(weighted):
    rng = RNG(0)
    X, labels = rng.random((20_000, 2)), rng.integers(3, size=20_000)
    Q = np.r_[rng.random((60, 2)), [[40, 40]]]
    weights = 10 ** rng.uniform(-3, 3, len(X)) if weighted else np.ones(len(X))
    index, potential = Index(X), Potential("exponential", 0.005, 2)
    sums, log_scales = index.potential_sums(Q, [potential], labels, weights if weighted else None)
    assert index.counts.scored > 0  # the dense sum does not search
    terms = np.exp(reference.log_potential(reference.minkowski(Q, X), *potential) - log_scales)
    wanted = reference.class_sums(terms, labels, 3, weights)
    assert (np.abs(sums[:, 0] - wanted) <= 1e-6 * wanted.sum(axis=1, keepdims=True)).all()
    alone = Index(X).potential_sums(Q[3:4], [potential], labels, weights if weighted else None)[0]
    np.testing.assert_array_equal(alone, sums[3:4])


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(("n_references", "n_queries"), [(40, 500), (20_001, 20)])
def test_a_job_that_repays_no_preparation_is_scanned_in_tiles(n_references, n_queries, n_jobs):
    X, Q = np.split(RNG(0).normal(size=(n_references + n_queries, 70)), [n_references])
    index = Index(X, n_jobs=n_jobs)
    np.testing.assert_array_equal(index.query(Q, 3)[1], reference.query(X, Q, 3)[1])
    assert index.strategy == "scan"
    assert index.counts.scored < index.counts.screened / 4
