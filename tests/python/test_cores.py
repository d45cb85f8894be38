"""Tests the GPUs, cores, priority and thread counts that a task's executor is given."""

import os

import pytest

import treadle

ALLOWED = os.sched_getaffinity(0)
NEAR = {min(ALLOWED)}


@pytest.fixture(scope="module")
def gpu_client(stand_in_gpus):
    """A client of one GPU worker that offers four cores. One core is near a stand-in GPU."""
    with (
        stand_in_gpus(f"gpu 1024\ncpus {1 << min(ALLOWED)}\n"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.delenv("OMP_NUM_THREADS", raising=False)
        cluster = treadle.LocalCluster(workers=1, device="0", host_cpus=4)
    with cluster, treadle.Client(cluster) as client:
        yield client


def test_a_cpu_task_sees_no_gpu_and_yields_to_the_gpus_work(gpu_client):
    def look():
        return os.environ["CUDA_VISIBLE_DEVICES"], os.nice(0)

    gpu, nice = gpu_client.submit(look).result()
    assert gpu.startswith(("GPU-", "MIG-"))
    assert nice == os.nice(0)
    assert gpu_client.options(device="cpu").submit(look).result() == ("", min(nice + 5, 19))


@pytest.mark.parametrize(
    ("options", "threads"),
    [({"device": "cpu"}, "1"), ({"device": "cpu", "cpus": 3}, "3"), ({"cpus": 2}, "2")],
)
def test_thread_counts_follow_cpus(gpu_client, options, threads):
    assert gpu_client.options(**options).submit(os.getenv, "OMP_NUM_THREADS").result() == threads


def test_a_task_leaves_the_near_cores_only_if_it_needs_more(gpu_client, has_gpu):
    if has_gpu:
        pytest.skip("the near cores are those of a stand-in")

    def cores_with(**options):
        return gpu_client.options(**options).submit(os.sched_getaffinity, 0).result()

    assert cores_with() == NEAR
    assert cores_with(cpus=2) == ALLOWED
    assert cores_with(cpus=2, device="cpu") == ALLOWED
