"""A pytest plugin that runs scikit-learn's own tests against our classes. See `.ci/scikit-learn`.

Every test must pass, unless `DIFFERENCES` gives a reason. docs/scikit-learn.md explains each.
"""

import re

import pytest
from sklearn import neighbors

import nearkin

for name in set(neighbors.__all__) & set(nearkin.__all__):
    setattr(neighbors, name, getattr(nearkin, name))

DIFFERENCES = {}


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, patterns in DIFFERENCES.items():
            if any(re.match(rf"test_{pattern}(\[|$)", item.name) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason))
