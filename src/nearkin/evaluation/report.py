"""One self-contained page about a model, for a reader who has not seen nearkin."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer

from nearkin import __version__
from nearkin.classifiers.information_weight.classifier import InformationWeightClassifier
from nearkin.core.arrays import all_finite
from nearkin.core.extras import extra
from nearkin.core.inputs import as_matrix
from nearkin.estimators.labelled import Labelled
from nearkin.evaluation import plots
from nearkin.evaluation.bayes import bayes_error_bounds
from nearkin.evaluation.comparison import Comparison, describe_sample, sampled
from nearkin.evaluation.errors import MOST_CLASSES_SHOWN
from nearkin.evaluation.tables import Listing
from nearkin.evaluation.testing import run_test
from nearkin.trust.rejecting import deciding

with extra("plot", "A report"):
    from jinja2 import Environment, StrictUndefined
    from matplotlib import style
    from matplotlib.figure import Figure

_MOST_ROWS = 20_000
_SUSPECTS_LISTED = 15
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
    title: str = "Classification report",
    method: str | None = None,
) -> str:
    """Evaluate a model, and return a page with its errors and plots. It has no script or link.

    Parameters
    ----------
    model : fitted classifier
    X, y, groups
        What it was fitted on, with numbers for features. The plots show a gap as the median.
    comparison : Comparison, optional
        Of the methods on the same rows.
    feature_names, ids : arrays, optional
        Names for the columns and the rows. By default, a DataFrame's columns and numbers from 1.
    title : str, optional
    method : str, optional
        A few words on the model. By default, its class's name.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> html_report(KNeighborsClassifier().fit(X, y), X, y).startswith("<!doctype html>")
    True
    """
    whole = Labelled.of(X, y, groups)
    rows, data = sampled(whole, _MOST_ROWS)
    evaluation = run_test(model, data)
    if not all_finite(as_matrix(data.X, "X")):  # only the model's own metric can skip gaps
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        imputer.set_output(transform="pandas" if hasattr(X, "iloc") else "default")
        data = data._replace(X=imputer.fit_transform(data.X))
    # The choice tries a metric for each class, which is slow where there are many.
    metric = "auto" if len(evaluation.classes) <= MOST_CLASSES_SHOWN else "dissipative"
    weigher = InformationWeightClassifier(metric).fit(data.X, data.y, data.groups)
    names = rows + 1 if ids is None else np.asarray(ids)[rows]
    if feature_names is None and not hasattr(X, "columns"):
        feature_names = np.arange(weigher.n_features_in_) + 1
    pictures = {
        "confusion": _picture(plots.confusion_matrix, evaluation),
        "rejection": _picture(plots.rejection_curve, evaluation),
        "features": _picture(plots.feature_weights, weigher, feature_names),
        "suspects": _picture(plots.suspect_rows, weigher, names, _SUSPECTS_LISTED),
    }
    if comparison:
        pictures["accuracies"] = _picture(plots.accuracies, comparison)
    if getattr(deciding(model), "error_curve_", None):
        pictures["choice"] = _picture(plots.error_curve, model)
    if weigher.n_features_in_ > 1:
        pictures["regions"] = _picture(plots.decision_regions, model, data.X, data.y)
    suspects = [
        [str(names[row]), str(data.y[row]), f"{weigher.object_weights_[row]:.2f}"]
        for row in weigher.suspects_[:_SUSPECTS_LISTED]
    ]
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = "{:.1%}".format
    return environment.from_string(template).render(
        title=title,
        method=method or type(deciding(model)).__name__,
        sample=describe_sample(len(rows), len(whole.y)),
        n_features=weigher.n_features_in_,
        evaluation=evaluation,
        bounds=bayes_error_bounds(data.X, data.y, data.groups),
        comparison=comparison,
        compared=comparison and describe_sample(len(comparison.rows), comparison.n_rows),
        n_suspects=len(weigher.suspects_),
        suspects=Listing(["Row", "Label", "Weight"], suspects),
        pictures=pictures,
        version=__version__,
    )


def _picture(plot: Callable[..., object], *arguments: object) -> str:
    """Return a plot as the address of an image that holds it."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure((5, 3.9), layout="constrained"), io.BytesIO()
        plot(*arguments, ax=figure.subplots())
        figure.savefig(file, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
