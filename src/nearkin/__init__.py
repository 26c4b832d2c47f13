"""Exact classification by distance."""

import lazy_loader

from nearkin import search  # noqa: F401  (threadpoolctl must find our threads before any search)

__version__ = "0.2.0"

# `__init__.pyi` lists the names. Each loads on first use, as importing scikit-learn takes a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
