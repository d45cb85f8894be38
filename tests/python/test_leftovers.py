"""Tests that the processes which a task starts end with it, and which of them are kept instead."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import resource_tracker
from pathlib import Path

import pytest

import treadle

SLEEP = ["sleep", "600"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start_child():
    return subprocess.Popen(SLEEP).pid


def start_daemon(prelude=""):
    """Starts an orphan that has a session of its own, and no variables."""
    script = f"{prelude} env -i setsid sh -c 'echo $$; exec sleep 600 >&-' &"
    return int(subprocess.check_output(script, shell=True))


def start_deaf_daemon():
    return start_daemon("trap '' TERM;")


def start_process(method):
    process = multiprocessing.get_context(method).Process(target=time.sleep, args=(600,))
    process.start()
    return process.pid


def abandon_busy_executor():
    pool = ProcessPoolExecutor(1)
    pid = pool.submit(os.getpid).result()
    pool.submit(time.sleep, 600)
    return pid


def abandon_busy_pool():
    pool = multiprocessing.Pool(1)
    pid = pool.apply(os.getpid)
    pool.apply_async(time.sleep, (600,))
    return pid


@pytest.fixture
def own_client():
    with treadle.LocalCluster(1, "cpu") as cluster, treadle.Client(cluster) as client:
        yield client


@pytest.fixture
def run(client):
    return lambda *call: client.submit(*call, workers="w0").result()


# ---- Ending ----


@pytest.mark.parametrize(
    "call",
    [
        (start_child,),
        (start_daemon,),
        (start_deaf_daemon,),
        (start_process, "fork"),
        (start_process, "spawn"),
        (start_process, "forkserver"),
        (abandon_busy_executor,),
        (abandon_busy_pool,),
    ],
    ids=lambda call: "-".join([call[0].__name__, *call[1:]]),
)
def test_a_process_has_ended_once_its_task_has(run, call):
    executor = run(os.getpid)
    for _ in range(2):
        assert not is_running(run(*call))
    assert run(lambda: (os.getpid(), multiprocessing.active_children())) == (executor, [])


def test_a_process_of_a_task_that_raises_ends(client):
    def fail():
        process = subprocess.Popen(SLEEP)
        raise ValueError(process.pid)

    assert not is_running(client.submit(fail).exception().args[0])


def test_a_process_may_clean_up_first(run, tmp_path):
    def start():
        script = f"trap 'touch {tmp_path}/cleaned; exit' TERM; echo; sleep 600 & wait"
        subprocess.Popen(script, shell=True, stdout=subprocess.PIPE).stdout.readline()

    run(start)
    assert (tmp_path / "cleaned").exists()


@pytest.mark.parametrize("ending", ["cancel", "time limit", "executor", "group", "worker"])
def test_processes_end_however_their_task_does(own_client, ending, tmp_path, eventually):
    def start_and_stay():
        pids = [os.getppid(), os.getpid(), start_child(), start_deaf_daemon()]
        (tmp_path / "partial").write_text(" ".join(map(str, pids)))
        (tmp_path / "partial").rename(tmp_path / "pids")
        time.sleep(600)

    own_client.submit(is_running, 1).result()  # the time limit is not spent on importing
    options = {"time_limit": 3} if ending == "time limit" else {}
    future = own_client.options(**options).submit(start_and_stay)
    eventually((tmp_path / "pids").exists)
    worker, *pids = map(int, (tmp_path / "pids").read_text().split())

    if ending == "cancel":
        future.cancel()
    elif ending != "time limit":
        os.kill({"executor": pids[0], "group": -pids[0], "worker": worker}[ending], signal.SIGKILL)
    if ending in ("cancel", "worker"):
        eventually(lambda: not any(map(is_running, pids)))
    else:
        assert isinstance(future.exception(), treadle.TaskError)
        assert not any(map(is_running, pids))


# ---- Keeping ----


def test_what_setup_starts_lasts_as_long_as_its_executor(cluster, eventually):
    def set_up():
        os.environ["DAEMON"] = str(start_daemon())

    with treadle.Client(cluster, setup=set_up, set_as_default=False) as client:
        daemon = int(client.submit(os.getenv, "DAEMON", workers="w0").result())
        assert not is_running(client.submit(start_daemon, workers="w0").result())
        assert is_running(daemon)
    eventually(lambda: not is_running(daemon))


def test_only_what_is_started_for_the_state_is_kept(run):
    before, kept, after = run(
        lambda: (start_daemon(), treadle.executor_state("daemon", start_daemon), start_daemon())
    )
    assert [is_running(pid) for pid in (before, kept, after)] == [False, True, False]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_in_the_state_keeps_the_workers_that_it_starts_later(run, method):
    def use_pool():
        context = multiprocessing.get_context(method)
        pool = treadle.executor_state(method, lambda: ProcessPoolExecutor(1, context))
        return pool.submit(os.getpid).result(), start_process(method)

    worker, other = run(use_pool)
    assert not is_running(other)
    assert run(use_pool)[0] == worker


def test_a_module_keeps_its_processes_and_their_exit_statuses(run):
    def start():
        sys.held = [subprocess.Popen(SLEEP), subprocess.Popen("exit 3", shell=True)]
        os.waitid(os.P_PID, sys.held[1].pid, os.WEXITED | os.WNOWAIT)
        start_child()

    run(start)
    assert run(lambda: [process.poll() for process in sys.held]) == [None, 3]


def test_the_resource_tracker_is_kept(run):
    def start():
        resource_tracker.ensure_running()
        return resource_tracker._resource_tracker._pid

    assert is_running(run(start))


def test_joblib_keeps_its_workers(run):
    joblib = pytest.importorskip("joblib")

    def use_joblib():
        joblib.Parallel(n_jobs=2)(joblib.delayed(abs)(i) for i in range(4))
        return {child.pid for child in multiprocessing.active_children()}

    before = run(lambda: {child.pid for child in multiprocessing.active_children()})
    workers = run(use_joblib) - before
    assert len(workers) == 2
    assert run(use_joblib) - before == workers
