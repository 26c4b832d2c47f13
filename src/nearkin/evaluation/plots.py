"""Plots of a model and its errors. Each draws on `ax`, or on a new figure, and returns the axes.

Examples
--------
>>> from matplotlib.figure import Figure
>>> from nearkin import KNeighborsClassifier
>>> model = KNeighborsClassifier("auto").fit([[0], [1], [2], [7], [8]], list("aaabb"))
>>> error_curve(model, ax=Figure().subplots()).get_xlabel()
'Neighbours that vote (k)'
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.decomposition import PCA

from nearkin.core.arrays import Array, sample_rows
from nearkin.core.extras import extra
from nearkin.core.inputs import as_matrix, is_binary
from nearkin.estimators.base import block_slices
from nearkin.estimators.wrapped import label_positions
from nearkin.evaluation.comparison import Comparison
from nearkin.evaluation.errors import Evaluation
from nearkin.evaluation.learnt import Learnt
from nearkin.evaluation.residuals import RegressionEvaluation
from nearkin.evaluation.tables import printable
from nearkin.metrics.scaling import Standardiser
from nearkin.trust.domain import as_bits
from nearkin.trust.rejecting import RejectingClassifier, deciding

with extra("plot", "A plot or report"):
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

_PARAMETERS = {"n_neighbors": "Neighbours that vote (k)"}
_LONGEST_NAME = 24
_MOST_IN_LEGEND = 12
_MOST_POINTS = 3000
_GRID_SIDE = 120
_BAND_POINTS = 40
_FEWEST_ANSWERS = 20  # the error among fewer is noise


def error_curve(model: BaseEstimator, ax: Axes | None = None) -> Axes:
    """Plot the error against k, the radius or the width, of a model that chose one.

    The choice was made on these errors, so the lowest is optimistic. `evaluate` is not.
    """
    model = deciding(model)
    if (curve := getattr(model, "error_curve_", None)) is None:
        raise ValueError('The model chose no k, radius or width. Fit one with "auto" for it.')
    ax, chosen = _axes(ax), getattr(model, f"{curve.parameter}_")
    ax.plot(curve.values, curve.errors, ".-")
    ax.axvline(chosen, color="C1", linestyle="--", label=f"in use: {chosen:.3g}")
    if curve.parameter == "n_neighbors":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel(_PARAMETERS.get(curve.parameter, curve.parameter.capitalize()))
    ax.set_ylabel(f"Leave-one-out {'mean squared ' * is_regressor(model)}error")
    if not is_regressor(model):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def rejection_curve(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the held-out error against the share answered, as the clearest rows are taken first."""
    ax, order = _axes(ax), np.argsort(-evaluation.leads)
    mistakes = (evaluation.favoured != evaluation.truth)[order].cumsum()
    # A margin takes all the rows with one lead, or none.
    counts = np.unique(-evaluation.leads, return_counts=True)[1].cumsum()
    counts = counts[counts >= min(_FEWEST_ANSWERS, len(order))]
    style = ".-" if len(counts) < 50 else "-"
    ax.plot(counts / len(order), mistakes[counts - 1] / counts, style, clip_on=False)
    if 0 < evaluation.answered < 1:
        point = evaluation.answered, evaluation.answered_error.value
        ax.plot(*point, "o", color="C1", label="this model", clip_on=False)
        ax.legend()
    ax.set(xlabel="Rows answered", ylabel="Error among the answers", xlim=(0, 1), ylim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def confusion_matrix(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the counts by true class and prediction, shaded by their share of the true class.

    Of more than 30 classes, those with the most errors are shown.
    """
    ax, names = _axes(ax), list(map(_shown, evaluation.classes[evaluation.shown_classes]))
    others = ["(others)"] * (len(names) < len(evaluation.classes))
    columns = [*names, *others, *["(declined)"] * (evaluation.answered < 1)]
    counts = evaluation.shown_confusion()[:, : len(columns)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = min(11, 130 / len(names))
    ax.set_xticks(range(len(columns)), columns, size=size)
    if len(columns) * max(map(len, columns)) * size > 450:
        ax.set_xticklabels(columns, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names, size=size)
    for row, column in np.argwhere((counts > 0) | (len(names) < 6)).tolist():
        colour = "white" if shares[row, column] > 0.55 else "black"
        count = str(counts[row, column])
        ax.text(column, row, count, ha="center", va="center", color=colour, size=0.9 * size)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def roc_curve(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the share of positives found against the share of negatives taken with them."""
    ax = _against_chance(ax, *evaluation.roc(), f"AUC {evaluation.auc:.3f}")
    ax.set(xlabel="Other rows taken", ylabel=f'"{_shown(evaluation.positive)}" found')
    return ax


def enrichment_curve(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the share of positives found against the share of all rows taken, best first."""
    label = f"{evaluation.enrichment(0.05):.1f} times chance in the top 5%"
    ax = _against_chance(ax, *evaluation.gains(), label)
    ax.set(xlabel="Rows taken, best first", ylabel=f'"{_shown(evaluation.positive)}" found')
    return ax


def observed_against_predicted(evaluation: RegressionEvaluation, ax: Axes | None = None) -> Axes:
    """Plot each row's value against its held-out prediction, with any intervals as a band."""
    ax, predicted = _axes(ax), evaluation.predicted
    rows = sample_rows(len(predicted), _MOST_POINTS)
    size = np.clip(8000 / len(rows), 5, 25)
    ax.scatter(predicted[rows], evaluation.truth[rows], size, alpha=0.5, lw=0, rasterized=True)
    centre = float(evaluation.truth.mean())
    ax.axline((centre, centre), slope=1, color="black", linewidth=0.8)
    if len(known := np.flatnonzero(np.isfinite(evaluation.lower))):
        # Each fold has intervals of its own, so the band is their mean over like predictions.
        bins = np.array_split(known[predicted[known].argsort()], min(len(known), _BAND_POINTS))
        ends = np.array([predicted, evaluation.lower, evaluation.upper])
        across, lower, upper = np.transpose([ends[:, part].mean(axis=1) for part in bins])
        ax.fill_between(across, lower, upper, color="C1", alpha=0.25, lw=0, label="interval")
        ax.legend(loc="upper left")
    ax.set(xlabel="Predicted", ylabel="Observed")
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return ax


def accuracies(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's accuracy, or its RMSE, with the 95% interval."""
    figures = [entry.evaluation.figures() for entry in comparison.entries.values()]
    name = "rmse" if "rmse" in figures[0] else "accuracy"
    values, lows, highs = (
        np.array([each[name + end] for each in figures]) for end in ("", "_low", "_high")
    )
    ax = _axes(ax)
    ax.errorbar(values, np.arange(len(values)), xerr=(values - lows, highs - values), fmt="o")
    _name_rows(ax, list(comparison.entries))
    ax.set_xlabel(f"{'RMSE' if name == 'rmse' else 'Accuracy'} on held-out rows")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if name == "accuracy":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def feature_weights(
    model: BaseEstimator, names: ArrayLike | None = None, n: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot the `n` heaviest features of an `InformationWeightClassifier`, over all classes."""
    model = deciding(model)
    weights = np.sqrt(np.square(model.feature_weights_).mean(axis=0))
    if names is None:
        names = getattr(model, "feature_names_in_", np.arange(len(weights)))
    ax, top = _axes(ax), np.argsort(-weights, kind="stable")[:n]
    ax.barh(np.arange(len(top)), weights[top])
    _name_rows(ax, np.asarray(names)[top].tolist())
    ax.set_xlabel("Weight of the feature")
    return ax


def learned_weights(
    model: BaseEstimator, names: ArrayLike | None = None, n: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot the `n` columns with the largest share of a learned metric's squared distances."""
    columns, shares = zip(*list(_learnt(model, names).weights.items())[:n], strict=True)
    ax = _axes(ax)
    ax.barh(np.arange(len(shares)), shares)
    _name_rows(ax, columns)
    ax.set_xlabel("Share of the distance")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def learned_curves(
    model: BaseEstimator, names: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the curves of a learned metric's four heaviest numbers. Steep stretches matter most."""
    curves, ax = _learnt(model, names).curves, _axes(ax)
    ax.set_axis_off()
    corners = [(0, 0.64), (0.54, 0.64), (0, 0.1), (0.54, 0.1)]
    for (left, bottom), (name, (values, heights)) in zip(corners, curves.items(), strict=False):
        panel = ax.inset_axes((left, bottom, 0.46, 0.36))
        panel.plot(values, heights)
        panel.set(xlabel=_shown(name), yticks=[])
        panel.xaxis.set_major_locator(MaxNLocator(3))
    return ax


def suspect_rows(
    model: BaseEstimator, ids: ArrayLike | None = None, n: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot the `n` training rows that an `InformationWeightClassifier` weighs least."""
    model = deciding(model)
    ax, rows = _axes(ax), np.argsort(model.object_weights_, kind="stable")[:n]
    labels, colours = model.labels_[rows], _colours(len(model.classes_))
    ax.barh(np.arange(len(rows)), model.object_weights_[rows], color=colours[labels])
    ax.axvline(0, color="black", linewidth=0.8)
    _name_rows(ax, (rows if ids is None else np.asarray(ids)[rows]).tolist())
    ax.set_xlabel("Weight of the row (typically 1)")
    _class_legend(ax, model.classes_, np.unique(labels))
    return ax


def decision_regions(model: BaseEstimator, X: Any, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot the rows, any etalons, and the model's answers in the first two principal components.

    The regions are those of that one plane, so a row that lies off it may be classified
    otherwise than its background suggests. Where the model declines, the plane is blank.
    """
    table, classes = as_matrix(X, "X"), model.classes_
    rows, bits = sample_rows(len(table), _MOST_POINTS), is_binary(table)
    table, truth = table[rows], label_positions(np.asarray(y)[rows], classes)
    if min(table.shape) < 2:
        raise ValueError("A plane takes at least two rows and two features.")
    scaling = Standardiser.fit(table)
    if bits:  # standardising would let the rarest bits decide the view
        scaling = Standardiser(scaling.centre, np.ones(table.shape[1]))
    with np.errstate(invalid="ignore"):
        plane = PCA(2, random_state=0).fit(scaling.apply(table))

    def placed(points: Array) -> Array:
        return plane.transform(scaling.apply(points))

    inner = model.estimator_ if isinstance(model, RejectingClassifier) else model
    etalons = getattr(inner, "etalons_", table[:0])
    points = placed(np.vstack([table, etalons]))
    points, marks = np.split(points, [len(table)])
    framed = np.vstack([np.quantile(points, [0.005, 0.995], axis=0), marks])
    slack = 0.08 * np.ptp(framed, axis=0) + 1e-9
    low, high = framed.min(axis=0) - slack, framed.max(axis=0) + slack
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID_SIDE).T), axis=2).reshape(-1, 2)
    answers = []
    for part in block_slices(len(grid), table.shape[1]):
        queries: Array = scaling.restore(plane.inverse_transform(grid[part]))
        queries = as_bits(queries) if bits else queries
        named = type(X)(queries, columns=X.columns) if hasattr(X, "iloc") else queries
        answers.append(label_positions(model.predict(named), classes))

    ax, colours = _axes(ax), _colours(len(classes))
    image = np.vstack([colours, np.ones(3)])[np.concatenate(answers)].reshape(_GRID_SIDE, -1, 3)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(0.8 + 0.2 * image, origin="lower", extent=extent, aspect="auto")
    mixed = np.random.default_rng(0).permutation(len(points))  # so that no class hides another
    size = np.clip(8000 / len(points), 5, 25)
    across, up = points[mixed].T
    ax.scatter(across, up, size, colours[truth[mixed]], alpha=0.8, lw=0, rasterized=True)
    if len(marks):
        owners = label_positions(deciding(model).etalon_labels_, classes)
        across, up = marks.T
        ax.scatter(across, up, 170, colours[owners], marker="*", edgecolors="black", linewidths=0.8)
    first, second = np.nan_to_num(plane.explained_variance_ratio_)
    ax.set(xlim=extent[:2], xlabel=f"Component 1 ({first:.0%} of the variance)")
    ax.set(ylim=extent[2:], ylabel=f"Component 2 ({second:.0%})")
    _class_legend(ax, classes, np.arange(len(classes)))
    return ax


def _learnt(model: BaseEstimator, names: ArrayLike | None) -> Learnt:
    if (learnt := Learnt.of(model, names)) is None:
        raise ValueError('The model has no learned metric. Fit one with metric="learned".')
    return learnt


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only now, as it picks a backend

    return pyplot.subplots(layout="constrained")[1]


def _against_chance(ax: Axes | None, taken: Array, found: Array, label: str) -> Axes:
    ax = _axes(ax)
    ax.plot(taken, found, label=label, clip_on=False)
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=0.8, label="chance")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right")
    return ax


def _shown(name: object) -> str:
    """Shorten a name, and keep matplotlib from reading a formula between its dollars."""
    text = printable(name)
    if len(text) > _LONGEST_NAME:  # long names often differ only at one end
        text = f"{text[: _LONGEST_NAME - 9]}…{text[-8:]}"
    return text.replace("$", r"\$")


def _name_rows(ax: Axes, names: Sequence[object]) -> None:
    ax.set_yticks(range(len(names)), list(map(_shown, names)))
    ax.set_ylim(len(names) - 0.4, -0.6)


def _colours(n_classes: int) -> Array:
    if n_classes <= 10:
        return colormaps["tab10"](np.arange(n_classes))[:, :3]
    return colormaps["turbo"](np.linspace(0, 1, n_classes))[:, :3]


def _class_legend(ax: Axes, classes: Array, shown: Array) -> None:
    if len(shown) > _MOST_IN_LEGEND:
        return
    names = list(map(_shown, classes[shown]))
    dots = [
        Line2D([], [], marker="o", ls="", color=colour) for colour in _colours(len(classes))[shown]
    ]
    ax.legend(
        dots,
        names,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=max(1, 44 // (max(map(len, names)) + 5)),
        frameon=False,
        fontsize="small",
        handletextpad=0,
        columnspacing=0.8,
    )
