"""The selectors by name. Listing them does not import scikit-learn."""

from nearkin.classifiers.catalogue import Method

SELECTORS = {
    "condensed": Method("keep the rows needed to label the rest", "CondensedSelector"),
    "edited": Method("drop the rows that their neighbours contradict", "EditedSelector"),
    "cluster": Method("replace each class by its cluster centres", "ClusterSelector"),
}
