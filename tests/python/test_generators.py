"""client.stream(): generators that run in the cluster."""

import itertools
import os
import signal

import numpy as np
import pytest

import treadle


def test_each_item_is_a_future_of_the_value_as_it_was_yielded(client):
    def fill(count):
        array = np.empty(100_000)
        for number in range(count):
            array[:] = number
            yield array

    sums = [client.submit(np.sum, item) for item in client.stream(fill, count=20)]
    assert client.gather(sums) == [100_000 * number for number in range(20)]


def test_async_generators_and_plain_iterables_work_too(client):
    async def numbers():
        yield 1
        yield None

    assert client.gather(list(client.stream(numbers))) == [1, None]
    assert client.gather(list(client.stream(range, 3))) == [0, 1, 2]
    assert list(client.stream(list)) == []


def test_a_slow_reader_holds_the_generator_back(client, tmp_path, eventually):
    def count():
        for number in itertools.count():
            (tmp_path / str(number)).touch()
            yield number

    with client.stream(count, window=3) as stream:
        assert next(stream).result() == 0
        eventually((tmp_path / "3").exists)
        eventually(lambda: sum(worker.task_count for worker in client.workers()) == 0)
        assert not (tmp_path / "4").exists()


def test_a_generator_stops_when_its_reader_goes(client, tmp_path, eventually):
    def endless():
        try:
            yield from itertools.count()
        finally:
            (tmp_path / "closed").touch()

    for item in client.stream(endless):
        if item.result() == 5:
            break
    eventually((tmp_path / "closed").exists)


def test_an_exception_comes_after_the_earlier_items(client):
    def broken():
        yield 1
        raise KeyError("row 2")

    stream = client.stream(broken)
    assert next(stream).result() == 1
    with pytest.raises(KeyError, match="row 2"):
        next(stream)
    assert list(stream) == []


def test_generators_reuse_executors_and_leave_nothing_in_them(client):
    seen = []

    def remember():
        seen.append(1)
        yield os.getpid(), len(seen)

    on_w0 = client.options(workers="w0")
    results = [client.gather(list(on_w0.stream(remember)))[0] for _ in range(20)]
    assert {count for _, count in results} == {1}
    assert len({pid for pid, _ in results}) < 10


def test_a_generator_that_is_lost_raises_and_repeats_nothing():
    with (
        treadle.LocalCluster(workers=2, device="cpu", worker_grace="100ms") as cluster,
        treadle.Client(cluster, set_as_default=False) as client,
    ):
        stream = client.stream(lambda: ((os.getppid(), each) for each in itertools.count()))
        worker, first = next(stream).result()
        os.kill(worker, signal.SIGKILL)
        numbers = [first]
        with pytest.raises(treadle.DataLostError, match="generator's worker was lost"):
            numbers.extend(item.result()[1] for item in stream)
        assert numbers == list(range(len(numbers)))


def test_a_generator_cannot_be_given_retries(client):
    with pytest.raises(ValueError, match="never run again"):
        client.options(retries=1).stream(range, 3)
