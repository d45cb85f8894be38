"""GPU arrays and tasks, on two workers that share GPU 0, with the real CuPy and PyTorch."""

import ctypes
import os
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import treadle

cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")

SPIN = 'extern "C" __global__ void spin() { for (long t = clock64(); clock64() - t < 5e7;); }'


@pytest.fixture(scope="module")
def cluster(has_gpu):
    if not has_gpu:
        pytest.skip("there is no GPU")
    with treadle.LocalCluster(workers=2, device="0", memory_limit="8GB") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with treadle.Client(cluster) as client:
        treadle.wait([client.submit(peak_host_bytes, workers=name) for name in ("w0", "w1")])
        yield client


def peak_host_bytes():
    """Returns the peak resident memory of this executor and its worker together."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (os.getpid(), os.getppid()))
    return sum(1024 * int(re.search(r"Vm(?:HWM|RSS):\s*(\d+)", text)[1]) for text in statuses)


def test_a_large_array_passes_between_workers_on_the_gpu(client):
    def send(count):
        array = client.submit(cupy.arange, count, dtype="int64", workers="w0")
        total = client.submit(lambda x: int(x.sum()), array, workers="w1")
        assert total.result() == count * (count - 1) // 2
        return sum(client.submit(peak_host_bytes, workers=name).result() for name in ("w0", "w1"))

    before = send(2_000_000)
    growth = send(37_500_000) - before
    link = next(link for link in client.links() if {link.source, link.target} == {"w0", "w1"})
    print(f"300 MB over {link.detail}: peak host memory grew by {growth / 1e6:.1f} MB")
    assert growth < 100e6
    assert "cuda_ipc" in link.detail and not link.is_slow


def test_dask_arrays_of_cupy_chunks(client):
    da = pytest.importorskip("dask.array")
    x = cupy.random.default_rng(1).random((2000, 2000))
    lazy = da.from_array(x, chunks=500, asarray=False).persist()
    result = (lazy + lazy.T).compute()
    assert type(result) is cupy.ndarray and (result == x + x.T).all()
    assert float((lazy + lazy.T).sum().compute()) == pytest.approx(float((x + x.T).sum()), 1e-12)


def test_results_come_back_as_they_were_returned(client):
    grid = cupy.arange(60_000, dtype="float32").reshape(200, 300)
    tensor = torch.as_tensor(grid, device="cuda")
    values = [grid, grid.T, grid[::2, ::-3], grid[:0], grid[1, 1], grid[:2, :2] > 1, grid.get()]
    values += [tensor, tensor.T, tensor.bfloat16(), tensor[:0], tensor[1, 1], tensor.cpu()]
    values += [tensor.clone().requires_grad_()]
    alone = client.map(lambda x: x, client.scatter(values, workers="w0"), workers="w1")
    nested = client.submit(lambda x: x, client.scatter([values])[0])
    for results in client.gather([alone, nested, client.submit(lambda x: x, values)]):
        for result, value in zip(results, values, strict=True):
            assert (type(result), result.dtype) == (type(value), value.dtype)
            assert result.shape == value.shape
            assert str(result.device) == str(value.device)
            assert result.tolist() == value.tolist()


def test_inputs_are_writable_and_private(client):
    def bump(x):
        x = x["a"] if type(x) is dict else x
        x += 1
        return float(x[-1])

    for zeros in cupy.zeros(1 << 20), torch.zeros(1 << 20, device="cuda"), cupy.zeros(3):
        for value in zeros, client.scatter(zeros), client.submit(lambda x: {"a": x}, zeros):
            assert client.gather([client.submit(bump, value) for _ in range(4)]) == [1] * 4
        captured = client.map(lambda _, zeros=zeros: (bump(zeros), type(zeros)), range(4))
        assert client.gather(captured) == [(1, type(zeros))] * 4


def test_a_large_broadcast_array_stays_small(client):
    row = cupy.arange(1000.0)
    shape = 10**8, 1000
    for wide in cupy.broadcast_to(row, shape), torch.as_tensor(row, device="cuda").expand(shape):
        result = client.submit(lambda x: x, wide).result()
        assert (type(result), result.shape) == (type(wide), shape)
        assert result[-1].tolist() == row.tolist()


def test_a_client_without_a_gpu_gets_host_arrays(cluster, client):
    client.publish("pair", client.submit(lambda: (cupy.ones(999), torch.ones(999, device="cuda"))))
    with treadle.Client(cluster, device="cpu") as other:
        array, tensor = other.lookup("pair").result()
    assert type(array) is np.ndarray and tensor.is_cpu and array.sum() == tensor.sum() == 999


def test_a_model_is_loaded_once_for_each_executor(client):
    def build():
        torch.manual_seed(1)
        layers = torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10)
        return torch.nn.Sequential(*layers).cuda().eval()

    def load():
        treadle.executor_state("loads", list).append(None)
        return build()

    @torch.no_grad()
    def serve(batch):
        output = treadle.executor_state("model", load)(batch)
        return output, treadle.worker_name(), len(treadle.executor_state("loads", list))

    batches = [torch.randn(64, 256, device="cuda") for _ in range(40)]
    futures = client.scatter(batches, workers=["w0", "w1"])
    served = [client.submit(serve, x, workers=f"w{i % 2}") for i, x in enumerate(futures)]
    outputs, workers, loads = zip(*client.gather(served), strict=True)
    assert (set(workers), set(loads)) == ({"w0", "w1"}, {1})
    torch.testing.assert_close(torch.cat(outputs), build()(torch.cat(batches)).detach())


def late_array():
    """Returns an array that the GPU fills with ones only long after this has returned."""
    array = cupy.zeros(1000_000, "int32")
    cupy.RawKernel(SPIN, "spin")((1,), (1,), ())
    array += 1
    return array


def late_tensor():
    tensor = torch.zeros(1000_000, device="cuda")
    torch.cuda._sleep(50_000_000)
    return tensor.add_(1)


def test_work_on_other_streams_is_waited_for(client):
    def late_cupy():
        with cupy.cuda.Stream(non_blocking=True):
            return late_array()

    def late_torch():
        with torch.cuda.stream(torch.cuda.Stream()):
            return late_tensor()[::2]

    for late in late_cupy, late_torch, late_cupy, late_torch:
        future = client.submit(late, workers="w0")
        lowest = [client.submit(lambda x: int(x.min()), future, workers=w) for w in ("w0", "w1")]
        assert client.gather(lowest) == [1, 1], late.__name__


def test_scatter_waits_for_the_current_stream(client):
    with cupy.cuda.Stream(non_blocking=True):
        array = client.scatter(late_array())
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = client.scatter(late_tensor())
    assert client.gather(client.map(lambda x: int(x.min()), [array, tensor])) == [1, 1]


def test_c_and_python_tasks_read_each_other(client, plugin):
    source = "__global__ void twice(const float *x, float *y, int n)"
    source += "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = 2 * x[i]; }"
    numbers = client.submit(cupy.arange, 5000, dtype="float32")
    pattern = client.submit(client.load(plugin, "fill"), size=50_000, seed=3)
    copied = client.submit(cupy.copy, pattern)
    assert client.submit(client.load(plugin, "verify"), copied, seed=3).exception() is None
    doubled = client.submit(client.load_kernel(source), numbers)
    assert client.submit(lambda y: float(y.view("float32")[-1]), doubled).result() == 9998


def test_pytorch_can_allocate_from_the_pool(cluster):
    def train():
        layer = torch.nn.Linear(512, 512).cuda()
        layer(torch.ones(8, 512, device="cuda")).sum().backward()
        result = layer.weight.grad * 2
        return result, result.data_ptr()

    with treadle.Client(cluster, allocators=["cupy", "torch"]) as client:
        on_w1 = client.options(workers="w1")
        result, address = client.options(workers="w1", outputs=2).submit(train)
        no_copies = client.options(workers="w1", copy_inputs=False)
        assert no_copies.submit(lambda x, at: x.data_ptr() == at, result, address).result()
        assert (result.result() == 16).all()
        with pytest.raises(treadle.OutOfMemoryError):
            on_w1.submit(lambda: torch.empty(9 << 30, dtype=torch.uint8, device="cuda")).result()


def test_rmm_can_allocate_from_the_pool(cluster):
    pytest.importorskip("rmm")
    with treadle.Client(cluster, allocators=["rmm"]) as client:
        allocate = client.map(
            lambda n: import_module("rmm").DeviceBuffer(size=n).size, [9, 9 << 30]
        )
        assert allocate[0].result() == 9
        assert isinstance(allocate[1].exception(), treadle.OutOfMemoryError)


def test_crashes_leave_other_results_usable(client):
    def write_to_bad_address():
        cupy.RawKernel('extern "C" __global__ void f() { *(int *)8 = 1; }', "f")((1,), (1,), ())

    crashes = {"w0": lambda: ctypes.string_at(8), "w1": write_to_bad_address}
    arrays = {name: client.submit(cupy.ones, 1000_000, workers=name) for name in crashes}
    treadle.wait(arrays)
    failures = [client.submit(crash, workers=name) for name, crash in crashes.items()]
    sums = [client.submit(lambda x: int(x.sum()), x, workers=name) for name, x in arrays.items()]
    for future, message in zip(failures, ["SIGSEGV", "illegal"], strict=True):
        with pytest.raises(treadle.TaskError, match=message):
            future.result()
    assert client.gather(sums) == [int(x.result().sum()) for x in arrays.values()] == [1000_000] * 2
