"""The tasks of a Dask graph: when they stop, and their inputs, options and configuration."""

import gc
import operator
import os
import signal
import threading
from functools import partial, wraps

import numpy as np
import pytest

import treadle

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
db = pytest.importorskip("dask.bag")

from dask._task_spec import DataNode, Task, TaskRef  # noqa: E402

from treadle._dask import config, scheduler  # noqa: E402


@pytest.fixture(autouse=True)
def default_scheduler(client):
    with dask.config.set(scheduler=client):
        yield


# ---- Stopping ----


@pytest.fixture
def wait_until_idle(client, eventually):
    """A function that waits until the workers have no tasks.

    The gate is still shut then, so the tasks must have been cancelled. The cycle collector is off,
    so that it cannot hide a future that is kept alive by mistake.
    """
    gc.disable()
    yield lambda: eventually(lambda: not any(worker.task_count for worker in client.workers()))
    gc.enable()


def gated_graph(gate):
    """Returns a graph that stays at the gate, with tasks running, queued and waiting for inputs."""
    with dask.annotate(workers="w0"):
        return dask.delayed(sum)([dask.delayed(abs)(dask.delayed(gate)(i)) for i in range(6)])


def once_gate_is_reached(gate, eventually, action):
    eventually(gate.reached.exists)
    action()


@pytest.mark.parametrize("is_awaited", [True, False])
def test_a_failure_stops_the_other_branches(client, gate, wait_until_idle, is_awaited):
    def fail():
        while not gate.reached.exists():
            os.sched_yield()
        raise KeyError("bad")

    with dask.annotate(workers="w1"):
        failing = dask.delayed(fail)()
    total = gated_graph(gate) + failing
    with pytest.raises(KeyError) as caught:
        if is_awaited:
            total.compute()
        else:
            client.compute(total).result()
    wait_until_idle()
    assert caught.value.args == ("bad",)


def test_ctrl_c_stops_a_graph(gate, wait_until_idle, eventually):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    interrupt = partial(signal.pthread_kill, threading.get_ident(), signal.SIGINT)
    threading.Thread(target=once_gate_is_reached, args=(gate, eventually, interrupt)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        gated_graph(gate).compute()
    wait_until_idle()
    assert caught.traceback


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, TypeError])
def test_an_error_in_submission_stops_what_has_started(
    client, gate, wait_until_idle, eventually, kind, sync
):
    class Obstacle:
        def __reduce__(self):
            eventually(gate.reached.exists)
            raise kind

    graph = {"a": (gate, 1), "b": (gate, 2), "c": (max, "b", Obstacle())}
    with pytest.raises(kind) as caught:
        client.get(graph, ["a", "c"], sync=sync)
    wait_until_idle()
    assert caught.traceback


def test_a_failed_write_in_the_client_leaves_nothing(client, gate, wait_until_idle, eventually):
    def make(block, block_id):
        return gate(block) if block_id == (1,) else block

    def bytes_held():
        return sum(worker.buffer_bytes for worker in client.workers())

    before = bytes_held()
    x = da.random.default_rng().random(100_000, chunks=5000)
    with dask.annotate(workers=lambda key: "w1" if key[1] == 1 else "w0"):
        x = x.map_blocks(make, meta=x._meta)
    with pytest.raises(ValueError, match="could not broadcast") as caught:
        x.store(np.zeros(3))
    wait_until_idle()
    eventually(lambda: bytes_held() <= before)
    assert caught.traceback


def test_cancel_stops_a_graph(client, gate, wait_until_idle, eventually):
    future = client.compute(gated_graph(gate))
    once_gate_is_reached(gate, eventually, future.cancel)
    wait_until_idle()


def test_cancel_stops_a_persisted_collection(client, gate, wait_until_idle, eventually):
    x = da.ones(8, chunks=2).map_blocks(gate, meta=np.ones(0))
    persisted = (x - x.mean()).persist()
    once_gate_is_reached(gate, eventually, partial(client.cancel, persisted))
    wait_until_idle()


def test_a_failed_graph_does_not_cancel_a_persisted_collection_that_it_reads(gate):
    persisted = dask.delayed(gate)(5).persist(workers="w0")
    with pytest.raises(ZeroDivisionError):
        dask.compute(persisted, dask.delayed(divmod)(1, 0), workers="w1")
    gate.open()
    assert persisted.compute() == 5


def test_a_graph_whose_future_is_dropped_still_runs(client, gate, tmp_path, eventually):
    client.compute(dask.delayed((tmp_path / "out").write_text)(dask.delayed(gate)("text")))
    once_gate_is_reached(gate, eventually, gate.open)
    eventually((tmp_path / "out").exists)


# ---- Inputs ----


def double(block):
    block *= 2
    return block


@pytest.fixture
def copying_keys(monkeypatch):
    """A list that collects the keys of the tasks that are to get copies of their inputs."""
    keys = []
    find = scheduler._Submitters.find

    def spy(self, key, shares_arrays, cancel_if_unwanted):
        if not shares_arrays:
            keys.append(key)
        return find(self, key, shares_arrays, cancel_if_unwanted)

    monkeypatch.setattr(scheduler._Submitters, "find", spy)
    return keys


def test_dasks_own_functions_need_no_copies(copying_keys):
    for x in da.random.default_rng().random((8, 8), chunks=4), da.ones((8, 8), chunks=4):
        for y in x, x.persist():
            dask.compute(
                (y + y.T).sum(),
                (y @ y).mean(axis=0) * y.std() - np.sin(y).astype("f4").max(),
                y.rechunk(3)[1:, ::2].reshape(-1),
                da.where(y > 0.5, y, 0).argmax(axis=1),
            )
    assert copying_keys == []


@wraps(np.negative)
def disguised_writer(block):
    return double(block)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.map_blocks(double),
        lambda x: x.map_blocks(disguised_writer),
        lambda x: da.map_blocks(np.add, x, x, x),
        lambda x: da.map_blocks(np.clip, x, 0, 1, x),
        lambda x: da.core.elemwise(np.add, x, x, x, dtype="f4"),
        lambda x: da.map_blocks(operator.iadd, x, x),
        lambda x: x.map_blocks(partial(np.nan_to_num, copy=False)),
        lambda x: x.map_blocks(np.median, overwrite_input=True, keepdims=True, chunks=(1,)),
        lambda x: da.reduction(x, lambda b, **_: double(b), np.sum, dtype=float),
        lambda x: dask.delayed(np.negative)(block := x.to_delayed()[0], out=block),
        lambda x: da.pad(x, 1, lambda vector, *_: double(vector)),
    ],
)
def test_whatever_may_write_gets_copies(copying_keys, write):
    values = np.array([np.nan, 3, 2, 1] * 5000)
    x = (da.from_array(values, chunks=10_000) + 0).persist()
    copying_keys.clear()
    write(x).compute()
    assert copying_keys
    np.testing.assert_array_equal(x.compute(), values)


def test_a_fused_step_does_not_write_to_what_another_reads():
    def add(*blocks):
        return sum(double(block) for block in blocks)

    x = da.arange(4.0, chunks=2) + 0
    view = x.map_blocks(np.transpose)
    np.testing.assert_array_equal((x.map_blocks(double) + view).compute(), [0, 3, 6, 9])
    np.testing.assert_array_equal((view.map_blocks(double) + x).compute(), [0, 3, 6, 9])
    np.testing.assert_array_equal(da.map_blocks(add, x, view).compute(), [0, 4, 8, 12])
    np.testing.assert_array_equal(da.ones(4, chunks=2).map_blocks(double).compute(), [2] * 4)


def test_fused_steps_share_neither_a_literal_nor_a_functions_state(client):
    calls = []

    def count(_, items):
        calls.append(None)
        items.append(None)
        return len(calls), len(items)

    items = DataNode(None, [])
    fused = Task.fuse(Task("a", count, 0, items), Task("b", count, TaskRef("a"), items))
    assert client.get({"b": fused}, "b") == (1, 1)


# ---- Annotations ----


def worker_number(block):
    return np.full_like(block, int(treadle.worker_name()[1:]))


def test_annotations_survive_optimisation(client):
    x = da.zeros(4, chunks=1)
    with dask.annotate(workers="w1"):
        first = x.map_blocks(worker_number, meta=x._meta)
        bag = db.range(4, npartitions=4).map(lambda _: treadle.worker_name())
    with dask.annotate(workers=lambda key: f"w{key[1] % 2}"):
        second = first.map_blocks(lambda block: 10 * block + worker_number(block), meta=x._meta)
    assert (second + 0).compute().tolist() == [10, 11, 10, 11]
    assert second.persist().compute().tolist() == [10, 11, 10, 11]
    assert bag.map(str.upper).compute() == ["W1"] * 4
    assert dask.compute(first.sum(), bag, workers="w0") == (4, ["w1"] * 4)


# ---- Configuration ----


def setting(key):
    return dask.config.get(key, None)


def test_a_task_sees_the_configuration_as_it_was_at_submit(client, gate):
    with dask.config.set({"array.chunk-size": "3MiB"}):
        future = client.submit(setting, client.submit(gate, "array.chunk-size"))
        assert dask.delayed(setting)("array.chunk-size").compute() == "3MiB"
    gate.open()
    assert future.result() == "3MiB"
    assert client.submit(setting, "array.chunk-size").result() == setting("array.chunk-size")
    assert client.submit(setting, "scheduler").result() is None


def test_a_task_does_not_see_what_another_has_set(client):
    client.submit(lambda: dask.config.set(mine=1) and None, workers="w0").result()
    assert client.submit(setting, "mine", workers="w0").result() is None


def test_a_setting_that_cannot_be_pickled_fails_only_the_tasks_that_use_it(client):
    with dask.config.set(mine=threading.Lock(), other=2):
        assert client.submit(setting, "other").result() == 2
        with pytest.raises(TypeError, match="configuration.*cannot pickle"):
            client.submit(lambda: setting("mine").acquire()).result()


def test_every_change_to_the_configuration_is_captured():
    number, items, array = {"n": 1}, [], np.zeros(2)
    with dask.config.set(number=number, items=items):
        seen = [config.capture()]
        assert config.capture() is seen[0]
        for change in (
            partial(number.update, n=True),
            partial(items.append, "x"),
            partial(items.append, array),
            partial(array.fill, 1),
        ):
            change()
            seen.append(config.capture())
    assert len(set(seen)) == 5
