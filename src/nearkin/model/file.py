"""The model file: a prefix, a description in JSON, the arrays, and a checksum of all three."""

import hashlib
import json
import os
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearkin.core.limits import check_size
from nearkin.estimators.base import Classifier
from nearkin.model.state import decode, encode
from nearkin.model.table_model import TableModel, without_names
from nearkin.search import Index
from nearkin.tables.atomic import whole_file

VERSION = 1
_MAGIC = b"\x89NEARKIN"
_PREFIX = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of JSON and of arrays
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PIECE_BYTES = 2**20


def save(model: Any, path: str | os.PathLike[str]) -> None:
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
    if not isinstance(model, BaseEstimator | Index | TableModel):
        raise TypeError(f"save takes a fitted model and then a path, not {model!r:.80}.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    pieces, checksum = _pieces(model), hashlib.sha256()
    with whole_file(path) as file:
        for piece in pieces:
            checksum.update(piece)
            file.write(piece)
        file.write(checksum.digest())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``nearkin fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator, Index or TableModel
        What was saved. ``nearkin fit`` saves a `TableModel`, which has `predict`,
        `predict_proba` and `classes_`, and the estimator itself as `classifier`.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, not a model, or from a newer release.
    """
    with open(path, "rb") as file:
        description_bytes, array_bytes = _verify(file, os.fspath(path))
        file.seek(_PREFIX.size)
        try:
            return _parse(file, description_bytes, array_bytes)
        except (MemoryError, OSError):
            raise
        except Exception as error:  # whatever a constructor makes of a state that is not its own
            raise ValueError(f"{os.fspath(path)} is not a valid model: {error}") from error


def fingerprint(model: Any) -> str:
    """Return the checksum that the model's file would have."""
    checksum = hashlib.sha256()
    for piece in _pieces(model):
        checksum.update(piece)
    return checksum.hexdigest()


def _pieces(model: Any) -> list[Any]:
    arrays: list[NDArray[Any]] = []
    description = json.dumps(encode(model, arrays), separators=(",", ":")).encode()
    prefix = _PREFIX.pack(_MAGIC, VERSION, len(description), sum(array.nbytes for array in arrays))
    return [prefix, description, *(array.reshape(-1).view(np.uint8) for array in arrays)]


def _verify(file: BinaryIO, name: str) -> tuple[int, int]:
    """Check the whole file against its prefix and checksum, and return the sizes of its parts."""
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
    check_size((size,), 1, f"The model {name}")
    file.seek(0)
    checksum = hashlib.sha256()
    for start in range(0, checked_bytes, _PIECE_BYTES):
        checksum.update(file.read(min(_PIECE_BYTES, checked_bytes - start)))
    if checksum.digest() != file.read():
        raise ValueError(f"{name} is damaged: its checksum does not match its content.")
    return description_bytes, array_bytes


def _parse(file: Any, description_bytes: int, bytes_left: int) -> Any:
    def take(n_bytes: int) -> NDArray[np.uint8]:
        nonlocal bytes_left
        if n_bytes > bytes_left:
            raise ValueError(f"it claims an array of {n_bytes:,} bytes, but has {bytes_left:,}")
        bytes_left -= n_bytes
        octets = np.empty(n_bytes, np.uint8)
        if file.readinto(octets) != n_bytes:
            raise ValueError("it changed while it was read")
        return octets

    model = decode(json.loads(file.read(description_bytes)), take)
    if bytes_left:
        raise ValueError(f"{bytes_left:,} of its bytes belong to no array")
    if not isinstance(model, BaseEstimator | Index | TableModel):
        raise ValueError(f"it holds a {type(model).__name__}")
    classifier: Any = model.classifier if isinstance(model, TableModel) else model
    if isinstance(model, TableModel | Classifier):  # a state with parts amiss fails here, not later
        without_names(classifier).predict(np.empty((0, classifier.n_features_in_)))
    return model
