"""Exact reductions of distances: all of them, the nearest, those in a sphere, or sums."""

from nearkin.search.index import Holdout, Index, pairwise_distances
from nearkin.search.terms import Potential

__all__ = ["Holdout", "Index", "Potential", "pairwise_distances"]
