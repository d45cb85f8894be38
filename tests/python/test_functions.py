"""How functions get to executors, and how executors start and fail."""

import functools
import os
import signal
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pytest

import treadle


class LoadCounter:
    """Unpickles as the number of times that it has been unpickled in this executor."""

    def __reduce__(self):
        return count_load, ()


def count_load():
    loads = treadle.executor_state("loads", list)
    loads.append(None)
    return len(loads)


def test_an_unchanged_function_is_unpickled_once(client):
    loads = LoadCounter()
    futures = [client.submit(lambda: loads, workers="w0") for _ in range(5)]
    assert client.gather(futures) == [1] * 5


def test_a_function_is_sent_again_when_it_has_changed(client):
    number, items, table, array = 1, [1], {"a": {"b": 1}}, np.ones(3)

    def helper():
        return number

    def see_plain():
        return helper(), list(items), table["a"]["b"]

    assert client.submit(see_plain).result() == (1, [1], 1)
    number = 2
    assert client.submit(see_plain).result() == (2, [1], 1)
    items.append(2)
    assert client.submit(see_plain).result() == (2, [1, 2], 1)
    table["a"]["b"] = 2
    assert client.submit(see_plain).result() == (2, [1, 2], 2)

    for see_array in lambda: array.sum(), array.sum, functools.partial(np.sum, array):
        for _ in range(2):
            array[0] += 1
            assert client.submit(see_array).result() == array.sum()


def test_closures_made_in_a_loop_do_not_pile_up(client):
    def adder(k):
        return lambda x: x + k

    before = len(client._functions._definitions)
    assert client.gather([client.submit(adder(k), 1) for k in range(200)]) == [*range(1, 201)]
    assert len(client._functions._definitions) - before < 20


def test_the_error_says_what_cannot_be_pickled(client):
    lock, future = threading.Lock(), client.submit(abs, 1)
    for attempt, message in [
        (lambda: client.submit(lambda: lock), "the function <lambda> cannot be pickled.*lock"),
        (lambda: client.submit(str, [lock]), "arguments cannot be pickled.*lock"),
        (lambda: client.scatter(lock), "the lock cannot be pickled"),
        (lambda: client.submit(lambda: threading.Lock()).result(), "result cannot be pickled"),
        (lambda: client.submit(lambda: future), "a future can be an argument"),
        (lambda: client.submit(str, client), "a client cannot be sent"),
        (lambda: client.submit(5), "needs a function, not 5"),
    ]:
        with pytest.raises(TypeError, match=message):
            attempt()


def test_a_crash_does_not_affect_other_results(client):
    on_w0 = client.options(workers="w0")
    earlier = on_w0.submit(np.arange, 100_000)
    crash = on_w0.submit(lambda _: os.kill(os.getpid(), signal.SIGSEGV), earlier)
    later = on_w0.submit(np.sum, earlier)
    with pytest.raises(treadle.TaskError, match="SIGSEGV"):
        crash.result()
    assert later.result() == earlier.result().sum() == 4_999_950_000


# ---- Executors ----


def test_more_clients_than_max_executors_keep_their_interpreters():
    with treadle.LocalCluster(1, "cpu", max_executors=2) as cluster, ExitStack() as stack:
        clients = [stack.enter_context(treadle.Client(cluster)) for _ in range(4)]
        first, *later = [[each.submit(os.getpid).result() for each in clients] for _ in range(3)]
    assert len(set(first)) == 4
    assert later == [first, first]


def test_an_executor_is_set_up_once_and_ends_with_its_client(cluster, client, eventually):
    def set_up():
        treadle.executor_state("set-ups", list).append(os.getpid())

    def see(_=None):
        return treadle.executor_state("set-ups", list)

    with treadle.Client(cluster, setup=set_up) as other:
        on_w0 = other.options(workers="w0")
        [pid] = on_w0.submit(see).result()
        assert other.gather(on_w0.map(lambda i: see(), range(3))) == [[pid]] * 3
        assert client.submit(see, workers="w0").result() == []
    eventually(lambda: not os.path.exists(f"/proc/{pid}"))
    with pytest.raises(RuntimeError, match="for tasks"):
        treadle.worker_name()


def test_a_failing_hook_fails_the_tasks(cluster):
    with treadle.Client(cluster, setup=lambda: 1 / 0) as client:
        for future in client.map(abs, [1, 2], workers="w0"):
            assert isinstance(future.exception(), ZeroDivisionError)


def test_the_error_for_another_version_of_python_names_it(cluster, monkeypatch):
    monkeypatch.setattr("treadle._functions.python_version", lambda: "cpython 3.4")
    with pytest.raises(RuntimeError, match=r"client has cpython 3.4, but the worker .* 'python'"):
        with treadle.Client(cluster) as client:
            client.submit(lambda: None).result()


@pytest.mark.parametrize(
    "script, message",
    [(None, "cannot start .*python"), ('exec {} -I -S "$@"', "its Python cannot import treadle")],
)
def test_the_error_for_a_wrong_interpreter_names_the_setting(tmp_path, script, message):
    python = tmp_path / "python"
    if script:
        python.write_text("#!/bin/sh\n" + script.format(sys.executable))
        python.chmod(0o755)
    with (
        treadle.LocalCluster(1, "cpu", python=python) as cluster,
        treadle.Client(cluster) as client,
    ):
        with pytest.raises(treadle.TreadleError, match=message + ".*setting 'python'"):
            client.submit(abs, 1).result()
