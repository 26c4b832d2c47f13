"""One estimator for each method, in scikit-learn's conventions."""
