"""Commands and groups that take several GPUs. The GPUs are stand-ins."""

import os
import subprocess
import sys

import pytest

import treadle
from treadle import _paths

MIB = 1 << 20

# Prints the free bytes of each GPU that it is given.
COMMAND = """
import ctypes
from ctypes import byref, c_size_t, c_void_p
cuda, context, free, total = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_size_t(), c_size_t()
cuda.cuInit(0)
for device in range(2):
    cuda.cuDevicePrimaryCtxRetain(byref(context), device), cuda.cuCtxSetCurrent(context)
    cuda.cuMemGetInfo_v2(byref(free), byref(total))
    print(free.value)
"""


@pytest.fixture
def cluster(has_gpu, stand_in_gpus):
    if has_gpu:
        pytest.skip("this needs the stand-in for the CUDA driver")
    machine = "gpu 1024 Stand-in\ngpu 1024 Stand-in\ncontext 12\n"
    with stand_in_gpus(machine), treadle.LocalCluster() as cluster:
        yield cluster


def free_bytes_for_gang(cluster):
    output = subprocess.check_output(
        [_paths.prefix() / "bin/treadle", "run", "--gpus", "2", "--"]
        + [sys.executable, "-S", "-c", COMMAND],
        env=os.environ | {"TREADLE_CLUSTER_FILE": cluster.cluster_file},
    )
    return [int(line) for line in output.split()]


def make_gpu_array():
    import cupy

    return cupy.full(64 * MIB, 0, "uint8")


def test_a_gang_finds_its_gpus_empty_and_the_results_survive(cluster):
    when_empty = free_bytes_for_gang(cluster)
    assert len(when_empty) == 2
    with treadle.Client(cluster, device="cpu") as client:
        names = [worker.name for worker in client.workers()]
        arrays = [client.options(workers=[name]).submit(make_gpu_array) for name in names]
        treadle.wait(arrays)

        assert free_bytes_for_gang(cluster) == when_empty
        for name, array in zip(names, arrays, strict=True):
            size = client.options(workers=[name]).submit(lambda array: array.nbytes, array)
            assert size.result() == 64 * MIB


def test_a_node_with_several_gpus_tells_torchrun_how_many(cluster, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text("tasks: [{run: echo $PET_NNODES by $PET_NPROC_PER_NODE, nodes: 1, gpus: 2}]")
    output = subprocess.check_output(
        [
            _paths.prefix() / "bin/treadle",
            "run",
            "--logs",
            job,
            "--cluster-file",
            cluster.cluster_file,
        ]
    )
    assert b"1 by 2\n" in output


def test_an_actor_keeps_its_memory_under_a_gang(cluster):
    class Keeper:
        def __init__(self):
            self.array = make_gpu_array()

        def describe(self):
            return os.getpid(), self.array.nbytes

    when_empty = free_bytes_for_gang(cluster)
    with treadle.Client(cluster, device="cpu") as client:
        keeper = client.actor(Keeper)
        before = keeper.describe().result()
        assert sum(when_empty) - sum(free_bytes_for_gang(cluster)) >= 64 * MIB
        assert keeper.describe().result() == before


def test_a_group_gets_the_gpus_that_nvlink_joins(has_gpu, stand_in_gpus):
    if has_gpu:
        pytest.skip("this needs the stand-in for the CUDA driver")
    machine = "gpu 1024 Stand-in\ngpu 1024 Stand-in\nnvlink\n" * 2
    with (
        stand_in_gpus(machine),
        treadle.LocalCluster() as cluster,
        treadle.Client(cluster, device="cpu") as client,
    ):
        names = sorted(worker.name for worker in client.workers())
        chosen = client.gather(client.options(ranks=2).submit(treadle.worker_name))
        assert sorted(chosen) == names[1::2]
