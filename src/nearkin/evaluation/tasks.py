"""What testing takes from a model and makes of it, for classes and for numbers."""

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from nearkin.core.arrays import Array, Rows, sample_rows
from nearkin.estimators.base import NO_CLASS
from nearkin.estimators.folds import N_FOLDS
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.labelled import Labelled
from nearkin.estimators.wrapped import classify_any, label_positions, last_features, last_step
from nearkin.evaluation.errors import Evaluation
from nearkin.evaluation.residuals import RegressionEvaluation
from nearkin.trust.assessment import Assessment
from nearkin.trust.margins import leads
from nearkin.trust.rejecting import RejectingClassifier

_MOST_SHARES = 2**24  # kept for the AUC of many classes


class Classification:
    """Collects classes and shares."""

    def __init__(self, data: Labelled, positive: object) -> None:
        self.data = data
        self.classes, self.truth = encode_labels(data.y)
        self.width = len(self.classes)  # of one row's answer
        self.ranked = self._ranked(positive)

    def sample(self, most: int) -> Rows:
        """Pick about `most` rows, in proportion, but of a rare class one for each fold."""
        sizes, n_rows = np.bincount(self.truth), len(self.truth)
        quotas = np.maximum(np.rint(sizes * most / n_rows), min(N_FOLDS, -(-most // len(sizes))))
        order = np.lexsort((np.random.default_rng(0).random(n_rows), self.truth))
        ranks = np.arange(n_rows) - np.repeat(sizes.cumsum() - sizes, sizes)
        return np.sort(order[ranks < np.repeat(quotas, sizes)])

    def answers(self, model: BaseEstimator, queries: object) -> dict[str, Array]:
        """Return the columns of an `Evaluation` for these queries."""
        final, features = last_step(model), last_features(model, queries)
        if isinstance(final, RejectingClassifier):
            assessment = final.assess(features)
        else:
            assessment = Assessment.of(final, features, classify_any(final, features), None, None)
        # A fold may lack a class, so its positions are not those of the whole.
        verdict, places = assessment.verdict, label_positions(final.classes_, self.classes)
        favoured = np.append(places, NO_CLASS)[verdict.positions]
        shares = np.zeros((len(favoured), len(self.classes)))
        shares[:, places] = verdict.shares
        accepted = assessment.accepted & (favoured != NO_CLASS)
        lead, shares = leads(verdict), shares[:, self.ranked]
        return {"favoured": favoured, "leads": lead, "accepted": accepted, "shares": shares}

    def summary(self, scheme: str, columns: dict[str, Array]) -> Evaluation:
        """Sum up the answers for all rows."""
        classes, truth, groups = self.classes, self.truth, self.data.groups
        return Evaluation(scheme, classes, truth, ranked=self.ranked, groups=groups, **columns)

    def _ranked(self, positive: object) -> Rows:
        if positive is not None:
            # The command's labels are text, whatever they spell.
            matches = [
                label == positive or str(label) == positive for label in self.classes.tolist()
            ]
            if not any(matches):
                known = ", ".join(map(repr, self.classes[:12].tolist()))
                raise ValueError(
                    f"The positive label {positive!r} is not a class, such as {known}."
                )
            return np.flatnonzero(matches)[: self.width - 1]
        if self.width == 2:
            return np.array([int(2 * self.truth.sum() <= len(self.truth))])
        rankable = self.width > 1 and self.width * len(self.truth) <= _MOST_SHARES
        return np.arange(self.width * rankable)


class Regression:
    """Collects values, and their intervals if the model has any."""

    width = 1

    def __init__(self, data: Labelled, positive: object) -> None:
        if positive is not None:
            raise ValueError("A regression has no positive label.")
        self.data = data

    def sample(self, most: int) -> Rows:
        """Pick `most` rows."""
        return sample_rows(len(self.data.y), most)

    def answers(self, model: BaseEstimator, queries: object) -> dict[str, Array]:
        """Return the columns of a `RegressionEvaluation` for these queries."""
        values = np.ravel(model.predict(queries)).astype(np.float64)
        ends = model.interval(values) if hasattr(model, "interval") else None
        lower, upper = ends or np.full((2, len(values)), np.nan)
        return {"predicted": values, "lower": lower, "upper": upper}

    def summary(self, scheme: str, columns: dict[str, Array]) -> RegressionEvaluation:
        """Sum up the answers for all rows."""
        truth = self.data.y.astype(np.float64)
        return RegressionEvaluation(scheme, truth, groups=self.data.groups, **columns)


Task = Classification | Regression
Summary = Evaluation | RegressionEvaluation


def task_of(
    estimator: BaseEstimator, data: Labelled, positive: object, most: int | None = None
) -> tuple[Rows, Task]:
    """Return the rows to test on, which are about `most` at most, and the task for those."""
    kind = Regression if is_regressor(estimator) else Classification
    task = kind(data, positive)
    if most is None or len(data.y) <= most:
        return np.arange(len(data.y)), task
    rows = task.sample(most)
    return rows, kind(data.take(rows), positive)
