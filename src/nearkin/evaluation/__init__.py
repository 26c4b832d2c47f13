"""How good a classifier is: errors, Bayes bounds, comparison, `plots` and the `report`."""
