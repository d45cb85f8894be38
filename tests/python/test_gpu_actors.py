"""Actors and groups on two workers that share GPU 0, with the real CuPy, PyTorch and NCCL."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle import _paths

cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def cluster(has_gpu):
    if not has_gpu:
        pytest.skip("there is no GPU")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCCL_SOCKET_IFNAME", "lo")
        with treadle.LocalCluster(workers=2, device="0", memory_limit="8GB") as cluster:
            yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with treadle.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def all_reduce(client):
    maps = Path("/proc/self/maps").read_text().split()
    nccl = next(path for path in maps if "libnccl.so" in path)  # which PyTorch has loaded
    plugin = _paths.prefix() / "tests/plugin.so"
    return client.load(plugin, "all_reduce", library_path=Path(nccl).parent)


def numbers_in(futures):
    return [np.frombuffer(bytes(cupy.asnumpy(each.result())), np.int64) for each in futures]


def run_example(cluster, path, *arguments):
    examples = Path(__file__).parents[2] / "examples"
    script = examples / path if (examples / path).exists() else examples / "src" / path
    variables = os.environ | {"TREADLE_CLUSTER_FILE": cluster.cluster_file}
    command = [sys.executable, script, *arguments]
    return subprocess.check_output(command, env=variables, text=True, timeout=200)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_result_stays_on_the_gpu_and_does_not_change_with_the_state(client, library):
    class Weights:
        def __init__(self):
            size = 1 << 22
            self.x = cupy.zeros(size) if library == "cupy" else torch.zeros(size, device="cuda")

        def add(self, step):
            self.x += step
            return self.x

    def describe(x):
        return hasattr(x, "__cuda_array_interface__"), float(x.min()), float(x.max())

    weights = client.options(workers="w0").actor(Weights)
    results = [weights.add(1) for _ in range(4)]
    results.append(weights.add(results[1]))
    seen = client.gather(client.map(describe, results, workers="w1"))
    assert seen == [(True, total, total) for total in (1, 2, 3, 4, 6)]


def test_concurrent_calls_each_get_their_own_gpu_arrays(client):
    class Scaler:
        async def scale(self, x, factor):
            await asyncio.sleep(0.001 * (factor % 5))
            return x * factor

    scaler, x = client.actor(Scaler), client.submit(cupy.ones, 1 << 20)
    results = client.gather([scaler.scale(x, factor) for factor in range(40)])
    assert [(float(y.min()), float(y.max())) for y in results] == [(n, n) for n in range(40)]


def test_an_actors_memory_outlives_tasks_that_fill_the_pool_and_crash(client):
    class Keeper:
        def __init__(self, x):
            self.given, self.made = x, cupy.arange(1 << 25)

        def sums(self):
            return int(self.given.sum()), int(self.made.sum())

    on_w0 = client.options(workers="w0")
    keeper = on_w0.actor(Keeper, on_w0.submit(cupy.ones, 1 << 25, dtype="int64"))
    before = keeper.sums().result()
    fillers = [on_w0.submit(cupy.full, 1 << 28, n) for n in range(5)]  # 10 GiB, so they spill
    treadle.wait(fillers)
    assert on_w0.submit(os._exit, 1).exception()
    assert keeper.sums().result() == before == (1 << 25, (1 << 24) * ((1 << 25) - 1))


def test_generators_and_subtasks_pass_gpu_arrays(client):
    def count(n):
        x = cupy.zeros(1 << 20)
        for _ in range(n):
            x += 1
            yield x

    def total(n):
        inner = treadle.get_client()
        return sum(inner.gather([inner.submit(cupy.copy, item) for item in inner.stream(count, n)]))

    result = client.submit(total, 10).result()
    assert isinstance(result, cupy.ndarray) and (result == 55).all()


def test_c_ranks_get_a_communicator_which_is_kept_for_the_next_group(client, all_reduce):
    group = client.options(ranks=2)
    first, second = (numbers_in(group.submit(all_reduce, plus=plus)) for plus in (10, 20))
    assert [total for total, _ in first + second] == [21, 21, 41, 41]
    assert [address for _, address in first] == [address for _, address in second]


def test_a_rank_that_dies_frees_its_peer_from_a_collective(client, all_reduce):
    group = client.options(ranks=2)
    for future in group.submit(all_reduce, failing_rank=1):
        assert "rank 1" in str(future.exception())
    assert [total for total, _ in numbers_in(group.submit(all_reduce, plus=1))] == [3, 3]


def test_training_over_nccl_resumes_after_the_loss_of_a_rank(cluster, tmp_path):
    output = run_example(cluster, "training/lose_a_rank.py", tmp_path / "runs")
    assert "rank 1 starts at step 100, over nccl" in output
    assert "the weights are the same" in output


def test_a_pool_serves_a_model(cluster):
    assert "gave 508 right answers" in run_example(cluster, "serving/serve.py")
