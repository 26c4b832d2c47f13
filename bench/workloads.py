"""Seeded synthetic references and queries."""

import functools

import numpy as np

N_REFERENCES = 100_000


def _rng():
    return np.random.default_rng(2027)


@functools.lru_cache(maxsize=1)
def gaussian(width, dtype="float32", n_queries=4000, n_references=N_REFERENCES):
    points = _rng().standard_normal((n_references + n_queries, width), dtype)
    return points[:n_references], points[n_references:]


@functools.lru_cache(maxsize=1)
def embeddings(decay, n_references=N_REFERENCES, n_queries=4000):
    """Unit vectors of 384 features, whose i-th principal variance is i ** -decay."""
    rng = _rng()
    spreads = np.arange(1, 385, dtype="f") ** (-decay / 2)
    rotation = np.linalg.qr(rng.standard_normal((384, 384), "f"))[0]
    points = rng.standard_normal((n_references + n_queries, 384), "f") * spreads @ rotation
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[:n_references], points[n_references:]


@functools.lru_cache(maxsize=1)
def hostile(kind):
    """32 features that one 8-bit step for all rows could not separate."""
    rng = _rng()
    points = rng.standard_normal((N_REFERENCES + 4000, 32), "f")
    if kind == "one dominant column":
        points[:, 5] *= 1000
    elif kind == "far outliers":
        points[rng.random(len(points)) < 0.01] *= 1e4
    elif kind == "tight distant clusters":
        points += rng.choice(rng.standard_normal((20, 32), "f") * 1e3, len(points))
    elif kind == "heavy tails":
        points = rng.standard_cauchy(points.shape).astype("f")
    X, Q = points[:N_REFERENCES], points[N_REFERENCES:]
    return (X[X[:, 0].argsort()] if kind == "sorted rows" else X), Q


def fingerprints(density):
    bits = np.packbits(_rng().random((N_REFERENCES + 2000, 1024), "f") < density, axis=1)
    return bits[:N_REFERENCES], bits[N_REFERENCES:]
