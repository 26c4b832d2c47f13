"""Exact classification by distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.search import Holdout, Index, Potential, pairwise_distances

if TYPE_CHECKING:
    pass

__version__ = "0.1.0"

# These load on first use, because importing scikit-learn takes most of a second.
_LAZY_MODULES: dict[str, str] = {}

__all__ = ["Holdout", "Index", "Potential", "pairwise_distances"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return getattr(import_module(f"nearkin.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
