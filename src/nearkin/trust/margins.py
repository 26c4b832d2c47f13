"""How far a winning class leads, and the lead that keeps the error under a limit."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from nearkin.core.arrays import Floats, Mask, Rows
from nearkin.estimators.base import NO_CLASS, Verdict

_LEVELS = 40


class RejectionCurve(NamedTuple):
    """What each margin did to held-out predictions, the strictest margin first.

    Attributes
    ----------
    margins : array
    answered : array
        The share of predictions that lead by at least the margin.
    errors : array
        The share of those that are wrong.
    """

    margins: Floats
    answered: Floats
    errors: Floats


def leads(verdict: Verdict) -> Floats:
    """Return each winner's share less the best rival's, or -inf where no class won."""
    winners = np.arange(len(verdict.positions)), verdict.positions
    rivals = verdict.shares.copy()
    rivals[winners] = 0
    # Rounding makes 0.6 - 0.4 reach a margin of 0.2, and equal leads equal.
    lead = (verdict.shares[winners] - rivals.max(axis=1)).round(12)
    return np.where(verdict.positions == NO_CLASS, -np.inf, lead)


def pieces_of_evidence(groups: Rows) -> float:
    """Return how many independent rows these are worth, if each group is right or wrong as one.

    That is the number of groups if they are of one size, and fewer if not (Kish's formula).
    """
    return len(groups) ** 2 / float(np.square(np.bincount(groups)).sum())


def safe_margin(
    held_leads: Floats,
    wrong: Mask,
    max_error: float,
    confidence: float,
    groups: Rows | None = None,
) -> tuple[float, RejectionCurve]:
    """Return the lowest margin shown to err at most `max_error`, or inf, and the margins tried.

    Each margin gets an exact binomial test. Taking the best of many tests at full confidence
    would overshoot, so they share the risk `1 - confidence`, and a test that passes hands its
    part on to the next. This is the fallback procedure for multiple tests. A group counts as
    one trial.
    """
    order = np.argsort(-held_leads, kind="stable")[: np.isfinite(held_leads).sum()]
    descending, mistakes = held_leads[order], wrong[order].cumsum()
    ranks = np.linspace(0, len(order), _LEVELS + 1)[1:].astype(np.intp)
    margins = np.unique(descending[ranks[ranks > 0] - 1])[::-1]
    counts = np.searchsorted(-descending, -margins, "right")
    errors, trials = mistakes[counts - 1] / counts, counts.astype(np.float64)
    if groups is not None:
        trials = np.array([pieces_of_evidence(groups[order[:count]]) for count in counts])
    # The binomial chance of so few errors, in a form that takes fractions of a trial.
    chances = np.where(
        errors < 1, betainc((1 - errors) * trials, errors * trials + 1, 1 - max_error), 1
    )
    margin, risk = np.inf, 0.0
    parts = (1 - confidence) * np.diff(counts, prepend=0) / len(held_leads)
    for candidate, chance, part in zip(margins, chances, parts, strict=True):
        risk += part
        margin, risk = (candidate, risk) if chance <= risk else (margin, 0.0)
    return float(margin), RejectionCurve(margins, counts / len(held_leads), errors)
