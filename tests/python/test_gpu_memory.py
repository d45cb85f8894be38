"""How CuPy arrays use the worker's pool.

The tests run on GPU 0 if there is one, and otherwise on stand-ins for the CUDA driver and for CuPy.
"""

import os
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle import _paths

MIB = 1 << 20


@pytest.fixture(scope="module")
def start_cluster(has_gpu, tmp_path_factory):
    stand_ins = _paths.prefix() / "tests/stand_ins"
    if not has_gpu and not (stand_ins / "libcuda.so.1").exists():
        pytest.skip("this build has no CUDA")

    def start(**settings):
        with pytest.MonkeyPatch.context() as patch:
            if not has_gpu:
                machine = tmp_path_factory.mktemp("gpu") / "machine"
                machine.write_text("gpu 1024 Stand-in\n")
                patch.setenv("STAND_IN_MACHINE", str(machine))
                patch.setenv("LD_LIBRARY_PATH", str(stand_ins))
                patch.setenv("PYTHONPATH", str(Path(__file__).parent / "stand_ins"))
                patch.setenv("TREADLE_TRANSPORT", "tcp")
            return treadle.LocalCluster(1, 0, memory_limit="64MiB", **settings)

    return start


@pytest.fixture(scope="module")
def client(start_cluster):
    with (
        start_cluster(host_limit="64MiB") as cluster,
        treadle.Client(cluster, device="cpu") as client,
    ):
        yield client


def full(size, value):
    """Returns a GPU array of bytes. CuPy is imported here because only the tasks may have it."""
    return import_module("cupy").full(size, value, "uint8")


def remember(key, value):
    treadle.executor_state("remembered", dict)[key] = value


def recall(key):
    return treadle.executor_state("remembered", dict).pop(key)


def ends(array):
    """Returns the first and the last element."""
    return int(array[0]), int(array[-1])


def test_a_result_is_read_where_it_was_made(client):
    def make():
        array = full(MIB, 3)
        return array, array.data.ptr

    array, address = client.options(outputs=2).submit(make)
    no_copies = client.options(copy_inputs=False)
    assert no_copies.submit(lambda x, address: x.data.ptr == address, array, address).result()
    assert client.submit(lambda x: type(x).__module__, array).result() == "cupy"
    assert type(array.result()) is np.ndarray and ends(array.result()) == (3, 3)


def test_a_result_that_is_still_referred_to_is_copied(client):
    def make():
        remember("result", array := full(MIB, 1))
        return array

    first = client.submit(make)
    assert client.submit(lambda _: recall("result").fill(2), first).result() is None
    assert ends(first.result()) == (1, 1)


def test_results_may_share_memory_with_each_other_and_with_inputs(client):
    def share(x):
        array = full(MIB, 5)
        array[:10] = 6
        return array, array, array[:20], array[5:], x, full(0, 0)

    futures = client.options(outputs=6).submit(share, client.submit(full, MIB, 9))
    *arrays, empty = client.gather(futures)
    assert [(len(array), *ends(array)) for array in arrays] == [
        (MIB, 6, 5),
        (MIB, 6, 5),
        (20, 6, 5),
        (MIB - 5, 6, 5),
        (MIB, 9, 9),
    ]
    assert empty.shape == (0,)


def test_arrays_in_a_container_stay_on_the_gpu_or_in_host_memory(client):
    def look(nest):
        kinds = [type(array).__module__ for array in nest["arrays"]]
        return kinds, [ends(array) for array in nest["arrays"]], nest["arrays"][2].data.ptr % 256

    for size in 3, MIB + 1:
        make = client.submit(lambda n: {"arrays": [full(n, 1), np.full(n, 2), full(n, 3)]}, size)
        expected = [(1, 1), (2, 2), (3, 3)]
        assert client.submit(look, make).result() == (["cupy", "numpy", "cupy"], expected, 0)
        assert [ends(array) for array in make.result()["arrays"]] == expected


def test_freed_memory_is_used_again(client):
    def churn(sizes):
        lasting = full(MIB, 7)
        for size in sizes:
            full(size, 0)
        return lasting

    for sizes in [8 * MIB] * 40, range(MIB, 24 * MIB, MIB), range(1, 200_000, 500):
        assert ends(client.submit(churn, sizes).result()) == (7, 7)


def test_what_a_task_keeps_stays_valid_and_counts_against_the_limit(client):
    kept_input = client.submit(full, 12 * MIB, 4)
    treadle.wait(client.submit(lambda x: remember("both", (x, full(12 * MIB, 5))), kept_input))
    del kept_input
    churn = [client.submit(full, 8 * MIB, i) for i in range(12)]
    assert client.gather(client.map(ends, churn)) == [(i, i) for i in range(12)]
    assert client.workers()[0].peak_bytes <= 52 * MIB  # the kept input is among the buffers

    assert client.submit(lambda: [*map(ends, recall("both"))]).result() == [(4, 4), (5, 5)]
    assert client.submit(lambda: ends(full(60 * MIB, 1))).result() == (1, 1)


def test_a_task_cannot_allocate_past_the_memory_limit(client):
    with pytest.raises(treadle.OutOfMemoryError, match="limit of 64 MiB"):
        client.submit(lambda: [full(24 * MIB, i) for i in range(3)]).result()

    def fall_back():
        try:
            return full(100 * MIB, 1)
        except MemoryError:
            return full(MIB, 2)

    assert ends(client.submit(fall_back).result()) == (2, 2)


def test_a_crash_frees_what_its_executor_kept(client):
    survivor = client.submit(full, MIB, 8)
    treadle.wait(client.submit(lambda x: remember("doomed", (x, full(40 * MIB, 0))), survivor))
    assert isinstance(client.submit(os.abort).exception(), treadle.TaskError)
    both = client.submit(lambda x: ends(full(60 * MIB, 1)) + ends(x), survivor)
    assert both.result() == (1, 1, 8, 8)


def bump(array):
    array += 1
    return ends(array)


@pytest.mark.parametrize("size", [3, MIB, 40 * MIB])  # the last does not fit in the pool twice
def test_inputs_are_writable_and_private(client, size):
    shared = client.submit(full, size, 1)
    assert client.gather(client.map(bump, [shared] * 3)) == [(2, 2)] * 3
    changed = client.submit(lambda x: x.fill(5) or x, shared)
    assert (ends(changed.result()), ends(shared.result())) == ((5, 5), (1, 1))


@pytest.mark.parametrize("sizes", [(20, 20, 20), (9, 1, 52), (30, 31, 1)])
def test_a_task_whose_inputs_fit_runs_even_if_their_copies_would_not(client, sizes):
    def add(x, y):
        x += int(y[0])
        return full(sizes[2] * MIB, int(x[0]))

    x, y = client.map(full, [size * MIB for size in sizes[:2]], [1, 2])
    assert [ends(each.result()) for each in (client.submit(add, x, y), x)] == [(3, 3), (1, 1)]


def test_a_crash_while_its_input_is_spilled_loses_nothing(client):
    large = client.submit(full, 40 * MIB, 1)
    crash = client.submit(lambda x: bump(x) and os.abort(), large)
    assert "SIGABRT" in str(crash.exception())
    assert client.submit(bump, large).result() == (2, 2)


def test_a_copy_that_nothing_can_make_room_for_says_what_to_do(start_cluster):
    cluster = start_cluster(host_limit=0, disk_limit=0, memory_timeout="100ms")
    with cluster, treadle.Client(cluster) as client:
        large = client.submit(full, 40 * MIB, 1)
        with pytest.raises(treadle.OutOfMemoryError, match="cannot spill; .* copy_inputs=False"):
            client.submit(ends, large).result()
        assert client.options(copy_inputs=False).submit(ends, large).result() == (1, 1)
