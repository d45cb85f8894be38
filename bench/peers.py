"""peers.py dask|ray|hyperqueue TASKS

Times empty tasks on Dask or Ray, with two workers, or `true` commands on HyperQueue.
"""

import importlib.metadata
import logging
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

ROUND_TRIPS = 201

# Submits that many independent tasks, and waits until all have ended.
Runner = Callable[[int], object]


def nothing(_: int) -> None:
    pass


def seconds_for(run: Runner, count: int) -> float:
    start = time.perf_counter()
    results = run(count)
    elapsed = time.perf_counter() - start
    del results  # freeing them is not timed, here or for Treadle
    return elapsed


def report(run: Runner, count: int) -> None:
    run(1000)
    round_trip = statistics.median(seconds_for(run, 1) for _ in range(ROUND_TRIPS))
    print(f"independent: {count / seconds_for(run, count):.0f} tasks/s")
    print(f"round trip: {round_trip * 1e6:.1f} us", flush=True)


def time_dask(count: int) -> None:
    import dask
    import distributed

    dask.config.set({"distributed.scheduler.worker-saturation": "inf"})  # its fastest for this
    with distributed.Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, silence_logs=logging.CRITICAL
    ) as client:

        def run(tasks: int) -> object:
            return distributed.wait(client.map(nothing, range(tasks), pure=False))

        print(f"Dask {distributed.__version__}")
        report(run, count)


def time_ray(count: int) -> None:
    import ray

    ray.init(num_cpus=2, include_dashboard=False, logging_level=logging.ERROR)
    remote = ray.remote(enable_task_events=False)(nothing)
    print(f"Ray {ray.__version__}")
    report(lambda tasks: ray.get([remote.remote(i) for i in range(tasks)]), count)
    ray.shutdown()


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
                job.program(command, stdout=None, stderr=None)  # its fastest: no output files
            return seconds_for(lambda _: client.wait_for_jobs([client.submit(job)]), tasks)

        seconds_for_commands(1)  # by which the worker has joined
        seconds = seconds_for_commands(count)
    version = importlib.metadata.version("hyperqueue")
    print(f"HyperQueue {version}: {seconds:.2f} s, {count / seconds:.0f} commands a second")


if __name__ == "__main__":
    peers = {"dask": time_dask, "ray": time_ray, "hyperqueue": time_hyperqueue}
    peers[sys.argv[1]](int(sys.argv[2]))
