"""The grounds for declining a query: too small a lead, or a place outside the domain."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearkin.core.arrays import Mask, Rows
from nearkin.estimators.base import NO_CLASS, Verdict
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.margins import leads

REASONS = ("", "low margin", "out of domain")


class Assessment(NamedTuple):
    """The wrapped classifier's verdict on each query, and the grounds for declining it.

    Attributes
    ----------
    verdict : Verdict
        Nothing in it is declined.
    out_of_domain, low_margin : bool arrays of shape (queries,)
    """

    verdict: Verdict
    out_of_domain: Mask
    low_margin: Mask

    @classmethod
    def of(
        cls,
        model: BaseEstimator,
        features: object,
        verdict: Verdict,
        domain: ApplicabilityDomain | None,
        margin: float | None,
    ) -> Self:
        """Hold a model's verdict against a domain and a margin. None finds no fault."""
        no_row = np.zeros(len(verdict.positions), bool)
        far = no_row if domain is None else domain.outside(model, features, verdict)
        return cls(verdict, far, no_row if margin is None else ~(leads(verdict) >= margin))

    @property
    def accepted(self) -> Mask:
        """Whether each query is answered."""
        return ~(self.out_of_domain | self.low_margin)

    @property
    def positions(self) -> Rows:
        """The verdict's positions, with -1 for each declined query."""
        return np.where(self.accepted, self.verdict.positions, NO_CLASS)

    @property
    def reasons(self) -> NDArray[np.str_]:
        """For each query "out of domain", else "low margin", else the empty string."""
        return np.array(REASONS)[self.reason_codes]

    @property
    def reason_codes(self) -> Rows:
        """The position of each query's reason in `REASONS`."""
        return np.where(self.out_of_domain, 2, self.low_margin)
