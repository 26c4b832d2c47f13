"""The model file: a prefix, a description in JSON, the arrays, and a checksum of all three."""

import hashlib
import io
import json
import os
import struct
from collections.abc import Iterator
from typing import overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearkin.core.limits import check_size
from nearkin.estimators.base import Classifier
from nearkin.model.description import convert, describe, parse
from nearkin.model.inner import without_names
from nearkin.model.state import put_together, take_apart
from nearkin.model.table_model import TableModel
from nearkin.model.upgrades import from_format_1
from nearkin.neighbors.density import KernelDensity
from nearkin.neighbors.kneighbors import KNeighborsRegressor
from nearkin.neighbors.outliers import LocalOutlierFactor
from nearkin.neighbors.radius import RadiusNeighborsRegressor
from nearkin.neighbors.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from nearkin.search import Index
from nearkin.tables.atomic import whole_file

type Model = (
    Classifier
    | KNeighborsRegressor
    | RadiusNeighborsRegressor
    | NearestNeighbors
    | KNeighborsTransformer
    | RadiusNeighborsTransformer
    | LocalOutlierFactor
    | KernelDensity
    | Index
    | TableModel
)
Path = str | os.PathLike[str]

VERSION = 2
_MAGIC = b"\x89NEARKIN"
_PREFIX = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of JSON and of arrays
_ALIGNMENT = 64  # of each array in the file, so that a mapped one starts on a cache line
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PIECE_BYTES = 2**20


def save(model: Model, path: Path) -> None:
    """Write a fitted model to a file that any later release opens, on any CPU.

    The file appears whole or not at all.

    Parameters
    ----------
    model : fitted nearkin estimator, or Index
        It must hold no callable, since the file holds no code.
    path : str or path

    Examples
    --------
    >>> import nearkin, tempfile
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nearkin.save(model, f"{folder}/model.nearkin")
    ...     nearkin.load(f"{folder}/model.nearkin").predict([[8]]).tolist()
    ['high']
    """
    if not (hasattr(model, "_saved") or isinstance(model, Index)):
        raise TypeError(f"save takes a fitted model and then a path, not {model!r:.80}.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    pieces, checksum = list(_pieces(model)), hashlib.sha256()
    with whole_file(path) as file:
        for piece in pieces:
            checksum.update(piece)
            file.write(piece)
        file.write(checksum.digest())


@overload
def load(path: Path, *, mmap: bool = False) -> Model: ...
@overload
def load[Kind](path: Path, kind: type[Kind], *, mmap: bool = False) -> Kind: ...
def load(path: Path, kind: type = object, *, mmap: bool = False) -> object:
    """Read a model that `save` or ``nearkin fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    kind : class, optional
        What the file must hold. A type checker then knows the result's class.
    mmap : bool, default=False
        Map the arrays instead of copying them, so that processes share one copy, which need not
        fit in memory. `save` may replace the file meanwhile, but nothing may write into it.

    Returns
    -------
    estimator, Index or TableModel
        What was saved. ``nearkin fit`` saves a `TableModel`, which has `predict`,
        `predict_proba` and `classes_`, and the estimator itself as `classifier`.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, not a model of that kind, or from a newer release.
    """
    name = os.fspath(path)
    with open(path, "rb") as file:
        version, description_bytes, array_bytes = _verify(file, name)
        try:
            data = _read(file, version, description_bytes, array_bytes, mapped=mmap and version > 1)
            model = convert(convert(data, from_format_1) if version == 1 else data, put_together)
            _try_out(model)
        except MemoryError, OSError:
            raise
        except Exception as error:  # whatever a constructor makes of a state that is not its own
            raise ValueError(f"{name} is not a valid model: {error}") from error
    if not isinstance(model, kind):
        found = type(model).__name__
        raise ValueError(f"The model in {name} is of class {found}, not {kind.__name__}.")
    return model


def format_version(path: Path) -> int:
    """Return the version of the format of a model file that `load` has opened."""
    with open(path, "rb") as file:
        return _PREFIX.unpack(file.read(_PREFIX.size))[1]


def fingerprint(model: object) -> str:
    """Return the checksum that the model's file would have."""
    checksum = hashlib.sha256()
    for piece in _pieces(model):
        checksum.update(piece)
    return checksum.hexdigest()


def _pieces(model: object) -> Iterator[bytes | memoryview]:
    arrays: list[NDArray] = []
    text = json.dumps(describe(model, arrays, take_apart, "model"), separators=(",", ":")).encode()
    text += b" " * (-(_PREFIX.size + len(text)) % _ALIGNMENT)
    array_bytes = sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)
    yield _PREFIX.pack(_MAGIC, VERSION, len(text), array_bytes) + text
    for array in arrays:
        yield array.reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def _verify(file: io.BufferedReader, name: str) -> tuple[int, int, int]:
    """Check the whole file, and return its version and the sizes of its two parts."""
    prefix = file.read(_PREFIX.size)
    if not prefix or not _MAGIC.startswith(prefix[: len(_MAGIC)]):
        raise ValueError(f"{name} is not a nearkin model. Make one with nearkin fit, or save.")
    if len(prefix) < _PREFIX.size:
        raise ValueError(f"{name} is cut short: it has only {len(prefix)} bytes.")
    _, version, description_bytes, array_bytes = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise ValueError(
            f"{name} is from a newer nearkin: it has format version {version}, and this release "
            f"reads up to {VERSION}. Upgrade nearkin."
        )
    size = file.seek(0, os.SEEK_END)
    checked_bytes = _PREFIX.size + description_bytes + array_bytes
    if size != (expected := checked_bytes + _CHECKSUM_BYTES):
        fault = "cut short" if size < expected else "damaged"
        raise ValueError(f"{name} is {fault}: it has {size:,} bytes, and should have {expected:,}.")
    file.seek(0)
    checksum = hashlib.sha256()
    for start in range(0, checked_bytes, _PIECE_BYTES):
        checksum.update(file.read(min(_PIECE_BYTES, checked_bytes - start)))
    if checksum.digest() != file.read():
        raise ValueError(f"{name} is damaged: its checksum does not match its content.")
    return version, description_bytes, array_bytes


def _read(
    file: io.BufferedReader, version: int, description_bytes: int, array_bytes: int, *, mapped: bool
) -> object:
    """Return the plain data of a file that has been verified."""
    alignment = 1 if version == 1 else _ALIGNMENT
    start = _PREFIX.size + description_bytes
    end = start + array_bytes
    check_size((start if mapped else end,), 1, f"The model {file.name}")
    content = np.asarray(np.memmap(file, mode="r")) if mapped else None

    def take(n_bytes: int) -> NDArray[np.uint8]:
        nonlocal start
        first, start = start, start + n_bytes + -n_bytes % alignment
        if start > end:
            raise ValueError(f"it claims an array of {n_bytes:,} bytes, but has {end - first:,}")
        if content is not None:
            return content[first : first + n_bytes]
        octets = np.empty(n_bytes, np.uint8)
        file.seek(first)
        if file.readinto(octets.data) != n_bytes:
            raise ValueError("it changed while it was read")
        return octets

    file.seek(_PREFIX.size)
    data = parse(json.loads(file.read(description_bytes)), take)
    if start < end:
        raise ValueError(f"{end - start:,} of its bytes belong to no array")
    return data


def _try_out(model: object) -> None:
    """Make a state with parts amiss fail now, and not in the middle of a job."""
    if not isinstance(model, BaseEstimator | Index):
        raise ValueError(f"it holds a {type(model).__name__}")
    if isinstance(model, TableModel):
        model.estimator_.predict(model.encoder_.encode(model.encoder_.schema_.no_values()).features)
    elif isinstance(model, Classifier):
        without_names(model).predict(np.empty((0, model.n_features_in_)))
