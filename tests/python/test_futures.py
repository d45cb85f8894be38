"""Submitting tasks, and every way to wait for their futures."""

import asyncio
import concurrent.futures
import copy
import io
import operator
import queue
import threading
from collections import namedtuple
from dataclasses import dataclass

import pytest

import treadle

Pair = namedtuple("Pair", "left right")


@dataclass
class Box:
    content: object


def echo(*args, **kwargs):
    return args, kwargs


def fail():
    raise KeyError("missing")


def test_a_task_gives_its_result(client):
    future = client.submit(operator.add, 1, 2)
    assert future.result() == 3
    assert (future.done(), future.status, future.exception()) == (True, "finished", None)
    assert not future.cancel()
    assert copy.deepcopy([future])[0] is future


@pytest.mark.parametrize(
    "value",
    [None, True, ..., -(2**70), 0.5, "", "é" * 5000, b"", b"x" * 5000, bytearray(b"ab"), {1: [2]}],
    ids=lambda value: type(value).__name__,
)
def test_values_keep_their_types_as_arguments_results_and_scattered_values(client, value):
    [scattered] = client.scatter([value])
    for future in scattered, client.submit(lambda x: x, value), client.submit(copy.copy, scattered):
        assert future.result() == value
        assert type(future.result()) is type(value)


@pytest.mark.parametrize("size", [*range(1000, 1030, 3), 600_000, 3_000_000])
def test_values_on_both_sides_of_the_size_limits_arrive_whole(client, size):
    text = client.submit(str.upper, "a" * size)
    assert client.submit(len, text).result() == size
    assert text.result() == "A" * size


def test_futures_are_dependencies_at_any_depth(client):
    one, two = client.map(abs, [-1, -2])
    future = client.submit(echo, one, [two, (one, {"a": {two}})], Box(Pair(one, ...)), last=two)
    assert future.result() == ((1, [2, (1, {"a": {2}})], Box(Pair(1, ...))), {"last": 2})
    assert client.submit(echo, two, 0, one, two).result() == ((2, 0, 1, 2), {})


def test_a_long_chain_and_a_task_with_many_inputs_run(client):
    total = 0
    for _ in range(3000):
        total = client.submit(operator.add, total, 1)
    assert total.result() == 3000
    assert client.submit(sum, client.map(abs, range(3000))).result() == sum(range(3000))


def test_map_zips_and_takes_generators(client):
    futures = client.map(echo, "abc", (client.submit(abs, -i) for i in range(9)), k=1, batch_size=2)
    assert client.gather(futures) == [((letter, i), {"k": 1}) for i, letter in enumerate("abc")]
    assert client.map(abs, []) == []
    with pytest.raises(TypeError, match="at least one iterable"):
        client.map(abs)


def test_equal_calls_are_not_merged(client):
    def count():
        calls = treadle.executor_state("unmerged", list)
        calls.append(None)
        return len(calls)

    assert client.gather([client.submit(count, workers="w0", pure=True) for _ in "ab"]) == [1, 2]


def test_only_dasks_keywords_are_reserved(client):
    keywords = dict(function=1, self=2, name=3, memory=4, timeout=5, batch_size=6, device=7)
    future = client.submit(echo, key="mine", retries=1, priority=-1, fifo_timeout="0", **keywords)
    assert (future.key, future.result()) == ("mine", ((), keywords))
    assert [future.key for future in client.map(abs, [1, 2], key="k")] == ["k-0", "k-1"]
    assert client.submit(abs, -1, workers=["absent"], allow_other_workers=True).result() == 1
    with pytest.raises(NotImplementedError, match="client.actor"):
        client.submit(list, actor=True)


def test_gather_submits_all_of_a_generator_before_it_waits(client, gate):
    def futures():
        yield client.submit(gate, 1)
        gate.open()

    assert client.gather(futures(), timeout=30) == [1]


def test_gather_keeps_the_shape(client):
    one, bad = client.submit(abs, -1), client.submit(fail)
    shape = {"a": [one, (one, 2)], "b": Pair(one, {one}), "c": iter([one])}
    assert client.gather(shape) == {"a": [1, (1, 2)], "b": Pair(1, {1}), "c": [1]}
    assert client.gather([one, bad, {"bad": bad}], errors="skip") == [1, {}]
    with pytest.raises(KeyError, match="missing"):
        client.gather([one, bad])


def test_scatter_keeps_the_shape(client):
    for data in [1, 2], (1, 2), {1, 2}, {"a": [1]}, Pair(1, 2):
        assert client.gather(client.scatter(data)) == data
    assert isinstance(client.scatter(Pair(1, 2)), treadle.Future)
    with pytest.raises(LookupError, match="no worker is named 'absent'"):
        client.scatter(bytes(5000), workers="absent")


def test_data_lies_where_it_was_put_until_it_is_dropped(client, eventually):
    size = 7 << 20

    def holders():
        return {worker.name for worker in client.workers() if worker.buffer_bytes >= size}

    for make, names in [
        (lambda: client.scatter(bytes(size), workers=["w1"]), {"w1"}),
        (lambda: client.scatter(bytes(size), broadcast=True), {"w0", "w1"}),
        (lambda: client.submit(bytes, size, workers=["w0"]), {"w0"}),
    ]:
        future = make()
        eventually(lambda names=names: holders() == names)
        del future
        eventually(lambda: not holders())


def test_a_time_out_leaves_the_task_running(client, gate):
    future = client.submit(gate, 5)
    for wait in (
        future.result,
        future.exception,
        lambda timeout: client.gather([future], timeout=timeout),
        lambda timeout: treadle.wait([future], timeout),
        lambda timeout: treadle.wait([future], timeout, "FIRST_COMPLETED"),
        lambda timeout: next(treadle.as_completed([future], timeout=timeout)),
    ):
        with pytest.raises(TimeoutError):
            wait(0.001)
    assert (future.status, future.done()) == ("pending", False)
    gate.open()
    assert future.result(float("inf")) == 5


def test_cancelling_stops_a_running_task_and_its_dependents(client, gate, eventually):
    future = client.submit(gate, workers="w0")
    dependent = client.submit(str, future)
    eventually(gate.reached.exists)
    assert future.cancel()
    for call in future.result, future.exception, dependent.result:
        with pytest.raises(concurrent.futures.CancelledError):
            call()
    assert dependent.status == "cancelled"
    assert client.submit(abs, -1, workers="w0").result() == 1


def test_wait_obeys_return_when(client, gate):
    slow = client.submit(gate, workers="w0")
    good = client.submit(abs, 1, workers="w1")
    assert treadle.wait([slow, good], return_when="FIRST_COMPLETED") == ({good}, {slow})
    bad = client.submit(fail, workers="w1")
    assert treadle.wait([slow, good, bad], return_when="FIRST_EXCEPTION") == ({good, bad}, {slow})
    gate.open()
    assert treadle.wait({"a": slow, "b": [bad]}).done == {slow, bad}
    assert treadle.wait([]) == (set(), set())
    with pytest.raises(ValueError, match="SOMETIME"):
        treadle.wait([good], return_when="SOMETIME")


def test_as_completed_yields_futures_as_they_end_and_accepts_more(client, gate):
    slow = client.submit(gate, "slow", workers="w0")
    ended = treadle.as_completed([slow, client.submit(str, 1, workers="w1")], with_results=True)
    assert next(ended)[1] == "1"
    ended.add(client.submit(str, 2, workers="w1"))
    assert (next(ended)[1], ended.count()) == ("2", 1)
    gate.open()
    assert list(ended) == [(slow, "slow")]
    assert sorted(f.result() for f in treadle.as_completed(client.map(abs, range(5000)))) == [
        *range(5000)
    ]


def test_a_failing_callback_does_not_stop_the_others(client, caplog):
    calls = queue.SimpleQueue()
    future = client.submit(abs, -1)
    future.add_done_callback(lambda _: fail())
    future.add_done_callback(calls.put)
    assert calls.get() is future
    assert "KeyError: 'missing'" in caplog.text


def test_progress_counts_what_has_ended(client):
    screen = io.StringIO()
    treadle.progress(client.map(abs, range(9)), client.submit(fail), file=screen)
    assert screen.getvalue().split("\r")[-1].startswith(f"[{'#' * 40}] 10/10, 1 failed | ")


def test_awaiting_does_not_block_the_event_loop(client, gate):
    async def main():
        slow = asyncio.ensure_future(client.submit(gate, bytes(5000), workers="w0"))
        assert await client.submit(abs, -1, workers="w1") == 1
        with pytest.raises(KeyError):
            await client.submit(fail, workers="w1")
        assert not slow.done()
        gate.open()
        return await slow

    assert asyncio.run(main()) == bytes(5000)


def test_get_executor_behaves_like_a_standard_executor(client, gate):
    with client.get_executor(workers="w0") as executor:
        assert list(executor.map(pow, [2, 3], [2, 2])) == [4, 9]
        assert executor.submit(echo, key=1, workers=2).result() == ((), {"key": 1, "workers": 2})
        bad = executor.submit(fail)
        assert concurrent.futures.wait([bad]).done == {bad}
        assert isinstance(bad.exception(), KeyError)
        stuck = executor.submit(gate)
        assert stuck.cancel()
        last = executor.submit(treadle.worker_name)
    assert last.result(0) == "w0"
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)


def test_threads_share_a_client(client):
    def work(k):
        return client.gather([client.submit(lambda x: k * x, i) for i in range(200)])

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == [[k * i for i in range(200)] for k in range(8)]


def test_a_name_outlives_its_client(cluster, client):
    with treadle.Client(cluster) as other:
        other.publish("tabelle ü", other.scatter(bytes(5000)))
    assert client.names() == ["tabelle ü"]
    future = client.lookup("tabelle ü")
    client.unpublish("tabelle ü")
    assert client.submit(len, future).result() == 5000
    for call in client.lookup, client.unpublish:
        with pytest.raises(KeyError, match="tabelle"):
            call("tabelle ü")


def test_closing_ends_every_wait(cluster, client):
    other = treadle.Client(cluster)
    future = other.submit(abs, 1, workers="absent")
    assert "absent" in future.explain()
    with pytest.raises(ValueError, match="another client's"):
        client.submit(abs, future)

    outcomes = queue.SimpleQueue()
    future.add_done_callback(lambda ended: outcomes.put(ended.status))
    threading.Thread(target=lambda: outcomes.put(treadle.wait(future).done.pop().status)).start()
    other.close()
    other.close()
    assert outcomes.get() == outcomes.get() == "cancelled"
    for use in lambda: other.submit(abs, 1), lambda: other.scatter(1), other.workers:
        with pytest.raises(RuntimeError, match="the client is closed"):
            use()
