"""The real libraries take turns at a GPU.

This process holds all of the GPU but ROOM, so that filling the rest is quick. A worker would pause
beside such a process, but for its `foreign-limit`. Its other settings are the defaults.
"""

import queue
import threading
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

import pytest

import treadle
from treadle import _full_gpu

cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")

MIB, GIB = 1 << 20, 1 << 30
ROOM = 8 * GIB
MOST = 4 * GIB  # this fits in ROOM beside a few contexts, but not twice


@pytest.fixture(scope="module")
def cluster(has_gpu):
    if not has_gpu:
        pytest.skip("there is no GPU")
    ballast = cupy.cuda.runtime.malloc(free_bytes() - ROOM)
    with treadle.LocalCluster(workers=1, device="0", foreign_limit="100%") as cluster:
        yield cluster
    cupy.cuda.runtime.free(ballast)


@pytest.fixture(scope="module")
def client(cluster):
    with treadle.Client(cluster, device="cpu") as client:
        yield client


def free_bytes():
    return cupy.cuda.runtime.memGetInfo()[0]


def with_cupy(size):
    return cupy.ones(size, "uint8")


def with_cupy_pool(size):
    return cupy.get_default_memory_pool().malloc(size)


def with_torch(size):
    return torch.ones(size, dtype=torch.uint8, device="cuda")


def with_jax(size):
    return import_module("jax.numpy").ones((size // MIB, MIB), "uint8").block_until_ready()


def with_numba(size):
    return import_module("numba.cuda").device_array(size, "uint8")


def with_rmm(size):
    return import_module("rmm").DeviceBuffer(size=size)


OPTIONAL = {with_jax: "jax", with_numba: "numba_cuda", with_rmm: "rmm"}
ALLOCATORS = [with_cupy_pool, with_torch]
ALLOCATORS += [allocate for allocate, package in OPTIONAL.items() if find_spec(package)]


@pytest.mark.parametrize("allocate", ALLOCATORS)
def test_each_library_gives_its_memory_back(client, allocate):
    def bytes_kept():
        before = free_bytes()
        allocate(MOST)
        with suppress(MemoryError):
            with_cupy(2 * ROOM)  # the pool refuses this, so the executor trims
        return before - free_bytes()

    assert client.submit(bytes_kept).result() < GIB


@pytest.mark.parametrize("allocate", ALLOCATORS)
def test_each_librarys_error_is_recognised(client, allocate):
    def wanted_bytes():
        try:
            allocate(2 * ROOM)
        except Exception as error:
            return _full_gpu.wanted_bytes(error, is_gpu_nearly_full=lambda: False)

    wanted = client.submit(wanted_bytes).result()
    assert wanted == 0 if allocate is with_numba else 2 * ROOM <= wanted < 2 * ROOM + GIB


def test_a_cache_does_not_stand_in_the_way_of_the_same_task(client, tmp_path):
    def both():
        with_torch(MOST)
        (tmp_path / "ran").touch(exist_ok=False)
        return int(with_cupy(MOST)[-1])

    assert client.submit(both).result() == 1


def test_a_tensor_that_fits_only_once_is_published(client):
    tensor = client.submit(with_torch, MOST)
    reader = client.options(copy_inputs=False)
    assert reader.submit(lambda x: (len(x), int(x[0]), int(x[-1])), tensor).result() == (MOST, 1, 1)


@pytest.mark.parametrize("allocate", [with_cupy, with_torch])
def test_a_view_that_has_no_room_for_a_copy_is_published(client, allocate):
    def make_view():
        x = allocate(MOST).reshape(2, 1024, -1)
        x[1, 5, 7], x[0, -1, -1] = 2, 3
        return x.swapaxes(1, 2)

    def describe(x):
        cells = x[0, 0, 0], x[1, 7, 5], x[1, 5, 7], x[0, -1, -1]
        return type(x), "cpu" in str(x.device), tuple(x.shape), list(map(int, cells))

    seen = client.options(copy_inputs=False).submit(describe, client.submit(make_view)).result()
    array_type = cupy.ndarray if allocate is with_cupy else torch.Tensor
    assert seen == (array_type, False, (2, MOST // 2048, 1024), [1, 2, 1, 3])


def test_a_client_uploads_a_view_that_it_has_no_room_to_copy(client):
    with cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc):
        pool.set_limit(400 * MIB)
        view = cupy.arange(64 * MIB, dtype="int32").reshape(4, 4096, -1).swapaxes(0, 2)
        [future] = client.scatter([{"view": view, "after": cupy.arange(3)}])
    uploaded = future.result()
    assert (uploaded["view"] == view.get()).all()
    assert uploaded["after"].tolist() == [0, 1, 2]


def test_a_library_that_cannot_start_on_a_full_gpu_is_run_again(client, tmp_path):
    def transform():
        signal = cupy.ones(1 << 10, "complex64")
        held = []
        if not (tmp_path / "ran").exists():
            (tmp_path / "ran").touch()
            held.append(cupy.cuda.Memory(free_bytes() - 8 * MIB))
        cupy.linalg.svd(signal.reshape(32, 32))
        return complex(cupy.fft.fft(signal)[0]), len(held)

    assert client.submit(transform).result() == (1 << 10, 0)


def test_pytorch_keeps_its_statistics_and_its_graphs(cluster, client):
    def capture():
        before = torch.cuda.memory_allocated()
        x = torch.ones(512, 512, device="cuda")
        assert torch.cuda.memory_allocated() - before == x.nbytes
        assert torch.cuda.max_memory_allocated() >= x.nbytes
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            x @ x
        with torch.cuda.graph(graph, stream=stream):
            y = x @ x + 1
        with_torch(MOST)  # this stays in the cache
        treadle.executor_state("torch graph", lambda: (graph, x, y))

    def replay():
        graph, x, y = treadle.executor_state("torch graph", tuple)
        x.fill_(2)
        graph.replay()
        return float(y[-1, -1])

    client.submit(capture).result()
    with treadle.Client(cluster, device="cpu") as other:  # its task has the executor trimmed
        assert other.submit(lambda: len(with_cupy(MOST))).result() == MOST
    assert client.submit(replay).result() == 4 * 512 + 1


def test_a_graph_of_cupy_keeps_the_memory_that_it_was_captured_with(client):
    def compute(x):
        for size in range(
            1, 301
        ):  # so many temporaries would have the pool's allocator wait for the GPU
            x = x + cupy.ones(256 * size, "int32")[-1]
        return x

    def capture():
        x = cupy.zeros(MIB, "int32")
        compute(x)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            y = compute(x)
            graph = stream.end_capture()
        treadle.executor_state("cupy graph", lambda: (graph, x, y))

    def replay():
        graph, x, y = treadle.executor_state("cupy graph", tuple)
        bystander = cupy.zeros(64 * MIB, "uint8")
        x.fill(5)
        graph.launch()
        cupy.cuda.Device().synchronize()
        return int(y[-1]), int(bystander.max())

    client.submit(capture).result()
    assert client.submit(replay).result() == (305, 0)


@pytest.mark.parametrize("is_opted_in", [False, True])
def test_a_thread_may_allocate_between_tasks(
    cluster, client, gate, eventually, tmp_path, is_opted_in
):
    def prefetch(box):
        gate()
        sizes = [with_rmm(MIB).size] if with_rmm in ALLOCATORS else []
        box.put((with_cupy(MIB), with_torch(MIB), sizes))
        (tmp_path / "done").touch()

    def start():
        box = treadle.executor_state("box", queue.Queue)
        threading.Thread(target=prefetch, args=[box]).start()

    with treadle.Client(cluster, device="cpu", allocators=["cupy", "torch", "rmm"]) as opted_in:
        user = opted_in if is_opted_in else client
        user.submit(start).result()
        gate.open()
        eventually((tmp_path / "done").exists)
        array, tensor, _ = user.submit(lambda: treadle.executor_state("box", tuple).get()).result()
    assert array.sum() == tensor.sum() == MIB


def test_a_plain_cuda_malloc_is_given_the_room_of_results(client, plugin):
    kept = client.submit(with_cupy, MOST)
    treadle.wait(kept)
    assert client.submit(client.load(plugin, "cuda_malloc"), size=MOST).exception() is None
    assert client.options(copy_inputs=False).submit(lambda x: int(x[-1]), kept).result() == 1


def test_a_task_that_cannot_fit_raises_the_librarys_own_error(client):
    with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate") as raised:
        client.submit(with_torch, 2 * ROOM).result()
    assert "needs at least 16" in raised.value.__notes__[0]
    assert client.submit(lambda: int(with_cupy(MOST)[-1])).result() == 1
