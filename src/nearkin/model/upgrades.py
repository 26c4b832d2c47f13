"""Format 1 as format 2. This works on plain data, before any object is made.

Nothing else in the package knows what an older release saved.
"""

from nearkin.model.description import Saved


def from_format_1(saved: Saved) -> Saved:
    """Return an object as format 2 holds it. The objects inside it are upgraded already."""
    name, fields = saved.name, dict(saved.fields)
    if name in ("KNeighborsClassifier", "KNeighborsRegressor"):
        fields["equidistant"] = "first"
    if "effective_metric_" in fields:
        fields["where_"] = None
    return Saved(name, fields)
