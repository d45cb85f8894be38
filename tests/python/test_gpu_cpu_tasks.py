"""CPU tasks beside a GPU's work, on GPU 0 if there is one and otherwise on stand-ins."""

import os
import signal
from importlib import import_module

import numpy as np
import pytest

import treadle

MIB = 1 << 20


@pytest.fixture(scope="module")
def client(stand_in_gpus):
    with stand_in_gpus("gpu 1024 Stand-in\n"):
        cluster = treadle.LocalCluster(1, 0, host_cpus=2, host_limit="64MiB", memory_limit="256MiB")
    with cluster, treadle.Client(cluster, device="cpu") as client:
        yield client


@pytest.fixture
def cpu(client):
    return client.options(device="cpu")


def full_on_gpu(size, value):
    return import_module("cupy").full(size, value, "uint8")


def test_neither_kind_of_task_waits_for_the_other(client, cpu, gate, eventually):
    for held, other in (client, cpu), (cpu, client):
        future = held.submit(gate)
        eventually(gate.reached.exists)
        assert other.submit(abs, -1).result() == 1
        gate.open()
        future.result()
        gate.reached.unlink()
        gate.opened.unlink()


def test_a_cpu_task_sees_no_gpu(cpu):
    assert cpu.submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == ""


def test_values_pass_both_ways(client, cpu):
    def add_one(x):
        assert type(x) is np.ndarray
        x += 1
        return x

    on_gpu = client.submit(full_on_gpu, 5 * MIB, 3)
    on_host = cpu.submit(add_one, on_gpu)
    totals = client.options(gpu_inputs="cupy").map(lambda x: int(x.sum()), [on_gpu, on_host])
    assert client.gather(totals) == [15 * MIB, 20 * MIB]


def test_more_results_than_host_memory_holds_come_back_whole(client, cpu):
    parts = cpu.map(lambda value: np.full(8 * MIB, value, "uint8"), range(20))
    treadle.wait(parts)
    for reader in cpu, client, client.options(gpu_inputs="cupy"):
        totals = reader.map(lambda x: int(x.sum()), parts)
        assert client.gather(totals) == [value * 8 * MIB for value in range(20)]


def test_a_result_too_large_for_host_memory_fails_and_says_so(cpu):
    with pytest.raises(MemoryError, match="host memory"):
        cpu.submit(np.zeros, 65 * MIB, "uint8").result()


def test_a_crash_of_a_cpu_task_spares_the_gpus_executor(client, cpu):
    before = client.submit(os.getpid).result()
    with pytest.raises(treadle.TaskError, match="signal 9|Killed|killed"):
        cpu.submit(lambda: os.kill(os.getpid(), signal.SIGKILL)).result()
    assert client.submit(os.getpid).result() == before
