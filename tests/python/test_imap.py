"""Client.imap(): laziness, order, the window, errors, chains and closing."""

import gc
import itertools
import operator
import os
import queue
import random
import signal
import threading
import time

import numpy as np
import pytest

import treadle
from treadle._future import Future


class Source:
    """Counts from 0 for ever, and says how many numbers have been read."""

    def __init__(self):
        self.count = 0

    def __iter__(self):
        return self

    def __next__(self):
        self.count += 1
        return self.count - 1


def values(stream, count=None):
    return [future.result() for future in itertools.islice(stream, count)]


def feeders():
    return [thread for thread in threading.enumerate() if thread.name == "treadle-imap"]


def total(client, field):
    return sum(getattr(worker, field) for worker in client.workers())


@pytest.fixture(autouse=True)
def nothing_is_left(client, eventually):
    yield
    gc.collect()
    eventually(lambda: not feeders() and total(client, "task_count") == 0)


def test_it_yields_ended_futures_in_order(client):
    futures = list(client.imap(pow, range(100), itertools.repeat(2)))
    assert all(future.done() for future in futures)
    assert client.gather(futures) == [n * n for n in range(100)]
    assert list(client.imap(abs, [])) == []


def test_nothing_is_read_before_the_first_next(client):
    source = Source()
    stream = client.imap(abs, source)
    assert not feeders() and source.count == 0
    assert values(stream, 3) == [0, 1, 2]


def test_a_window_is_filled_and_never_exceeded(client, eventually):
    source = Source()
    stream = client.imap(abs, source, window=5)
    for taken in range(1, 20):
        next(stream)
        eventually(lambda taken=taken: source.count >= taken + 5)
        assert source.count == taken + 5


def test_the_default_window_uses_every_worker(client, tmp_path):
    def meet(_):
        (tmp_path / treadle.worker_name()).touch()
        while len(os.listdir(tmp_path)) < 2:
            time.sleep(0.002)

    assert values(client.imap(meet, itertools.count()), 2) == [None, None]


def test_work_goes_on_behind_a_straggler(client, gate, eventually):
    source = Source()
    stream = client.options(share=0.25).imap(lambda n: n or gate(n), source)
    reader = threading.Thread(target=next, args=(stream,))
    reader.start()
    eventually(lambda: source.count > 100)
    gate.open()
    reader.join()
    assert values(stream, 200) == list(range(1, 201))


def test_unordered_futures_come_as_they_end(client, gate):
    stream = client.imap(abs, [client.submit(gate, 0), 1, 2], ordered=False)
    assert sorted(values(stream, 2)) == [1, 2]
    gate.open()
    assert values(stream) == [0]


def test_a_source_that_blocks_holds_back_no_result(client):
    questions = queue.SimpleQueue()
    answers = client.imap(operator.neg, iter(questions.get, None))
    for n in range(5):
        questions.put(n)
        assert next(answers).result() == -n
    questions.put(None)
    assert list(answers) == []


def test_a_failure_comes_at_its_item_through_a_chain(client):
    stream = client.imap(str, client.imap(lambda n: 6 // n, [1, 0, 2]))
    assert next(stream).result() == "6"
    with pytest.raises(ZeroDivisionError):
        next(stream).result()
    assert values(stream) == ["3"]


@pytest.mark.parametrize("ordered", [True, False])
def test_an_error_of_the_source_comes_after_the_earlier_items(client, ordered):
    def source():
        yield from range(5)
        raise OSError("unreadable")

    stream = client.imap(abs, client.imap(abs, source()), ordered=ordered)
    assert sorted(values(stream, 5)) == list(range(5))
    with pytest.raises(OSError, match="unreadable"):
        next(stream)
    assert list(stream) == []


def test_an_item_that_cannot_be_pickled_raises_in_its_place(client):
    stream = client.imap(str, [1, threading.Lock(), 3])
    assert next(stream).result() == "1"
    with pytest.raises(TypeError, match="arguments"):
        next(stream)


def test_a_chain_fetches_nothing_and_frees_as_it_goes(monkeypatch):
    size = 1 << 20
    monkeypatch.setattr(Future, "_fetch", lambda *_: pytest.fail("an array came to the client"))
    with (
        treadle.LocalCluster(workers=1, device="cpu", memory_limit="64MiB") as cluster,
        treadle.Client(cluster, set_as_default=False) as client,
    ):
        arrays = client.imap(lambda n: np.full(size // 8, n), itertools.count())
        assert values(client.imap(lambda array: int(array[-1]), arrays), 300) == list(range(300))
        # Each of the two streams may hold a quarter of the memory, besides what is being made.
        assert total(client, "peak_bytes") <= 36 * size


@pytest.mark.parametrize("how", ["close", "drop"])
@pytest.mark.parametrize("length", [1, 3])
def test_ending_a_chain_cancels_its_tasks(client, gate, eventually, how, length):
    small = client.options(share=0.25)  # so that the tasks at the gate leave room for the others
    stream = small.imap(lambda n: n and gate(n), itertools.count(), window=2)
    for _ in range(length - 1):
        stream = small.imap(abs, (future for future in stream))
    yielded = next(stream)
    eventually(gate.reached.exists)
    if how == "close":
        stream.close()
        assert list(stream) == []
    else:
        del stream
    eventually(lambda: not feeders() and total(client, "task_count") == 0)
    assert yielded.result() == 0


def test_a_stream_that_the_program_holds_outlives_its_reader(client):
    numbers = client.imap(abs, itertools.count())
    with client.imap(str, itertools.islice(numbers, 3)) as texts:
        assert values(texts) == ["0", "1", "2"]
    assert values(numbers, 2) == [3, 4]


def test_closing_leaves_the_futures_among_the_items_alone(client, gate):
    pending = client.submit(gate, -7)
    with client.imap(abs, [1, pending]) as stream:
        next(stream)
    gate.open()
    assert pending.result() == -7


def test_the_function_and_keywords_are_copied_at_the_call(client):
    table, extra = [1], np.ones(100_000)
    stream = client.imap(
        lambda n, extra, more: n + table[0] + extra[0] + more,
        range(3),
        extra=extra,
        more=client.submit(abs, 10),
    )
    table[0] = extra[0] = 100
    assert values(stream) == [12, 13, 14]


@pytest.mark.parametrize("length", [10, 100_000])
def test_a_source_may_refill_one_buffer(client, length):
    def refill():
        buffer = np.empty(length)
        for n in range(10):
            buffer[:] = n
            yield buffer

    assert values(client.imap(np.mean, refill())) == list(range(10))


def test_options_and_reserved_keywords_apply(client):
    pairs = client.options(outputs=2).imap(divmod, [7, 9], [2, 4])
    assert client.gather(list(pairs)) == [[3, 1], [2, 1]]
    futures = list(client.imap(lambda _: treadle.worker_name(), range(2), workers="w1", key="k"))
    assert [(f.key, f.result()) for f in futures] == [("k-0", "w1"), ("k-1", "w1")]


def test_bad_calls_are_refused_at_once(client):
    for window in (0, -1, 1.5, "2"):
        with pytest.raises(ValueError, match="window"):
            client.imap(abs, [1], window=window)
    with pytest.raises(TypeError, match="at least one iterable"):
        client.imap(abs)
    with pytest.raises(TypeError, match="not iterable"):
        client.imap(abs, 3)
    with pytest.raises(TypeError, match="a stream cannot be sent"):
        client.submit(list, client.imap(abs, [1]))


def test_closing_the_client_ends_a_stream_with_an_error(cluster):
    with treadle.Client(cluster, set_as_default=False) as client:
        stream = client.imap(abs, itertools.count())
        next(stream)
    with pytest.raises(RuntimeError, match="closed"):
        list(stream)


def test_a_program_may_exit_in_the_middle_of_a_stream(run_script):
    output, errors = run_script("""
        import itertools, treadle
        client = treadle.Client()
        stream = client.imap(abs, client.imap(abs, itertools.count(5)))
        print(next(stream).result())
    """)
    assert (output, errors) == ("5\n", "")


def test_ctrl_c_closes_a_stream(start_script, client, eventually):
    process = start_script("""
        import itertools, time, treadle
        stream = treadle.Client().imap(time.sleep, itertools.repeat(1000))
        try:
            next(stream)
        except KeyboardInterrupt:
            print(list(stream), flush=True)
            input()
    """)
    eventually(lambda: total(client, "task_count") >= 2)
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "[]\n"
    eventually(lambda: total(client, "task_count") == 0)


def outcome(future):
    error = future.exception()
    return str(error) if error else future.result()


@pytest.mark.parametrize("seed", range(30))
def test_random_chains_agree_with_a_plain_loop(client, seed):
    draw = random.Random(seed)

    def step(n, factor, divisor):
        time.sleep(0.003 * (n % 7 == 0))
        if n % divisor == 1:
            raise ValueError(f"bad {n}")
        return n * factor + 1

    def plain(n, **keywords):
        try:
            return n if isinstance(n, str) else step(n, **keywords)
        except ValueError as error:
            return str(error)

    expected = [draw.randrange(1000) for _ in range(draw.choice([0, 1, 5, 60]))]
    stream = [client.submit(abs, n) if draw.random() < 0.3 else n for n in expected]
    is_ordered = True
    for _ in range(draw.randint(1, 4)):
        keywords = {"factor": draw.randint(2, 9), "divisor": draw.choice([11, 97])}
        ordered, window = draw.random() < 0.7, draw.choice([None, None, 1, 2, 9])
        stream = client.imap(step, stream, ordered=ordered, window=window, **keywords)
        expected = [plain(n, **keywords) for n in expected]
        is_ordered &= ordered

    if is_ordered:
        count = draw.choice([None, draw.randint(0, len(expected))])
        assert list(map(outcome, itertools.islice(stream, count))) == expected[:count]
    else:
        assert sorted(map(outcome, stream), key=str) == sorted(expected, key=str)
