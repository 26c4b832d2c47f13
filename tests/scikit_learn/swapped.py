"""A pytest plugin that runs scikit-learn's own tests against our classes. See `.ci/scikit-learn`.

Every test must pass, unless `DIFFERENCES` gives a reason. docs/scikit-learn.md explains each.
"""

import re

import pytest
from sklearn import neighbors
from sklearn.neighbors import _base

import nearkin
from nearkin.neighbors.queries import KNeighborsQueries

for name in set(neighbors.__all__) & set(nearkin.__all__):
    setattr(neighbors, name, getattr(nearkin, name))

# The tests tell the k-NN classes from the radius ones by this private base.
_base.KNeighborsMixin = KNeighborsQueries

DIFFERENCES = {
    "Every metric and input works under every algorithm.": [
        r"neighbors_metrics\[.*-(braycurtis|canberra|haversine|mahalanobis|minkowski|seuclidean)]",
        "neighbors_minkowski_semimetric_algo_(error|warn)",
        "neighbors_validate_parameters",
        "predict_sparse_ball_kd_tree",
    ],
    "A precomputed graph need not hold a row's distance to itself.": ["precomputed_sparse_invalid"],
    "Among equally distant rows the lower comes first.": ["k_and_radius_neighbors_duplicates"],
    "jaccard takes only 0 and 1.": [
        r"(radius_neighbors_brute_backend|valid_brute_metric_for_auto_algorithm)\[.*-jaccard]",
        "pairwise_boolean_distance",
    ],
    "VI must define a distance.": [r"(k|radius_)neighbors_brute_backend\[.*-mahalanobis]"],
    "fit takes data, not a tree or an estimator.": ["unsupervised_inputs"],
    "Private names are not ours.": ["auto_algorithm", "lof", "lof_precomputed"],
    "A latitude beyond the poles is refused.": [r"kde_algorithm_metric_choice\[haversine-.*]"],
    "The message is worded differently.": [
        "KNeighborsClassifier_raise_on_all_zero_weights",
        "lof_duplicate_samples",
        "nearest_neighbors_validate_params",
        "radius_neighbors_regressor",
    ],
}


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, patterns in DIFFERENCES.items():
            if any(re.match(rf"test_{pattern}(\[|$)", item.name) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason))
