"""How tasks use a GPU worker's memory: its pool, its host memory, and the rest of the GPU.

The tests run on GPU 0 if there is one, and otherwise on stand-ins for the CUDA driver and for CuPy.
"""

import os
import queue
import re
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle import _paths

MIB = 1 << 20


@pytest.fixture(scope="module")
def start_cluster(stand_in_gpus):
    def start(**settings):
        with stand_in_gpus("gpu 1024 Stand-in\n"):
            return treadle.LocalCluster(1, 0, **{"memory_limit": "64MiB", **settings})

    return start


@pytest.fixture(scope="module")
def client(start_cluster):
    with (
        start_cluster(host_limit="64MiB") as cluster,
        treadle.Client(cluster, device="cpu") as client,
    ):
        yield client


@pytest.fixture(scope="module")
def stand_ins_only(has_gpu):
    if has_gpu:
        pytest.skip("this test needs the stand-ins, or a worker of its own, which is slow on a GPU")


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


def test_a_result_that_does_not_fit_beside_its_original_is_published(client):
    nested = client.submit(lambda: {"small": np.arange(3), "large": full(40 * MIB, 3)})
    assert client.submit(lambda x: ends(x["large"]) + ends(x["small"]), nested).result() == (
        3,
        3,
        0,
        2,
    )
    halves = client.options(outputs=2).submit(lambda: [full(25 * MIB, i)[1:] for i in (1, 2)])
    assert [ends(half.result()) for half in halves] == [(1, 1), (2, 2)]


def test_garbage_is_collected_before_an_allocation_is_refused(client):
    def replace_cycle():
        import_module("gc").collect()  # so that none is due
        cycle = [full(40 * MIB, 1)]
        cycle.append(cycle)
        del cycle
        return ends(full(40 * MIB, 2))

    assert client.submit(replace_cycle).result() == (2, 2)


# ---- Host data ----


def is_mapped(address):
    """Whether the address is in a mapping of the worker's host memory, and so not in a copy."""
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "treadle-slab" in line]
    return any(int(start, 16) <= address < int(end, 16) for start, end in spans)


@pytest.fixture
def new_client(stand_ins_only, start_cluster):
    """A client of a worker that holds nothing yet."""
    with start_cluster(host_limit="64MiB") as cluster, treadle.Client(cluster, device="cpu") as new:
        yield new


def test_host_values_never_take_gpu_memory(new_client, plugin):
    size = MIB + 3
    array = new_client.submit(np.full, size, 1, "uint8")
    nested = new_client.submit(lambda x: {"x": x, "bytes": bytes(5000), "text": "a" * 5000}, array)
    others = new_client.map(lambda kind: kind(range(256)) * 50, [bytes, list])
    scattered = new_client.scatter(np.ones((600, 700), "uint8"))
    transposed = new_client.submit(new_client.load(plugin, "transpose"), scattered)

    look = new_client.submit(
        lambda a, b, c: [is_mapped(each.ctypes.data) for each in (a, b["x"], c)],
        array,
        nested,
        scattered,
    )
    assert look.result() == [True] * 3
    assert new_client.gather(new_client.map(len, others)) == [12800] * 2
    assert new_client.gather(new_client.map(bump, [array] * 3)) == [(2, 2)] * 3
    assert ends(array.result()) == ends(nested.result()["x"]) == (1, 1)
    assert transposed.result().shape == (700, 600) and transposed.result().all()
    assert new_client.workers()[0].peak_bytes == 0


def test_a_host_input_that_a_task_keeps_stays_valid(client):
    kept = client.submit(np.full, 12 * MIB, 4, "uint8")
    treadle.wait(client.submit(remember, "host", kept))
    del kept
    churn = [client.submit(np.full, 12 * MIB, i, "uint8") for i in range(10, 20)]
    assert client.gather(client.map(ends, churn)) == [(i, i) for i in range(10, 20)]
    assert client.submit(lambda: ends(recall("host"))).result() == (4, 4)


def test_a_host_input_survives_when_the_gpu_inputs_are_moved(client):
    on_gpu, on_host = client.submit(full, 40 * MIB, 1), client.submit(np.full, 30 * MIB, 5, "uint8")
    assert client.submit(lambda x, y: bump(x) + bump(y), on_gpu, on_host).result() == (2, 2, 6, 6)


@pytest.mark.parametrize("host_limit", [0, "4MiB"])
def test_host_values_use_the_pool_if_host_memory_cannot_hold_them(
    stand_ins_only, start_cluster, plugin, host_limit
):
    with start_cluster(host_limit=host_limit) as cluster, treadle.Client(cluster) as client:
        array = client.submit(np.full, (3000, 3000), 3, "uint8")
        transposed = client.submit(client.load(plugin, "transpose"), array)
        look = client.submit(lambda x, y: (type(x).__module__, int(y[-1, -1])), array, transposed)
        assert look.result() == ("numpy", 3)


# ---- Background threads ----


class Helper(threading.Thread):
    """A thread that outlives the task that starts it, and makes calls for later tasks."""

    def __init__(self):
        super().__init__(daemon=True)
        self.calls, self.results = queue.Queue(), queue.Queue()
        self.start()

    def run(self):
        while True:
            try:
                self.results.put(self.calls.get()())
            except MemoryError as error:
                self.results.put(error)

    def call(self, function):
        self.calls.put(function)
        return self.results.get()


def test_a_thread_may_allocate_between_tasks(new_client, gate, eventually, tmp_path):
    def prefetch():
        gate()
        remember("prefetched", full(MIB, 6))
        (tmp_path / "done").touch()

    new_client.submit(lambda: full(1, 0) is threading.Thread(target=prefetch).start()).result()
    gate.open()
    eventually((tmp_path / "done").exists)
    assert ends(new_client.submit(recall, "prefetched").result()) == (6, 6)


def test_a_background_thread_takes_nothing_from_a_task(new_client, tmp_path):
    def beside_helper(size):
        helper = treadle.executor_state("helper", Helper)
        held = helper.call(lambda: full(size, 1))
        with open(tmp_path / "runs", "a") as runs:
            runs.write("x")
        if isinstance(held, MemoryError):
            raise ValueError("unrelated")
        return ends(held) + ends(full(60 * MIB, 2))

    treadle.wait(new_client.submit(lambda: bool(treadle.executor_state("helper", Helper))))
    assert new_client.submit(beside_helper, 30 * MIB).result() == (1, 1, 2, 2)
    assert isinstance(new_client.submit(beside_helper, 1 << 40).exception(), ValueError)
    assert (tmp_path / "runs").read_text() == "xx"


def test_a_thread_that_a_task_starts_allocates_from_the_pool(client):
    refusal = client.submit(lambda: str(Helper().call(lambda: full(100 * MIB, 1))))
    assert "the worker's pool has no" in refusal.result()


# ---- JAX's settings ----

PREALLOCATE, FRACTION = "XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_MEM_FRACTION"
ALLOCATOR = "XLA_PYTHON_CLIENT_ALLOCATOR"


@pytest.mark.parametrize(
    ("of_worker", "of_task", "expected"),
    [
        ({}, {}, ["false", "cuda_async"]),
        ({PREALLOCATE: "true"}, {}, ["true", None]),
        ({FRACTION: ".5"}, {}, [None, None]),
        ({ALLOCATOR: "platform"}, {}, ["false", "platform"]),
        ({}, {PREALLOCATE: "true"}, ["true", None]),
        ({}, {FRACTION: ".5"}, ["false", None]),
    ],
)
def test_jax_shares_the_gpu_unless_the_user_has_chosen(
    start_cluster, stand_ins_only, monkeypatch, tmp_path, of_worker, of_task, expected
):
    def import_jax():
        os.environ.update(of_task)
        sys.path.insert(0, str(tmp_path))
        import_module("jax")
        return [os.getenv(PREALLOCATE), os.getenv(ALLOCATOR)]

    (tmp_path / "jax.py").touch()
    for name, value in of_worker.items():
        monkeypatch.setenv(name, value)
    with start_cluster() as cluster, treadle.Client(cluster) as client:
        assert client.submit(import_jax).result() == expected


# ---- Memory outside the pool, on the stand-in's GPU of 1 GiB ----


@pytest.fixture
def whole_gpu_client(stand_ins_only, start_cluster):
    with (
        start_cluster(memory_limit="900MiB") as cluster,
        treadle.Client(cluster, device="cpu") as new,
    ):
        yield new


def outside_pool(size):
    """Returns an array of CuPy's own pool, which caches what has been freed."""
    cupy = import_module("cupy")
    return cupy.ndarray(size, "uint8", cupy.get_default_memory_pool().malloc(size))


def in_pool(size):
    cupy = import_module("cupy")
    return cupy.ndarray(size, "uint8", cupy.cuda.alloc(size))


@pytest.mark.parametrize("allocate", [in_pool, outside_pool])
def test_a_cache_is_emptied_for_another_client_and_its_executor_lives_on(
    stand_ins_only, start_cluster, allocate
):
    with (
        start_cluster(memory_limit="900MiB") as cluster,
        treadle.Client(cluster) as one,
        treadle.Client(cluster) as other,
    ):
        executor = one.submit(lambda: outside_pool(600 * MIB).size and os.getpid()).result()
        assert other.submit(lambda: allocate(600 * MIB).size).result() == 600 * MIB
        assert one.submit(os.getpid).result() == executor


def test_a_task_empties_its_own_cache_when_the_pool_refuses_it(whole_gpu_client, tmp_path):
    def both():
        (tmp_path / "ran").touch(exist_ok=False)
        return outside_pool(600 * MIB).size + in_pool(600 * MIB).size

    assert whole_gpu_client.submit(both).result() == 1200 * MIB


def test_a_result_from_outside_the_pool_may_take_most_of_the_gpu(whole_gpu_client):
    def make(value):
        array = outside_pool(550 * MIB)
        array[0] = array[-1] = value
        return array

    for value in 1, 2:
        result = whole_gpu_client.submit(make, value)
        assert whole_gpu_client.options(copy_inputs=False).submit(ends, result).result() == (
            value,
            value,
        )
        del result


def test_a_task_that_cannot_fit_raises_its_own_exception_with_the_sizes(whole_gpu_client):
    def wrapped():
        try:
            outside_pool(2048 * MIB)
        except MemoryError as error:
            raise KeyError("no batch fits") from error

    error = whole_gpu_client.submit(wrapped).exception()
    assert type(error) is KeyError and error.args == ("no batch fits",)
    assert "2 GiB" in error.__notes__[0] and "1 GiB" in error.__notes__[0]


def test_a_host_memory_error_is_not_taken_for_a_full_gpu(client, tmp_path):
    def exhaust_host():
        (tmp_path / "ran").touch(exist_ok=False)
        np.empty(1 << 60, "uint8")

    error = client.submit(exhaust_host).exception()
    assert isinstance(error, MemoryError) and not hasattr(error, "__notes__")


# ---- C functions ----

# The stand-in's GPU memory is host memory, so a CUDA version can use it directly. The plugin has a
# CUDA runtime of its own, which remembers its last error as the real one does.
PLUGIN = """
#include <string.h>
#include <treadle/task.h>
int cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);
static int last_error;
int cudaGetLastError(void) { int error = last_error; last_error = 0; return error; }

static int has_room(treadle_call *call) {
    void *memory;
    return cuMemAlloc_v2(&memory, treadle_arg_int(call, "size", 0)) == 0 && !cuMemFree_v2(memory);
}
static void *create(treadle_call *call) { return has_room(call) ? &last_error : NULL; }

TREADLE_CUDA(runtime, call) {
    last_error = has_room(call) ? 0 : 2;
    return last_error ? treadle_fail(call, "no luck") : TREADLE_OK;
}
TREADLE_CUDA(message, call) {
    return has_room(call) ? TREADLE_OK : treadle_fail(call, "CUBLAS_STATUS_ALLOC_FAILED");
}
TREADLE_CUDA(status, call) { return has_room(call) ? TREADLE_OK : TREADLE_NO_MEMORY; }
TREADLE_CUDA(state, call) {
    return treadle_state(call, TREADLE_PER_STREAM, create, NULL) ? TREADLE_OK : TREADLE_FAILED;
}
TREADLE_CPU(zeros, call) {
    char *data = treadle_output(call, 0, 1 << 20);
    memset(data, 0, 1 << 20);
    return treadle_shrink(call, 0, treadle_arg_int(call, "size", 0));
}
/* The second output says whether the input has been overwritten. */
static treadle_status increment(treadle_call *call) {
    size_t size;
    const char *input = treadle_input(call, 0, NULL);
    char *data = treadle_take_input(call, 0, 0, &size), in_place = data == input;
    for (size_t i = 0; i < size; i++)
        data[i]++;
    return treadle_output_value(call, 1, &in_place, 1);
}
TREADLE_CPU(on_host, call) { return increment(call); }
TREADLE_CUDA(on_gpu, call) { return increment(call); }

TREADLE_CUDA(recovers, call) { last_error = 2; return TREADLE_OK; }
TREADLE_CUDA(ordinary, call) {
    static int runs;
    return treadle_fail(call, "run %d", ++runs);
}
"""


@pytest.fixture(scope="module")
def c_plugin(stand_ins_only, tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "plugin.so"
    headers = Path(__file__).parents[2] / "include"
    driver = _paths.prefix() / "tests/stand_ins/libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-o", path, "-xc", "-", "-xnone", driver]
    subprocess.run(command, input=PLUGIN, text=True, check=True)
    return path


@pytest.mark.parametrize("name", ["runtime", "message", "status", "state"])
def test_a_c_function_is_given_the_room_that_it_lacked(whole_gpu_client, c_plugin, name):
    client = whole_gpu_client
    treadle.wait(client.submit(lambda: remember("ballast", outside_pool(600 * MIB))))
    assert client.submit(client.load(c_plugin, name), size=600 * MIB).exception() is None


def test_a_task_that_runs_again_is_logged(whole_gpu_client, c_plugin, capsys, eventually):
    client, log = whole_gpu_client, []

    def is_logged():
        log.append(capsys.readouterr().err)
        return re.search(r"status #\d+ ran out of GPU memory, and runs again", "".join(log))

    treadle.wait(client.submit(lambda: remember("ballast", outside_pool(600 * MIB))))
    treadle.wait(client.submit(client.load(c_plugin, "status"), size=600 * MIB))
    eventually(is_logged)


def test_a_c_function_is_not_blamed_for_an_earlier_one(whole_gpu_client, c_plugin, plugin):
    client = whole_gpu_client
    assert client.submit(client.load(c_plugin, "recovers")).exception() is None
    executor = client.submit(client.load(plugin, "whereabouts"))
    treadle.wait(executor)
    with pytest.raises(treadle.TaskError, match="run 1$"):
        client.submit(client.load(c_plugin, "ordinary")).result()
    same = client.submit(client.load(plugin, "whereabouts"))
    assert same.result()[:8].tobytes() == executor.result()[:8].tobytes()


@pytest.mark.parametrize("copy_inputs", [True, False])
def test_the_output_of_a_cpu_function_is_a_gpu_array_in_a_task(client, c_plugin, copy_inputs):
    zeros = client.submit(client.load(c_plugin, "zeros"), size=MIB - 3)
    look = client.options(copy_inputs=copy_inputs).submit(
        lambda x: (type(x).__module__, is_mapped(x.data.ptr), len(x), int(x[-1])), zeros
    )
    assert look.result() == ("cupy", False, MIB - 3, 0)


@pytest.mark.parametrize("size", [1, 1025, MIB - 3])
def test_a_chain_may_cross_between_the_host_and_the_gpu(client, c_plugin, size):
    functions = {"h": client.load(c_plugin, "on_host"), "g": client.load(c_plugin, "on_gpu")}
    first = last = client.submit(client.load(c_plugin, "zeros"), size=size)
    steps = "hhgghghhhggh" * 4
    for step in steps:
        last, _ = client.options(outputs=2).submit(functions[step], last)
    assert last.result().tolist() == [len(steps)] * size and not first.result().any()


def test_a_cpu_function_overwrites_its_input_in_host_memory(new_client, c_plugin, gate):
    zeros = new_client.submit(new_client.load(c_plugin, "zeros"), size=MIB)
    on_host = new_client.load(c_plugin, "on_host")
    ones, in_place = new_client.options(outputs=2).submit(on_host, zeros, new_client.submit(gate))
    del zeros
    new_client.workers()  # by its reply, the scheduler knows of the release
    gate.open()
    assert in_place.result()[0] == 1 and ends(ones.result()) == (1, 1)
    assert new_client.workers()[0].peak_bytes == 0
