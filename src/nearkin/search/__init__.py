"""Exact reductions of distances: all of them, the nearest, those in a sphere, or sums."""

from nearkin.search.holdout import Holdout
from nearkin.search.index import Index, pairwise_distances
from nearkin.search.terms import Potential

__all__ = ["Holdout", "Index", "Potential", "pairwise_distances"]
