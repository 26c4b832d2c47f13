"""What a model file holds, in a few lines."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator

from nearkin.classifiers.catalogue import method_name
from nearkin.cli.messages import counted, roles_in_words, settings_in_words
from nearkin.estimators.encoding.raw_table import listed
from nearkin.estimators.wrapped import Predictor
from nearkin.model.file import format_version, load
from nearkin.model.table_model import TableModel, TableRegressor
from nearkin.search import Index
from nearkin.trust.rejecting import RejectingClassifier, deciding


def describe_file(path: str) -> Iterator[str]:
    """Yield the lines."""
    saved: object = load(path, mmap=True)
    yield f"Model file of format {format_version(path)}."
    if isinstance(saved, Index):
        yield f"An index of {counted(len(saved), 'row')}: {saved!r}"
    elif isinstance(saved, Predictor) and not getattr(deciding(saved), "outputs_2d_", False):
        yield from _describe_model(TableModel.of(saved))
    elif isinstance(saved, BaseEstimator):
        yield _method(saved)
        yield f"Features: {saved.n_features_in_:,}"


def _describe_model(model: TableModel) -> Iterator[str]:
    fitted, method = model.estimator_, deciding(model.estimator_)
    yield _method(method)
    if isinstance(fitted, RejectingClassifier):
        bound = f", to keep its error within {fitted.max_error:.3g}" if fitted.max_error else ""
        yield f"Declines a row unless a class leads by {fitted.margin_:.3g}{bound}."
    if n_rows := model.n_rows_ or getattr(method, "n_samples_fit_", None):
        kept = model.selected_rows_
        selected = "" if kept is None else f", of which a selector kept {len(kept):,}"
        yield f"Trained on {counted(n_rows, 'row')}{selected}."
    column = f' in "{model.layout.label}"' if model.layout.label else ""
    if isinstance(model, TableRegressor):
        has_none = model.interval(np.zeros(1)) is None
        intervals = "no intervals" if has_none else f"{model.coverage:.0%} intervals"
        yield f"Predicts the number{column}, with {intervals}."
    else:
        yield f"Labels{column} ({len(model.classes_):,}): {listed(model.classes_)}"
    yield from roles_in_words(model.layout, model.roles_)
    if model.leaks_:
        yield f"The label in other words: {listed(model.leaks_)}"


def _method(estimator: BaseEstimator) -> str:
    kind, short = type(estimator).__name__, method_name(estimator)
    name, stated = f"{short} ({kind})" if short else kind, settings_in_words(estimator)
    return f"Method: {name}{', with ' * bool(stated)}{stated}."
