"""Exact reductions of distances: all of them, the nearest, those in a sphere, or sums."""

from nearkin.search.building import build_index
from nearkin.search.holdout import Holdout
from nearkin.search.index import Index, pairwise_distances
from nearkin.search.terms import Ballots, Neighbors, Potential

__all__ = [
    "Ballots",
    "Holdout",
    "Index",
    "Neighbors",
    "Potential",
    "build_index",
    "pairwise_distances",
]
