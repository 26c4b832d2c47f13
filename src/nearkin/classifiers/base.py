"""The base for a classifier of your own.

It writes two methods. `fit` starts with `X, labels = self._start_fit(X, y)`, and `_classify` turns
a block of checked queries into a `Verdict`. The rest follows from those.
"""

from nearkin.estimators.base import Classifier, Verdict

__all__ = ["Classifier", "Verdict"]
