"""What tasks ask of a host, and what a program is told of hosts."""

import dask
import pytest

import treadle

GIB = 1 << 30


@pytest.fixture(scope="module")
def client():
    """A default cluster of a machine with 12 cores and no GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        cluster = treadle.LocalCluster(host_cpus=12, host_memory="8GiB")
    with cluster, treadle.Client(cluster, device="cpu") as client:
        yield client


def host_of(client):
    (host,) = {worker.host_info for worker in client.workers()}
    return host


def held_of(client):
    host = host_of(client)
    return host.held_cpus, host.held_memory


def test_a_default_cluster_has_a_place_for_each_core(client):
    workers, host = client.workers(), host_of(client)
    assert (host.cpus, host.memory, host.worker_count) == (12, 8 * GIB, len(workers))
    assert {worker.cpus for worker in workers} == {12}
    assert sum(worker.concurrency for worker in workers) == 12


def test_a_task_holds_its_part_until_it_ends(client, gate, eventually):
    first = client.options(cpus=8, host_memory="1GiB").submit(gate)
    eventually(gate.reached.exists)
    assert held_of(client) == (8, GIB)
    second = client.options(cpus=5).submit(abs, -1)
    assert "5 cores" in second.explain()
    gate.open()
    assert client.gather([first, second]) == [None, 1]
    assert held_of(client) == (0, 0)


def test_dask_annotations_ask_for_cores_and_ram(client, gate, eventually):
    with dask.annotate(cpus=3, host_memory="2GiB"):
        task = dask.delayed(gate)(7)
    future = client.compute(task)
    eventually(gate.reached.exists)
    assert held_of(client) == (3, 2 * GIB)
    gate.open()
    assert future.result() == 7


@pytest.mark.parametrize(
    "options, error",
    [
        ({"cpus": 0}, "cpus"),
        ({"cpus": 0.5}, "cpus"),
        ({"cpus": "4"}, "cpus"),
        ({"host_memory": -1}, "host_memory"),
        ({"host_memory": "lots"}, "host_memory: 'lots' is not a size"),
        ({"host_memory": "50%"}, "host_memory: expected a size"),
        ({"host_memory": 16}, "host_memory is 16 bytes"),
    ],
)
def test_a_wrong_amount_is_named(client, options, error):
    with pytest.raises((TypeError, ValueError), match=error):
        client.options(**options).submit(abs, 1)
