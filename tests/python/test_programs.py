"""Whole programs: the clusters that they start, their signals and forks, and lost workers."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import treadle


def test_a_script_needs_no_main_guard_and_its_tasks_import_its_modules(run_script, tmp_path):
    script = """
        import dataclasses, os, treadle, helper
        os.chdir(os.path.dirname(__file__))

        @dataclasses.dataclass
        class Point:
            x: int

        scale = 2
        def place():
            return Point(scale * helper.number() + int(open("offset").read()))

        client = treadle.Client()
        for scale in 2, 3:
            point = client.submit(place).result()
            print(type(point) is Point, point.x)
        """
    (tmp_path / "offset").write_text("100")
    for number in 1, 10:  # the second run must not get the first run's module
        (tmp_path / "helper.py").write_text(f"def number(): return {number}")
        assert run_script(script) == (f"True {100 + 2 * number}\nTrue {100 + 3 * number}\n", "")


def test_a_local_cluster_shows_prints_and_leaves_nothing(run_script, tmp_path):
    (tmp_path / "temp").mkdir()
    output, errors = run_script(
        """
        import os, treadle
        client = treadle.Client(treadle.LocalCluster(device="cpu"))
        client.submit(print, "from a task").result()
        print(client.submit(os.getppid).result())
        """,
        TMPDIR=str(tmp_path / "temp"),
    )
    assert errors == "from a task\n"
    assert not Path(f"/proc/{int(output)}").exists()
    assert not os.listdir(tmp_path / "temp")


def test_a_local_cluster_ends_with_a_killed_program(start_script, eventually, tmp_path):
    process = start_script(
        """
        import os, treadle
        client = treadle.Client(treadle.LocalCluster(1, "cpu"))
        print(*client.submit(lambda: (os.getpid(), os.getppid())).result(), flush=True)
        input()
        """,
        TMPDIR=str(tmp_path),
    )
    executor, worker = process.stdout.readline().split()
    process.kill()
    eventually(lambda: not any(Path(f"/proc/{pid}/fd/0").exists() for pid in (executor, worker)))


def test_ctrl_c_interrupts_every_wait(start_script, eventually):
    process = start_script(
        """
        import os, signal, treadle
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
        cluster = treadle.LocalCluster(1, "cpu", heartbeat_timeout="1m")
        client = treadle.Client(cluster, transport="tcp")
        stuck, large = client.submit(abs, 1, workers="absent"), client.submit(bytes, 5000)
        worker = client.submit(os.getppid).result()
        treadle.wait(large)
        os.kill(worker, signal.SIGSTOP)
        for wait in [
            stuck.result,
            lambda: treadle.wait([stuck], return_when="FIRST_COMPLETED"),
            lambda: next(treadle.as_completed([stuck])),
            lambda: client.publish("name", stuck),
            lambda: client.wait_for_workers(2),
            lambda: client.scatter(bytes(5000)),
            large.result,
            lambda: treadle.Client("/absent/cluster.yaml", connect_timeout=600),
        ]:
            try:
                print("waiting", flush=True)
                wait()
            except KeyboardInterrupt:
                print("interrupted", flush=True)
        os.kill(worker, signal.SIGCONT)
        print(len(large.result()), client.submit(abs, -1).result())
        """
    )

    def is_asleep():
        return Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0] == "S"

    while (line := process.stdout.readline()) == "waiting\n":
        eventually(is_asleep)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
    assert line == "5000 1\n", process.stderr.read()


def test_a_forked_child_leaves_its_parent_alone(run_script):
    output, _ = run_script(
        """
        import os, sys, treadle
        client = treadle.Client(treadle.LocalCluster(1, "cpu"))
        future = client.submit(bytes, 5000)
        if os.fork() == 0:
            for use in future.result, lambda: client.submit(abs, 1):
                try:
                    use()
                except RuntimeError as error:
                    print(error)
            sys.exit()
        print(os.wait()[1], client.submit(len, future).result())
        """
    )
    assert output == "a forked process cannot use its parent's client or futures\n" * 2 + "0 5000\n"


def test_a_lost_result_is_computed_again_and_a_lost_put_is_not():
    with (
        treadle.LocalCluster(2, "cpu", worker_grace=0) as cluster,
        treadle.Client(cluster) as client,
    ):
        computed = client.submit(lambda: (os.getppid(), treadle.worker_name(), bytes(5000)))
        pid, name = client.submit(lambda found: found[:2], computed).result()
        put = client.scatter(bytes(5000), workers=name)
        os.kill(pid, signal.SIGKILL)
        assert computed.result()[1] == {"w0": "w1", "w1": "w0"}[name]
        with pytest.raises(treadle.DataLostError):
            put.result()


def test_a_drained_worker_hands_its_values_on():
    with treadle.LocalCluster(2, "cpu") as cluster, treadle.Client(cluster) as client:
        value = client.scatter(bytes(5000), workers="w0")
        client.drain("w0")
        assert [(worker.name, worker.is_gpu) for worker in client.workers()] == [("w1", False)]
        assert value.result() == bytes(5000)
        with pytest.raises(TimeoutError, match="1 of 2"):
            client.wait_for_workers(2, timeout=0)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"memory_limt": "1GB"}, "no setting 'memory_limt'"),
        ({"memory_limit": "lots"}, "lots"),
        ({"workers": 0}, "--workers needs a number"),
        ({"device": "GPU-absent"}, "GPU|CUDA"),
    ],
)
def test_a_cluster_that_cannot_start_says_why(arguments, message):
    with pytest.raises((TypeError, treadle.TreadleError), match=message):
        treadle.LocalCluster(**arguments)


def test_a_client_that_cannot_connect_says_why(cluster, tmp_path):
    with pytest.raises(ConnectionError, match="no cluster file at .*absent"):
        treadle.Client(tmp_path / "absent", connect_timeout=0)
    for arguments in {"device": "gpu"}, {"allocators": ["jax"]}, {"transport": "pigeon"}:
        with pytest.raises(ValueError, match="gpu|jax|pigeon"):
            treadle.Client(cluster, **arguments)


def test_a_worker_that_dies_fails_no_call_whose_arguments_were_arrays(gate):
    with (
        treadle.LocalCluster(2, "cpu", worker_grace=0) as cluster,
        treadle.Client(cluster) as client,
    ):
        weights = np.arange(100_000)
        opened = client.submit(gate, workers="w1")
        futures = [
            client.submit(lambda x, _: x.sum() + weights[1], np.full(100_000, i), opened)
            for i in range(8)
        ]
        victim = client.submit(os.getppid, workers="w0").result()
        assert {worker.name: worker.buffer_bytes for worker in client.workers()}["w0"] > 0
        os.kill(victim, signal.SIGKILL)
        gate.open()
        assert client.gather(futures) == [100_000 * i + 1 for i in range(8)]


def test_a_task_that_no_worker_can_run_causes_a_warning(start_script):
    process = start_script(
        """
        import treadle
        future = treadle.Client().submit(abs, -1, resources={"GPU": 1})
        input()
        """
    )
    assert "'GPU', which no worker offers" in process.stderr.readline()
