"""Predict on a Dask cluster. The answers are those of one process.

The model goes once to each worker. Or else its references are cut into shards, which share the
one fitted metric: every shard finds its nearest, and the nearest of those then vote.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle, pairwise
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

from nearkin.batch.job import Search
from nearkin.batch.judge import Judge, Outcome
from nearkin.core.arrays import Array, Table
from nearkin.core.extras import extra
from nearkin.metrics.fitted import PerClassMetric
from nearkin.model.table_model import TableModel
from nearkin.neighbors.kneighbors import KNeighbors
from nearkin.search import Index
from nearkin.search.terms import Neighbors

with extra("dask", "Running on Dask"):
    import cloudpickle
    import dask
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    from dask.sizeof import sizeof
    from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

_SHARE_OF_WORKER = 0.25  # of its memory, for references: they are held twice as they arrive
_BACKLOG = 8  # blocks that wait for a thread, by which an adaptive cluster sees the need to grow


def predict(
    model: BaseEstimator, X: da.Array | dd.DataFrame, *, shards: int = 1
) -> da.Array | dd.Series:
    """Predict for the rows of a Dask array or DataFrame, lazily.

    Parameters
    ----------
    model : fitted classifier or regressor, or what `nearkin.load` returns
    X : Dask array or DataFrame
        The columns of a DataFrame are matched by name, if the model knows its features' names.
    shards : int, default=1
        Into how many parts the references of a k-NN model are cut, so that no worker
        need hold them all.

    Returns
    -------
    Dask array, or Series with the index of `X`

    Examples
    --------
    >>> import dask.array as da
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
    >>> predict(model, da.from_array([[1], [8]], chunks=1), shards=2).compute().tolist()
    ['low', 'high']
    """
    table = copy(TableModel.of(model))
    labels = np.empty(0) if is_regressor(table) else table.estimator_.labels_at(np.empty(0, int))
    table.estimator_, parts = _split(table.estimator_, shards, 0)
    held = _Parcel(table)
    # Each of these is one key of the graph, which a worker fetches once for all its blocks.
    model_key, *shard_keys = (dask.delayed(value, traverse=False) for value in (held, *parts))

    def label(block: object, step: Callable[..., object]) -> object:
        if not parts:
            return step(_predict, block, model_key)
        matrix = step(_features, block, model_key)
        found = [step(lambda rows, part: part.nearest(rows), matrix, shard) for shard in shard_keys]
        return step(_label, _unfused(found), model_key, *found)

    if isinstance(X, dd.DataFrame):
        # A frame read from files repeats its index in each partition. Dask pairs a Series with
        # such rows by position only if it derives from the frame, partition by partition.
        meta = pd.Series(labels, dd.utils.make_meta(X).index, name="prediction")
        found = label(X, partial(dd.map_partitions, meta=meta, enforce_metadata=False))
        return X.map_partitions(_indexed, found, meta.dtype, meta=meta)
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise TypeError(f"X must be a Dask DataFrame or a 2-D Dask array, not {X!r:.80}.")
    X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    blocks = (
        label(block, lambda step, *inputs: dask.delayed(step)(*inputs))
        for block in X.to_delayed().ravel()
    )
    sized = zip(blocks, X.chunks[0], strict=True)
    return da.concatenate([da.from_delayed(block, (n,), labels.dtype) for block, n in sized])


def _unfused(found: list[object]) -> dd.Series | None:
    """Return a second use of a frame's searches, to which the first is then tied.

    Dask would fuse steps with one use into one task, whose worker would need every shard.
    """
    if not isinstance(found[0], dd.Series):
        return None
    return dd.map_partitions(lambda *_: pd.Series([0]), *found, meta=(None, int)).cumsum()


@contextmanager
def cluster_search(judge: Judge, address: str, shards: int | None) -> Iterator[Search[Outcome]]:
    """Yield the search of a batch job, run by the scheduler at `address`.

    Only blocks of numbers travel, so the workers need not see the job's files. The scheduler
    keeps the model, and so can give it to a worker that joins or replaces a lost one.
    """
    with (
        dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**60}),
        Client(address, set_as_default=False) as client,
    ):
        # An adaptive cluster starts a worker only for a task, and keeps one that holds a result.
        summons = client.submit(_itself, 0, pure=False)
        summons.result()
        shards = shards or _shards_needed(judge.estimator, client)
        voter, parts = _split(judge.estimator, shards, judge.n_explained)
        name, submit = f"nearkin-{summons.key}", partial(client.submit, pure=False)
        placed = [
            submit(_itself, part, workers=worker, allow_other_workers=True)
            for part, worker in zip(parts, cycle(client.nthreads() or [None]))
        ]

        def start(matrix: Table) -> Future:
            sent = submit(_itself, matrix) if placed else matrix
            found = (submit(_Shard.nearest, part, sent) for part in placed)
            return submit(_judge, name, sent, *found)

        client.register_plugin(_Resident(replace(judge, estimator=voter)), name)
        try:
            yield partial(_in_order, start, lambda: _BACKLOG + 2 * sum(client.nthreads().values()))
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(name)


def _in_order(
    start: Callable[[Table], Future],
    n_in_flight: Callable[[], int],
    matrices: Iterator[Table],
) -> Iterator[Outcome]:
    running: deque[Future] = deque()
    try:
        while True:
            try:
                running.append(start(next(matrices)))
            except Exception as stop:  # the end, or a faulty file, before which all is still good
                while running:
                    yield running.popleft().result()
                if isinstance(stop, StopIteration):
                    return
                raise
            while len(running) > n_in_flight():
                yield running.popleft().result()
    except CancelledError as error:
        raise ConnectionError(f"The cluster dropped the job: {error}") from error
    except KilledWorker as error:
        raise MemoryError(
            "Workers died again and again on one block, most likely for lack of memory. "
            "Give them more, or raise --shards."
        ) from error


class _Resident(WorkerPlugin):
    """A judge that stays on every worker for the length of a job."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge


class _Parcel:
    """A value that travels as one string of bytes.

    Dask would deliver its arrays in place, at any byte offset, and the kernels need them aligned.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.value)

    def __setstate__(self, packed: bytes) -> None:
        self.value = cloudpickle.loads(packed)


class _Shard(_Parcel):
    """The state of an index over a run of the references, its first row, k, and how it votes."""

    def __sizeof__(self) -> int:
        return sizeof(self.value[0]["references"])  # so that Dask moves the queries, not the shard

    @cached_property
    def index(self) -> Index:
        index = Index.__new__(Index)
        index.__setstate__(self.value[0])
        return index

    def nearest(self, matrix: Table) -> Neighbors:
        _, first_row, k, voting = self.value
        found = voting.nearest(self.index, matrix, min(k, len(self.index)))
        return found._replace(rows=np.where(found.rows < 0, -1, found.rows + first_row))


def _split(
    model: BaseEstimator, n_shards: int, n_explained: int
) -> tuple[BaseEstimator, list[_Shard]]:
    """Return the model without its references, and those in shards. One is no split."""
    if n_shards == 1:
        return model, []
    if n_shards < 1:
        raise ValueError(f"shards must be 1 or more, not {n_shards}.")
    if not _can_split(model):
        raise ValueError(
            "Only k-NN on features can be sharded. Other models go whole to each worker."
        )
    voter = copy(model)
    state = vars(voter).pop("index_").__getstate__()
    n_rows, metric = state["references"].shape[0], state["metric"]
    if voter.n_neighbors_ > n_rows:
        raise ValueError(f"k is {voter.n_neighbors_}, but there are only {n_rows} references.")
    n_shards = min(n_shards, n_rows)
    shards = []
    for start, stop in pairwise(n_rows * edge // n_shards for edge in range(n_shards + 1)):
        part = {**state, "references": state["references"][start:stop]}
        if isinstance(metric, PerClassMetric):
            part["metric"] = replace(metric, classes=metric.classes[start:stop])
        voting = replace(voter._voting(), targets=voter.targets_.take(slice(start, stop)))
        shards.append(_Shard((part, start, max(voter.n_neighbors_, n_explained), voting)))
    return voter, shards


def _can_split(model: BaseEstimator) -> bool:
    return isinstance(model, KNeighbors) and not get_tags(model).input_tags.pairwise


def _shards_needed(model: BaseEstimator, client: Client) -> int:
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit).values()
    if not (_can_split(model) and limits and all(limits)):
        return 1
    n_bytes = sizeof(model.index_.__getstate__()["references"])
    return math.ceil(n_bytes / (_SHARE_OF_WORKER * min(limits)))


def _features(block: object, model: _Parcel) -> Table:
    return model.value.encode(block).features


def _predict(block: object, model: _Parcel) -> Array:
    return model.value.predict(block)


def _label(unused: object, model: _Parcel, *found: Neighbors) -> Array:
    voter = model.value.estimator_
    voting = voter._voting()
    voters = voting.merged(found, voter.n_neighbors_)
    if is_regressor(voter):
        return np.ravel(voting.means(voters))
    return voter.labels_at(voting.verdict(voters).positions)


def _indexed(partition: pd.DataFrame, labels: Array, dtype: object) -> pd.Series:
    return pd.Series(labels, partition.index, dtype, "prediction")


def _itself(value: object) -> object:
    return value


def _judge(name: str, matrix: Table, *found: Neighbors) -> Outcome:
    judge: Judge = cast(_Resident, get_worker().plugins[name]).judge
    if not found:
        return judge(matrix)
    k = max(judge.estimator.n_neighbors_, judge.n_explained)
    return judge.by_neighbors(matrix, judge.estimator._voting().merged(found, k))
