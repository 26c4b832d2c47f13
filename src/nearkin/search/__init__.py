"""Exact reductions of distances: all of them, the nearest, those in a sphere, or sums."""

from nearkin.search.building import build_index
from nearkin.search.holdout import Holdout
from nearkin.search.index import Index, pairwise_distances
from nearkin.search.references import Data, Queries
from nearkin.search.terms import Ballots, Neighbors, Potential

__all__ = [
    "Ballots",
    "Data",
    "Holdout",
    "Index",
    "Neighbors",
    "Potential",
    "Queries",
    "build_index",
    "pairwise_distances",
]
