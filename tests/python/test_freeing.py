"""A value that nothing refers to is freed in the client and the cluster, with no help from gc."""

import gc
import os
import signal
import sys
import threading
import weakref

import numpy as np
import pytest

import treadle


@pytest.fixture(autouse=True)
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="module")
def cluster():
    with treadle.LocalCluster(workers=1, device="cpu") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with treadle.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def wait_until_pool_is_empty(client, eventually):
    return lambda: eventually(lambda: client.workers()[0].buffer_bytes == 0)


USES = {
    "wait": lambda client, futures: treadle.wait(futures),
    "first completed": lambda client, futures: treadle.wait(futures, None, "FIRST_COMPLETED"),
    "first exception": lambda client, futures: treadle.wait(futures, None, "FIRST_EXCEPTION"),
    "as_completed": lambda client, futures: next(treadle.as_completed(futures)),
    "progress": lambda client, futures: treadle.progress(futures),
    "gather": lambda client, futures: client.gather({"a": futures}, errors="skip"),
    "cancel": lambda client, futures: client.cancel(futures),
    "argument": lambda client, futures: client.submit(len, {"a": futures}).result(),
    "map": lambda client, futures: client.gather(client.map(len, iter(futures))),
    "failure": lambda client, futures: client.submit(int, futures).exception(),
    "executor": lambda client, futures: client.get_executor().submit(int, futures).exception(),
}


@pytest.mark.parametrize("use", USES)
def test_values_are_freed_with_their_futures(client, wait_until_pool_is_empty, use):
    futures = client.map(np.ones, [10_000] * 3)
    treadle.wait(futures[0])
    USES[use](client, futures)
    del futures
    wait_until_pool_is_empty()


def test_a_large_closure_is_freed_with_its_function_and_tasks(client, wait_until_pool_is_empty):
    def sum_over(weights):
        return lambda i: weights[i]

    for step in range(20):
        weights = np.full(100_000, step)
        assert client.gather(client.map(sum_over(weights), range(3))) == [step] * 3
    gone = weakref.ref(weights)
    del weights
    assert gone() is None
    wait_until_pool_is_empty()
    assert sum(len(key.closure) for key in client._functions._definitions) < 100_000


def test_a_class_in_a_function_keeps_no_array_in_the_pool(client, wait_until_pool_is_empty):
    weights = np.ones(100_000)

    class Model:
        def total(self):
            return len([[] for _ in range(5000)]) + weights.sum()

    assert client.submit(lambda: Model().total()).result() == 105_000
    wait_until_pool_is_empty()


def test_the_client_keeps_no_function_alive(client):
    def make():
        def helper():
            return 1

        return (lambda: helper()), weakref.ref(helper)

    function, helper = make()
    assert client.submit(function).result() == 1
    del function
    assert helper() is None


def test_ctrl_c_at_any_moment_leaks_nothing(client, wait_until_pool_is_empty):
    """Raises KeyboardInterrupt at each moment of some work in turn, and then looks for leaks.

    Python runs signal handlers at calls and returns, which are the events that a profiler gets.
    """
    array = np.ones(10_000)

    def work():
        x = client.scatter(array)
        client.publish("interrupted", x)
        futures = client.map(np.add, [x, client.lookup("interrupted")], [array] * 2)
        client.gather(list(treadle.as_completed([*futures, client.submit(np.negative, x)])))

    def interrupt(frame, event, arg):
        nonlocal countdown
        # No handler runs before a C call, as a `with` is entered, or as _poll_signals yields.
        is_entering = event == "c_return" and arg.__name__ == "__enter__"
        if event == "c_call" or is_entering or frame.f_code.co_name == "_poll_signals":
            return
        if frame.f_globals.get("__package__") == "treadle":
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt

    work()
    moment = 0
    while True:
        countdown = moment = moment + 1
        try:
            sys.setprofile(interrupt)
            work()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
    assert moment > 100
    client.unpublish("interrupted")
    wait_until_pool_is_empty()


def test_a_signal_that_comes_as_the_library_returns_leaks_nothing(client, wait_until_pool_is_empty):
    session = client._session

    def put_and_signal(*args):
        status = put(*args)
        signal.raise_signal(signal.SIGUSR1)
        return status

    put = session.library.treadle_put_with
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session.library, "treadle_put_with", put_and_signal)
        before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
        try:
            client.scatter(np.ones(10_000))
            pytest.fail("the signal was lost")
        except KeyboardInterrupt:
            pass
        finally:
            signal.signal(signal.SIGUSR1, before)
    wait_until_pool_is_empty()


def test_close_frees_threads_and_descriptors_even_if_futures_live_on(cluster, eventually):
    def count():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    def use():
        with treadle.Client(cluster) as client:
            future = client.scatter(bytes(100_000))
            next(treadle.as_completed([future])).result()
        return future

    use()
    eventually(lambda: "treadle-callbacks" not in {thread.name for thread in threading.enumerate()})
    before = count()
    futures = [use() for _ in range(5)]
    eventually(lambda: all(now <= then for now, then in zip(count(), before, strict=True)))
    with pytest.raises(RuntimeError, match="closed"):
        futures[0].result()

    gone = weakref.ref(futures[0].client)
    del futures
    eventually(lambda: gone() is None)
