import contextlib
import hashlib
import json
import pickle
import random
import struct
import sys
import tracemalloc
import warnings
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from model.make_saved_models import CURRENT, FOLDER, LABELS, QUERIES, X, answers, cases, recorded
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin.model import state

SAVED = sorted(FOLDER.rglob("*.nearkin"))
each_file = pytest.mark.parametrize("saved", SAVED, ids=lambda at: f"{at.parent.name}-{at.stem}")


def parts(path):
    """Split a file as the documentation describes it."""
    content = Path(path).read_bytes()
    magic, version, n_json, n_arrays = struct.unpack("<8sIQQ", content[:28])
    assert (magic, len(content)) == (b"\x89NEARKIN", 28 + n_json + n_arrays + 32)
    assert content[-32:] == hashlib.sha256(content[:-32]).digest()
    return json.loads(content[28 : 28 + n_json]), content[28 + n_json : -32], version


def write(path, description, arrays=b"", version=2):
    text = description if isinstance(description, bytes) else json.dumps(description).encode()
    body = struct.pack("<8sIQQ", b"\x89NEARKIN", version, len(text), len(arrays)) + text + arrays
    path.unlink(missing_ok=True)
    path.write_bytes(body + hashlib.sha256(body).digest())
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


@pytest.fixture(scope="module")
def fitted():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*every query will be declined")
        return list(cases())


def test_every_class_that_can_be_saved_is_in_a_kept_file():
    descriptions = [parts(saved)[0] for saved in CURRENT.glob("*.nearkin")]
    kept = {node[key][0] for node, key in slots(descriptions) if key == "object"}
    public = {name for name in nearkin.__all__ if hasattr(getattr(nearkin, name), "fit")}
    assert not {*state._MODULES, *public, "Index"} - {"TableModel"} - kept


@each_file
def test_kept_files_give_the_answers_they_gave(saved):
    queries, expected = recorded(saved)
    found = answers(nearkin.load(saved), queries)
    assert found.keys() == expected.keys()
    assert found.pop("labels", None) == expected.pop("labels", None)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5)


@pytest.mark.parametrize("mmap", [False, True])
def test_every_model_answers_the_same_after_a_round_trip(fitted, tmp_path, mmap):
    for name, model, queries in fitted:
        path, again = tmp_path / name, tmp_path / "again"
        assert CURRENT / f"{name}.nearkin" in SAVED
        nearkin.save(model, path)
        loaded, first = nearkin.load(path, mmap=mmap), path.read_bytes()
        assert type(loaded) is type(model)
        assert answers(loaded, queries) == answers(model, queries), name
        nearkin.save(loaded, again)
        assert again.read_bytes() == first, name


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_mapped_model_is_not_copied_and_outlives_its_file(path, metric):
    rows = np.random.default_rng(0).normal(size=(4000, 256)).astype(np.float32)
    nearkin.save(nearkin.Index(rows, metric), path)
    tracemalloc.start()
    try:
        index = nearkin.load(path, mmap=True)
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 2
    finally:
        tracemalloc.stop()
    refused = pytest.raises(PermissionError, match="mapped")
    with refused if sys.platform == "win32" else nullcontext():
        nearkin.save(nearkin.Index([[1]]), path)
    assert index.query(rows[-2:])[1].tolist() == [[3998], [3999]]


def test_a_damaged_file_is_not_mapped(path):
    nearkin.save(nearkin.Index(X), path)
    path.write_bytes(path.read_bytes().replace(X[3].tobytes(), X[4].tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(path, mmap=True)


def test_old_files_are_upgraded_to_all_that_a_new_one_holds(fitted, path):
    def layout(model):
        nearkin.save(model, path)
        kind, fields = parts(path)[0]["object"]
        return kind, set(fields)

    new = {name: layout(model) for name, model, _ in fitted}
    for saved in SAVED:
        assert layout(nearkin.load(saved)) == new[saved.stem], saved


def test_no_fitted_attribute_is_lost(fitted, path):
    for name, model, _ in fitted:
        nearkin.save(model, path)
        loaded = nearkin.load(path)
        lost = [key for key in vars(model) if key.endswith("_") and not hasattr(loaded, key)]
        assert not lost, name


def test_private_attributes_and_routing_requests_stay_out_of_the_file(path):
    model = nearkin.KNeighborsClassifier().fit(X, LABELS)
    nearkin.save(model, path)
    before = path.read_bytes()
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True)
    model._renamed = object()
    nearkin.save(model, path)
    assert path.read_bytes() == before
    assert not [key for _, key in slots(parts(path)[0]) if str(key).startswith("_")]


def test_an_estimator_whose_index_lost_a_row_opens_again(path):
    model = nearkin.KNeighborsClassifier(1).fit([[0], [1], [5]], ["a", "b", "c"])
    model.index_.remove([0])
    nearkin.save(model, path)
    assert nearkin.load(path).predict([[0], [5]]).tolist() == ["b", "c"]


def test_a_users_own_attribute_is_kept(path):
    nearkin.save(nearkin.load(FOLDER / "potential-with-own-attribute.nearkin"), path)
    assert nearkin.load(path).potential == nearkin.Potential("power", 0.5, 4)


def test_every_array_starts_at_a_multiple_of_64_bytes(path):
    model = nearkin.KNeighborsClassifier().fit(X, LABELS)
    nearkin.save(model, path)
    content = path.read_bytes()
    assert [content.index(array.tobytes()) % 64 for array in (X, model.classes_)] == [0, 0]


def test_a_file_of_another_kind_than_asked_for_is_refused():
    assert len(nearkin.load(FOLDER / "Index.nearkin", nearkin.Index)) == len(X)
    with pytest.raises(ValueError, match="is of class Index, not NearestNeighbors"):
        nearkin.load(FOLDER / "Index.nearkin", nearkin.NearestNeighbors)


def test_an_index_a_regressor_and_a_transformer_are_saved_too(path):
    nearkin.save(nearkin.Index([[0, 0], [3, 4]]), path)
    assert nearkin.load(path).query([[0, 0]], 2)[0].tolist() == [[0, 5]]
    nearkin.save(nearkin.KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]), path)
    assert nearkin.load(path).predict([[2]]).tolist() == [15]
    nearkin.save(nearkin.KNeighborsTransformer(n_neighbors=1).fit([[0], [2]]), path)
    assert nearkin.load(path).transform([[5]]).toarray().tolist() == [[5, 3]]


def test_names_labels_and_odd_parameters_survive(path):
    frame = pd.DataFrame(X, columns=["α", "b", "c"])  # noqa: RUF001
    model = nearkin.KNeighborsClassifier(range(1, 4), p=np.inf, class_weight={"ash": np.float32(2)})
    nearkin.save(model.fit(frame, pd.Series(LABELS)), path)
    loaded = nearkin.load(path)
    assert loaded.feature_names_in_.tolist() == list(frame)
    assert (loaded.p, loaded.class_weight) == (np.inf, {"ash": 2})
    assert loaded.predict(frame).tolist() == model.predict(frame).tolist()


@pytest.mark.parametrize(
    "params", [{"weights": np.ones_like}, {"metric": lambda a, b: abs(a - b).sum()}]
)
def test_a_callable_is_refused_and_the_earlier_file_survives(path, params):
    path.write_text("earlier")
    with pytest.raises(TypeError, match="is a function, and a model file holds no code"):
        nearkin.save(nearkin.KNeighborsClassifier(**params).fit(X, LABELS), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_what_is_not_a_fitted_model_of_ours_is_refused(path):
    with pytest.raises(NotFittedError):
        nearkin.save(nearkin.KNeighborsClassifier(), path)
    with pytest.raises(TypeError, match="Pipeline"):
        nearkin.save(make_pipeline(nearkin.KNeighborsClassifier()).fit(X, LABELS), path)
    with pytest.raises(TypeError, match="a fitted model and then a path"):
        nearkin.save(path, nearkin.Index(X))


def test_every_cut_and_every_flipped_byte_is_noticed(path):
    nearkin.save(nearkin.Index([[1.5, 2]]), path)
    content = path.read_bytes()
    for size in range(1, len(content)):
        path.unlink()  # much quicker than truncating
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="cut short"):
            nearkin.load(path)
        path.unlink()
        path.write_bytes(content[:size] + bytes([content[size] ^ 1]) + content[size + 1 :])
        with pytest.raises(ValueError, match=r"damaged|cut short|newer|not a nearkin model"):
            nearkin.load(path)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1] * 99)])
def test_a_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a nearkin model"):
        nearkin.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        nearkin.load(write(path, None, version=3))


@pytest.mark.parametrize(
    ("description", "reason"),
    [
        ({"array": ["<f8", [2**20, 2**17]]}, "claims an array"),
        ({"array": ["<f8", [-1, -1]]}, "shape"),
        ({"array": ["|O", [1]]}, "no known kind"),
        ({"object": ["pathlib.Path", {}]}, "does not have"),
        ({"object": ["Searcher", {}]}, "does not have"),
        ({"object": ["PerceptronClassifier", {"predict": 1}]}, "would replace"),
        ({"object": ["PerceptronClassifier", {}]}, "not a valid model"),
        ([1, 2], "holds a list"),
        (b"[" * 100_000, "not a valid model"),
    ],
    ids=range(9),
)
def test_a_false_description_is_refused_without_allocating(path, description, reason):
    nearkin.PerceptronClassifier()  # the import is not what is measured
    write(path, description)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=reason):
            nearkin.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def slots(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def fuzzed(saved, chance):
    """Change one thing, in the description or the arrays."""
    description, arrays, version = parts(saved)
    places = list(slots(description))
    node, key = chance.choice(places)
    match chance.randrange(5):
        case 0:
            node[key] = chance.choice(
                [None, True, -1, 0, 2, 2**31, 2**70, 1e308, "", "<i8", [], {}]
            )
        case 1:
            other, other_key = chance.choice(places)
            node[key] = json.loads(json.dumps(other[other_key]))
        case 2:
            del node[key]
        case 3:
            shapes = [node[key][1] for node, key in places if key == "array"]
            shape = chance.choice(shapes)
            shape[:] = chance.choice([shape[::-1], [int(np.prod(shape))], [*shape, 1]])
        case 4:
            at = chance.randrange(len(arrays))
            arrays = arrays[:at] + bytes([chance.choice([0, 1, 127, 255])]) + arrays[at + 1 :]
    return description, arrays, version


@pytest.mark.filterwarnings("ignore")
@each_file
def test_fuzzed_files_with_a_right_checksum_give_clean_errors(saved, path):
    chance, refusals = random.Random(saved.stem), []
    queries = recorded(saved)[0]
    for _ in range(25):
        write(path, *fuzzed(saved, chance))
        try:
            model = nearkin.load(path)
        except ValueError as error:
            refusals.append(str(error))
            continue
        with contextlib.suppress(Exception):  # what opens may be nonsense, but must not crash
            answers(model, queries)
    assert refusals
    assert all("is not a valid model" in refusal for refusal in refusals)


def test_queries_leave_no_trace_in_the_file(path):
    model = nearkin.KNeighborsClassifier().fit(X, LABELS)
    nearkin.save(model, path)
    before = parts(path)
    model.predict(np.tile(QUERIES, (500, 1)))
    nearkin.save(model, path)
    assert parts(path) == before


@pytest.mark.parametrize(
    ("name", "field", "false_value"),
    [
        ("table", "features", {"dict": [["a", 2**31]]}),
        ("HypersurfaceClassifier", "degree", 9),
        ("splitting-etalon-tree", "child", 0),
    ],
)
def test_a_number_that_could_run_away_is_checked_against_the_arrays(path, name, field, false_value):
    description, arrays, version = parts(FOLDER / f"{name}.nearkin")
    for node, key in list(slots(description)):
        if key == field:
            node[key] = false_value
    with pytest.raises(ValueError, match="do not fit together"):
        nearkin.load(write(path, description, arrays, version))


def test_a_class_number_that_would_size_an_array_is_checked(path):
    model = nearkin.load(FOLDER / "ideal-etalon-sum.nearkin")
    model.placed_.labels[-1] = 2**45
    nearkin.save(model, path)
    with pytest.raises(ValueError, match="do not fit together"):
        nearkin.load(path)
