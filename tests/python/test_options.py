"""Each option of a task, and the errors for wrong ones."""

import os
import time

import pytest

import treadle


def test_workers_are_chosen_by_name(client):
    for name in "w0", "w1":
        futures = client.options(workers=iter([name])).map(lambda _: treadle.worker_name(), "abcd")
        assert client.gather(futures) == [name] * 4


@pytest.mark.parametrize(
    "options, missing", [({"device": "gpu"}, "GPU"), ({"resources": {"licence": 2}}, "licence")]
)
def test_a_task_waits_for_what_it_needs(client, options, missing):
    future = client.options(**options).submit(abs, 1)
    assert missing in future.explain()
    assert future.cancel()
    assert client.options(device="cpu", resources={"licence": 1.0}).submit(abs, -1).result() == 1


def test_retries_are_counted(client, tmp_path):
    def flaky(log):
        with log.open("a") as file:
            file.write("x")
        if len(log.read_text()) < 3:
            raise OSError(log.read_text())
        return "done"

    assert client.submit(flaky, tmp_path / "a", retries=2).result() == "done"
    assert str(client.submit(flaky, tmp_path / "b", retries=1).exception()) == "xx"


def test_the_highest_priority_goes_first(client, gate):
    start = client.submit(gate, workers="w1")
    futures = [
        client.submit(lambda _: time.monotonic(), start, workers="w0", priority=priority)
        for priority in (-5, 7)
    ]
    gate.open()
    low, high = client.gather(futures)
    assert high < low


def test_a_time_limit_stops_a_task(client, gate):
    with pytest.raises(treadle.TaskError, match='"patient".*time limit of 50 ?ms'):
        client.options(time_limit=0.05, name="patient").submit(gate).result()


def test_memory_that_no_worker_has_is_refused(client):
    with pytest.raises(treadle.OutOfMemoryError):
        client.options(memory=1 << 45).submit(abs, 1).result()


def test_tasks_that_share_a_worker_run_at_once(client, tmp_path):
    def wait_for_other_task(name):
        (tmp_path / name).touch()
        while len(os.listdir(tmp_path)) < 2:
            time.sleep(0.002)
        return os.getpid()

    futures = client.options(share=0.5, workers="w0").map(wait_for_other_task, "ab")
    assert len(set(client.gather(futures))) == 2


def test_each_output_has_a_future(client):
    assert client.gather(client.options(outputs=2).submit(divmod, 7, 2)) == [3, 1]
    assert client.gather(client.options(outputs=1).map(list, "ab")) == [["a"], ["b"]]
    for future in client.options(outputs=3).submit(divmod, 7, 2):
        with pytest.raises(ValueError, match="returned 2 values for 3 outputs"):
            future.result()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"retry": 1}, "no option 'retry'; it has .*retries"),
        ({"retries": -1}, "retries must be a whole number from 0 to 1000"),
        ({"priority": 2**31}, "priority must be"),
        ({"priority": 0.5}, "priority must be"),
        ({"memory": "lots"}, "memory: 'lots' is not a size"),
        ({"outputs": 0}, "outputs must be"),
        ({"device": 0}, "'gpu' or 'cpu'"),
        ({"share": 2}, "not from 0 to 1"),
        ({"time_limit": 0}, "positive number of seconds"),
        ({"workers": [0]}, "expected a str"),
        ({"workers": "w0\0"}, "NUL"),
        ({"resources": {"licence": float("nan")}}, "the amount of licence"),
    ],
)
def test_the_error_for_a_wrong_option_names_it(client, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        client.options(**options).submit(abs, 1)
