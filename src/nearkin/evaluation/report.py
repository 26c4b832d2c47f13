"""One self-contained page about a model, for a reader who has not seen nearkin."""

import base64
import io
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer

from nearkin import __version__
from nearkin.classifiers.information_weight.classifier import InformationWeightClassifier
from nearkin.core.arrays import Array, all_finite, dense
from nearkin.core.extras import extra
from nearkin.core.inputs import as_table
from nearkin.estimators.encoding.roles import FEATURE_ROLES
from nearkin.estimators.labelled import take_rows
from nearkin.evaluation import plots
from nearkin.evaluation.comparison import Comparison, describe_sample
from nearkin.evaluation.errors import MOST_CLASSES_SHOWN, Evaluation
from nearkin.evaluation.learnt import Learnt
from nearkin.evaluation.residuals import RegressionEvaluation
from nearkin.evaluation.tables import Listing, rounded
from nearkin.evaluation.testing import Examination
from nearkin.model.table_model import TableModel
from nearkin.trust.rejecting import deciding

with extra("plot", "A report"):
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from matplotlib import style
    from matplotlib.figure import Figure

_MOST_ROWS = 20_000
_MOST_PAIRS = 25_000_000  # a sample of the others finds the rows that weigh least
_ROWS_LISTED = 15
_COLUMNS_LISTED = 100
_MOST_CELLS = 2**26  # of a sparse table, which the plots of the data make dense
_STYLE: dict[str, object] = {
    "svg.fonttype": "none",  # the browser has letters that matplotlib's font lacks
    "svg.hashsalt": "",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def html_report(
    model: BaseEstimator,
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    comparison: Comparison | None = None,
    feature_names: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    title: str | None = None,
    method: str | None = None,
    positive: object = None,
) -> str:
    """Evaluate a model, and return a page with its errors and plots. It has no script or link.

    Parameters
    ----------
    model : fitted classifier or regressor
    X, y, groups
        What it was fitted on.
    comparison : Comparison, optional
        Of the methods on the same rows.
    feature_names, ids : arrays, optional
        Names for the columns and the rows. By default, a DataFrame's columns and numbers from 1.
    title : str, optional
    method : str, optional
        A few words on the model. By default, its class's name.
    positive : label, optional
        The class to look for, in the ROC and enrichment plots. Of two, the rarer by default.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> html_report(KNeighborsClassifier().fit(X, y), X, y).startswith("<!doctype html>")
    True
    """
    test = Examination(model, X, y, groups, positive, _MOST_ROWS)
    evaluation, rows = test.run(model), test.rows
    names = rows + 1 if ids is None else np.asarray(ids)[rows]
    if isinstance(evaluation, Evaluation):
        template, kind = "classes.html", "Classification"
        parts = _data_parts(model, test, names, feature_names) | {"bounds": test.bayes_bounds()}
        parts["confusion_plot"] = _picture(plots.confusion_matrix, evaluation)
        parts["rejection_plot"] = _picture(plots.rejection_curve, evaluation)
        if evaluation.positive is not None:
            parts["roc_plot"] = _picture(plots.roc_curve, evaluation)
            parts["enrichment_plot"] = _picture(plots.enrichment_curve, evaluation)
    else:
        template, kind, parts = "values.html", "Regression", _value_parts(evaluation, names)
    if comparison:
        parts["compared"] = describe_sample(len(comparison.rows), comparison.n_rows)
        parts["accuracies_plot"] = _picture(plots.accuracies, comparison)
    if getattr(deciding(model), "error_curve_", None):
        parts["choice_plot"] = _picture(plots.error_curve, model)
    if learnt := Learnt.of(model, feature_names):
        parts["weights_plot"] = _picture(plots.learned_weights, model, feature_names)
        if learnt.curves:
            parts["curves_plot"] = _picture(plots.learned_curves, model, feature_names)
    if isinstance(model, TableModel):
        parts |= {"columns": _columns(model), "leaks": model.leaks_}
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "rounded": rounded}
    return environment.get_template(template).render(
        title=title or f"{kind} report",
        method=method or type(deciding(model)).__name__,
        sample=describe_sample(len(rows), len(test.data.y)),
        n_features=sum(model.layout.features.values()) if test.encoder else model.n_features_in_,
        evaluation=evaluation,
        comparison=comparison,
        version=__version__,
        **parts,
    )


def _value_parts(evaluation: RegressionEvaluation, names: Array) -> dict[str, object]:
    worst = np.argsort(-np.abs(evaluation.residuals), kind="stable")[:_ROWS_LISTED]
    columns = evaluation.truth, evaluation.predicted, evaluation.residuals
    lines = [[str(names[row]), *(rounded(column[row]) for column in columns)] for row in worst]
    return {
        "observed_plot": _picture(plots.observed_against_predicted, evaluation),
        "suspects": Listing(["Row", "Observed", "Predicted", "Difference"], lines),
    }


def _data_parts(
    model: BaseEstimator, test: Examination, names: Array, feature_names: ArrayLike | None
) -> dict[str, object]:
    """Show the classes, the features that part them and the doubtful rows, whatever the method."""
    data, X = test.task.data, take_rows(test.features, test.rows)
    table = as_table(X, "X")
    if table.shape[0] * table.shape[1] > _MOST_CELLS:
        return {}
    table = dense(table)
    filled = (
        table
        if all_finite(table)
        else SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(table)
    )
    # The choice tries a metric for each class, which is slow where there are many.
    metric = "auto" if len(np.unique(data.y)) <= MOST_CLASSES_SHOWN else "dissipative"
    weigher = InformationWeightClassifier(metric, max_pairs=_MOST_PAIRS)
    weigher.fit(filled, data.y, data.groups)
    if test.encoder:
        feature_names = test.encoder.get_feature_names_out()
        model, X = model.estimator_, dense(model.encoder_.transform(data.X))
    elif feature_names is None:
        feature_names = getattr(X, "columns", np.arange(table.shape[1]) + 1)
    lines = [
        [str(names[row]), str(data.y[row]), f"{weigher.object_weights_[row]:.2f}"]
        for row in weigher.suspects_[:_ROWS_LISTED]
    ]
    parts = {
        "features_plot": _picture(plots.feature_weights, weigher, feature_names),
        "suspects_plot": _picture(plots.suspect_rows, weigher, names, _ROWS_LISTED),
        "n_suspects": len(weigher.suspects_),
        "suspects": Listing(["Row", "Label", "Weight"], lines),
    }
    points = as_table(X, "X")
    if points.shape[1] > 1 and isinstance(points, np.ndarray) and all_finite(points):
        parts["regions_plot"] = _picture(plots.decision_regions, model, X, data.y)
    return parts


def _columns(model: TableModel) -> Listing:
    """List each column's role and gaps. Of very many, those that are not plain numbers go first."""
    names, roles, gaps = list(model.roles_), model.roles_, model.gaps_
    if len(names) > _COLUMNS_LISTED:
        names.sort(key=lambda name: roles[name] == "number" and name not in gaps)
    lines = [
        [
            name,
            roles[name],
            "yes" if roles[name] in FEATURE_ROLES else "no",
            str(gaps.get(name, "")),
        ]
        for name in names[:_COLUMNS_LISTED]
    ]
    if n_more := len(names) - len(lines):
        lines.append([f"and {n_more:,} more", "", "", ""])
    return Listing(["Column", "Role", "Used", "Gaps"], lines)


def _picture(plot: Callable[..., object], *arguments: object) -> str:
    """Return a plot as the address of an image that holds it."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure((5, 3.9), layout="constrained"), io.BytesIO()
        plot(*arguments, ax=figure.subplots())
        figure.savefig(file, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
