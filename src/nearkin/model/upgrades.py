"""Format 1 as format 2. This works on plain data, before any object is made.

Nothing else in the package knows what an older release saved.
"""

from typing import Any

import numpy as np

from nearkin.model.description import Saved


def from_format_1(saved: Saved) -> Saved:
    """Return an object as format 2 holds it. The objects inside it are upgraded already."""
    name, fields = saved.name, dict(saved.fields)
    if name == "TableModel":
        return _table_classifier(**fields)
    if "Neighbors" in name and name.endswith(("Classifier", "Regressor")):
        fields["equidistant"] = "first"
    if name == "SplittingEtalonClassifier":
        fields["equidistant"] = "first"
    if name == "AidarkhanovClassifier" and "voters_" in fields:
        fields["medians_"] = None
    if "effective_metric_" in fields:
        _gather_choices(fields)
    if "targets_" in fields:
        _gather_targets(fields)
    return Saved(name, fields)


def _gather_choices(fields: dict[str, Any]) -> None:
    """Format 1 kept the values in use, and worked out from the parameters which were chosen."""
    del fields["n_samples_fit_"]
    chosen = fields["chosen_"] = {}
    for name in ("n_neighbors", "radius", "width", "power"):
        stated = fields.get(name, 0)
        if isinstance(stated, str):
            is_open = stated == "auto" and (name, fields.get("kernel")) != ("power", "exponential")
        else:
            is_open = np.size(stated) > 1 if name == "power" else np.ndim(stated) > 0
        if is_open and (name, fields.get("kernel")) != ("width", "inverse"):
            chosen[name] = [fields["radius_"]] if name == "radius" else fields[f"{name}_"]
    if fields["metric"] == "auto":
        chosen["metric"] = fields["effective_metric_"]
        chosen["metric_params"] = fields["effective_metric_params_"]
    for name, held in (("n_neighbors", "fitted_k_"), ("radius", "fitted_radius_")):
        if name in fields:
            fields[held] = fields.pop(f"{name}_", fields[name])


def _gather_targets(fields: dict[str, Any]) -> None:
    """In format 1 a row of weight 0 was a neighbour too, so nothing is masked."""
    columns, several = fields["targets_"], fields.pop("outputs_2d_")
    common = {"weights": fields.pop("reference_weights_"), "where": None}
    if "classes_" in fields:
        n_classes = tuple(map(len, fields["classes_"] if several else [fields["classes_"]]))
        targets = Saved("ClassTargets", {"labels": columns, "n_classes": n_classes, **common})
    else:
        targets = Saved("ValueTargets", {"values": columns, "is_column": not several, **common})
    fields["targets_"] = targets


def _table_classifier(
    classifier: Saved, layout: Saved, medians: object, domain: object, row_names: object
) -> Saved:
    """Every feature was a number or a vector, and reached the classifier as it was."""
    widths = layout.fields["features"]
    roles = {name: "number" if width == 1 else "vector" for name, width in widths.items()}
    has_names, none = layout.fields["has_header"], np.empty(0, np.intp)
    schema = {
        "roles": roles,
        "widths": widths,
        "levels": {},
        "decimals": {},
        "has_names": has_names,
    }
    curves = Saved("Curves", dict.fromkeys(("knots", "heights"), np.empty((0, 64))))
    numbers = {"medians": medians, "curves": curves, "limits": np.empty((2, 0))}
    encoder = {
        "numbers": "filled",
        "schema_": Saved("Schema", schema),
        "number_map_": Saved("NumberMap", numbers | {"curved": none, "flagged": none}),
        "gaps_": {},
    }
    fields = {"encoder_": Saved("TableEncoder", encoder), "estimator_": classifier, "leaks_": []}
    fields |= {"layout_": layout, "domain_": domain, "row_names_": row_names}
    return Saved("TableClassifier", fields | {"n_rows_": None, "selected_rows_": None})
