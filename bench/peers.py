"""peers.py dask|ray|hyperqueue TASKS
peers.py dask-stencil|ray-stencil WORKERS

Runs benchmarks on other systems, for comparison. The first form times empty tasks on two workers
of Dask or Ray, or `true` commands on HyperQueue. The second times the stencil of bench/stencil.c.
"""

import importlib.metadata
import logging
import os
import shutil
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from timing import print_times, seconds_for, time_rounds

REPEATS = 3
ROUND_TRIPS = 201
STEPS = 50
MODULUS = 1000003

# Calls a function, either at once or as a task. Its arguments may be the results of earlier calls.
Submit = Callable[..., Any]


def nothing(_: int) -> None:
    pass


def busy_sum(microseconds: int, *inputs: int) -> int:
    end = time.thread_time() + microseconds / 1e6
    while time.thread_time() < end:
        pass
    return (1 + sum(inputs)) % MODULUS


def report_tasks(run: Callable[[int], object], count: int) -> None:
    """Print a rate and a round trip. `run(n)` submits n independent tasks, and waits for them."""
    run(1000)  # warms up
    round_trips = time_rounds(partial(run, 1), ROUND_TRIPS)
    print_times("independent", time_rounds(partial(run, count), REPEATS), count, "tasks")
    print_times("round trip", round_trips)


def last_row(submit: Submit, width: int, microseconds: int) -> list[Any]:
    row: list[Any] = []
    for _ in range(STEPS):
        row = [submit(microseconds, *row[max(i - 1, 0) : i + 2]) for i in range(width)]
    return row


def report_stencil(run: Callable[[int], list[int]], width: int) -> None:
    """Time longer and longer tasks. `run(n)` returns the last row, for tasks of n microseconds."""
    if run(0) != last_row(busy_sum, width, 0):
        sys.exit("the result is wrong")
    for microseconds in (256 << doublings for doublings in range(9)):
        seconds = [whole / STEPS for whole in time_rounds(partial(run, microseconds), REPEATS)]
        print_times(f"a step of {microseconds} us", seconds)
        if microseconds / 1e6 / statistics.median(seconds[1:]) >= 0.5:
            break


def start_dask(workers: int) -> Any:
    import dask
    import distributed

    print(f"version: {distributed.__version__}")
    dask.config.set({"distributed.scheduler.worker-saturation": "inf"})  # fastest for Dask
    return distributed.Client(
        n_workers=workers,
        threads_per_worker=1,
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
    )


def time_dask(count: int) -> None:
    from distributed import wait

    with start_dask(2) as client:
        report_tasks(lambda tasks: wait(client.map(nothing, range(tasks), pure=False)), count)


def time_dask_stencil(width: int) -> None:
    def run(microseconds: int) -> Any:
        graph: dict[tuple[str, int], Any] = {}  # Dask is fastest when given a whole graph
        name = uuid.uuid4().hex

        def add(*arguments: Any) -> object:
            key = (name, len(graph))
            graph[key] = (busy_sum, *arguments)
            return key

        return list(client.get(graph, last_row(add, width, microseconds)))

    with start_dask(width) as client:
        report_stencil(run, width)


def start_ray(workers: int) -> Any:
    import ray

    print(f"version: {ray.__version__}")
    return ray.init(num_cpus=workers, include_dashboard=False, logging_level=logging.ERROR)


def time_ray(count: int) -> None:
    import ray

    with start_ray(2):
        submit = ray.remote(enable_task_events=False)(nothing).remote
        report_tasks(lambda tasks: ray.get([submit(i) for i in range(tasks)]), count)


def time_ray_stencil(width: int) -> None:
    import ray

    with start_ray(width):
        submit = ray.remote(enable_task_events=False)(busy_sum).remote
        report_stencil(lambda microseconds: ray.get(last_row(submit, width, microseconds)), width)


def time_hyperqueue(count: int) -> None:
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    worker = WorkerConfig(cores=len(os.sched_getaffinity(0)))
    command = [shutil.which("true")]
    with tempfile.TemporaryDirectory() as folder, LocalCluster(folder, worker) as cluster:
        client = cluster.client()

        def seconds_for_commands(tasks: int) -> float:
            job = Job()  # building it is not timed
            for _ in range(tasks):
                job.program(command, stdout=None, stderr=None)  # fastest with no output files
            return seconds_for(lambda: client.wait_for_jobs([client.submit(job)]))

        seconds_for_commands(1)  # waits for the worker to join
        seconds = seconds_for_commands(count)
    version = importlib.metadata.version("hyperqueue")
    print(f"HyperQueue {version}: {seconds:.2f} s, {count / seconds:.0f} commands a second")


if __name__ == "__main__":
    peers = {
        "dask": time_dask,
        "ray": time_ray,
        "dask-stencil": time_dask_stencil,
        "ray-stencil": time_ray_stencil,
        "hyperqueue": time_hyperqueue,
    }
    peers[sys.argv[1]](int(sys.argv[2]))
