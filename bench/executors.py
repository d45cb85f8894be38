"""Shows whether a worker's time for a task grows with the number of its executors and its peers.

One client runs a chain of empty tasks, each of which takes a turn of the worker. Every other client
has an idle executor there, and a link over which it has fetched a value.
"""

import statistics
from contextlib import ExitStack

import psutil

import treadle

CHAIN_LENGTH = 10_000
ROUNDS = 5
FETCHED_SIZE = 100_000  # too large to travel through the scheduler


def time_chain(client: treadle.Client, worker: psutil.Process) -> float:
    """Returns the worker's CPU seconds for each task."""
    before = sum(worker.cpu_times()[:2])
    for _ in range(CHAIN_LENGTH):
        client.submit(int).result()
    return float(sum(worker.cpu_times()[:2]) - before) / CHAIN_LENGTH


def measure(count: int) -> float:
    cluster = treadle.LocalCluster(1, "cpu", max_executors=count, idle_timeout="1h", spin=0)
    with cluster, ExitStack() as stack:
        for _ in range(count):
            client = stack.enter_context(treadle.Client(cluster))
            client.submit(bytes, FETCHED_SIZE).result()
        processes = psutil.Process().children(recursive=True)
        (worker,) = [each for each in processes if each.name() == "treadle-worker"]
        return statistics.median(time_chain(client, worker) for _ in range(ROUNDS))


if __name__ == "__main__":
    few, many = measure(1), measure(64)
    print(f"executors: {few * 1e6:.1f} us a task with 1, {many * 1e6:.1f} us with 64")
