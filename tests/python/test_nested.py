"""Tasks that submit tasks and wait for them."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import treadle


@pytest.fixture(scope="module")
def client():
    """With one worker, any task that kept its turn while it waited would wait for ever."""
    with (
        treadle.LocalCluster(workers=1, device="cpu") as cluster,
        treadle.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def executors_of(worker):
    return len(Path(f"/proc/{worker}/task/{worker}/children").read_text().split())


def test_a_recursion_takes_few_processes(client):
    def fib(n):
        if n < 2:
            return n
        client = treadle.get_client()
        return sum(client.gather([client.submit(fib, n - 1), client.submit(fib, n - 2)]))

    assert client.submit(fib, 10).result() == 55
    assert executors_of(client.submit(os.getppid).result()) <= 24


def by_polling(client):
    future = client.submit(abs, -3)
    while not future.done():
        time.sleep(0.01)
    return future.result()


def by_thread(client):
    with ThreadPoolExecutor() as threads:
        return threads.submit(client.submit(abs, -3).result).result()


def by_plain_client(_):
    with treadle.Client() as client:
        return client.submit(abs, -3).result()


WAYS_TO_WAIT = {
    "result": lambda client: client.submit(abs, -3).result(),
    "wait": lambda client: treadle.wait([client.submit(abs, -3)], return_when="FIRST_COMPLETED")
    .done.pop()
    .result(),
    "as_completed": lambda client: next(treadle.as_completed([client.submit(abs, -3)])).result(),
    "imap": lambda client: next(client.imap(abs, [-3])).result(),
    "stream": lambda client: next(client.stream(iter, [3])).result(),
    "executor": lambda client: client.get_executor().submit(abs, -3).result(),
    "returned": lambda client: client.submit(abs, -3),
    "polling": by_polling,
    "thread": by_thread,
    "plain client": by_plain_client,
}


@pytest.mark.parametrize("way", WAYS_TO_WAIT)
def test_every_way_to_wait_gives_up_the_turn(client, way):
    wait = WAYS_TO_WAIT[way]
    assert client.submit(lambda: wait(treadle.get_client())).result() == 3


def test_returned_futures_become_values_at_any_depth(client):
    def split():
        return {"parts": treadle.get_client().map(np.ones, [2, 100_000])}

    assert [part.sum() for part in client.submit(split).result()["parts"]] == [2, 100_000]


def test_a_subtasks_exception_reaches_the_program(client):
    with pytest.raises(ZeroDivisionError):
        client.submit(lambda: treadle.get_client().submit(lambda: 1 / 0)).result()


def test_tasks_that_wait_while_they_hold_a_lock_do_not_deadlock(client):
    def guarded(x):
        with treadle.Lock("nested"):
            return treadle.get_client().submit(lambda: time.sleep(0.01) or x).result()

    assert client.gather(client.map(guarded, range(3))) == [0, 1, 2]


@pytest.mark.parametrize("fate", ["cancelled", "killed", "raises"])
def test_subtasks_are_cancelled_with_their_parent(client, gate, eventually, tmp_path, fate):
    def parent():
        (tmp_path / "parent").write_text(str(os.getpid()))
        child = treadle.get_client().submit(lambda: treadle.get_client().submit(gate))
        while fate != "raises" or not gate.reached.exists():
            with suppress(TimeoutError):
                child.result(timeout=0.05)
        raise KeyError

    future = client.submit(parent)
    eventually(gate.reached.exists)
    if fate == "cancelled":
        future.cancel()
    elif fate == "killed":
        os.kill(int((tmp_path / "parent").read_text()), signal.SIGKILL)
    eventually(future.done)
    eventually(lambda: client.workers()[0].task_count == 0)
    assert client.submit(abs, -1).result() == 1


def test_a_worker_counts_its_tasks_that_wait(client, gate, eventually):
    def descend(depth):
        call = (descend, depth - 1) if depth else (gate,)
        return treadle.get_client().submit(*call).result()

    def counts():
        (worker,) = client.workers()
        return worker.task_count, worker.waiting_count

    future = client.submit(descend, 1)
    eventually(lambda: counts() == (3, 2))
    gate.open()
    future.result()
    eventually(lambda: counts() == (0, 0))


def test_a_recursion_that_is_too_deep_is_refused(client):
    def descend(depth):
        try:
            return treadle.get_client().submit(descend, depth + 1).result()
        except ValueError as error:
            return depth, str(error)

    depth, message = client.submit(descend, 0).result()
    assert depth == 64
    assert "nested only 64 deep" in message


def test_many_tasks_that_wait_do_not_each_get_a_process(client, gate, eventually):
    actor = client.actor(lambda: gate)
    futures = client.map(lambda actor, x: actor(x).result(), [actor] * 200, range(200))
    eventually(lambda: "is held back" in futures[-1].explain())
    gate.open()
    assert client.gather(futures) == list(range(200))


def test_get_client_gives_the_programs_client_outside_a_task(client):
    with treadle.Client(client.cluster, set_as_default=False) as latest:
        assert treadle.get_client() is latest


def test_a_consumer_that_was_sent_ahead_of_a_waiting_task_runs_once(client, tmp_path):
    def note(value):
        with open(tmp_path / "runs", "a") as runs:
            print(value, file=runs)

    on_w0 = client.options(workers="w0")
    for n in range(30):  # each parent is a new function, which is not yet known to wait
        parent = on_w0.submit(lambda n=n: treadle.get_client().submit(abs, n).result())
        on_w0.submit(note, parent).result()
    assert (tmp_path / "runs").read_text().split() == [str(n) for n in range(30)]


def test_the_example_sorts_on_one_worker(run_script):
    example = Path(__file__).parents[2] / "examples/recursion/merge_sort.py"
    assert run_script(example.read_text())[0] == "sorted 1,600,000 numbers\n"
