"""treadle.Lock: it excludes tasks and clients, and is freed however its holder ends."""

import os
import pickle
import signal
import threading
import time
from datetime import timedelta

import pytest

import treadle


def add_one(lock, path):
    with lock:
        count = int(path.read_text())
        time.sleep(0.001)  # gives another writer the time to get in between
        path.write_text(str(count + 1))


def hold(lock, gate):
    lock.acquire()
    gate()


def test_tasks_and_the_client_exclude_one_another(client, tmp_path):
    path, lock = tmp_path / "count", treadle.Lock()
    path.write_text("0")
    futures = [client.submit(add_one, lock, path, workers=f"w{i % 2}") for i in range(40)]
    for _ in range(20):
        add_one(lock, path)
    client.gather(futures)
    assert path.read_text() == "60"


def test_a_lock_behaves_like_a_threading_lock(client):
    lock = treadle.Lock()
    copy = pickle.loads(pickle.dumps(lock))
    assert not lock.locked()
    assert lock.acquire(blocking=False)
    assert copy.locked() and not treadle.Lock().locked()
    assert not copy.acquire(False)
    assert not copy.acquire(timeout=0.01)
    assert not copy.acquire(timeout=timedelta(milliseconds=10))
    assert not client.submit(lambda: copy.acquire(blocking=False)).result()

    thread = threading.Thread(target=copy.release)
    thread.start()
    assert lock.acquire(timeout=-1)
    thread.join()
    lock.release()
    with pytest.raises(RuntimeError, match="not held"):
        lock.release()


def test_long_names_stay_distinct_and_bad_names_are_refused(client):
    long = "/data" * 100
    with treadle.Lock(long + "a"):
        assert treadle.Lock(long + "a").locked() and not treadle.Lock(long + "b").locked()
    with pytest.raises(ValueError, match="empty"):
        treadle.Lock("")
    with pytest.raises(TypeError):
        treadle.Lock(3)


def test_bad_time_outs_are_refused(client):
    with pytest.raises(ValueError, match="does not block"):
        treadle.Lock().acquire(False, 1)
    with pytest.raises(ValueError, match="number of seconds"):
        treadle.Lock().acquire(timeout=-2)


def test_a_lock_is_freed_when_its_task_ends_or_fails(client):
    def fail(lock):
        lock.acquire()
        raise KeyError

    lock = treadle.Lock()
    assert client.submit(lock.acquire).result()
    with lock:
        pass
    assert isinstance(client.submit(fail, lock).exception(), KeyError)
    assert lock.acquire(timeout=30)
    lock.release()


def test_a_lock_is_freed_when_its_task_is_cancelled(client, gate, eventually):
    lock = treadle.Lock()
    future = client.submit(hold, lock, gate)
    eventually(gate.reached.exists)
    assert lock.locked()
    future.cancel()
    assert lock.acquire(timeout=30)
    lock.release()


def test_a_lock_is_freed_when_its_executor_dies(client):
    def crash(lock):
        lock.acquire()
        os.kill(os.getpid(), signal.SIGKILL)

    lock = treadle.Lock()
    assert isinstance(client.submit(crash, lock).exception(), treadle.TaskError)
    assert lock.acquire(timeout=30)
    lock.release()


def test_a_lock_is_freed_when_its_client_closes_or_dies(client, cluster, start_script):
    lock = treadle.Lock("shared", client)
    with treadle.Client(cluster, set_as_default=False):
        treadle.Lock("shared").acquire()
        assert lock.locked()
    with lock:
        pass

    holder = start_script("""
        import sys, treadle
        with treadle.Client(), treadle.Lock("shared"):
            print(flush=True)
            sys.stdin.read()
    """)
    holder.stdout.readline()
    assert lock.locked()
    holder.kill()
    assert lock.acquire(timeout=30)
    lock.release()


def test_a_lock_needs_a_client(run_script):
    output, _ = run_script("""
        import treadle
        try:
            treadle.Lock().acquire()
        except RuntimeError as error:
            print(error)
    """)
    assert "needs an open client" in output
