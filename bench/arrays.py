"""arrays.py dask-cuda|dask|treadle DEVICE WORKERS ORDER

Runs the transfers, fetch and transpose-sum benchmarks on Dask, or the same dask.array program
on Treadle. All the workers use DEVICE: "cpu" for NumPy, or a GPU's index for CuPy. dask-cuda runs
over UCX, with RMM pools, and dask runs over TCP. The matrix is ORDER by ORDER, in 8 x 8 tiles.
"""

import copy
import importlib
import logging
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import dask
import dask.array
from timing import print_times, seconds_for, time_rounds

ROWS, COLUMNS = 25_000_000, 3
REPEATS = 5
QUIET = {"dashboard_address": None, "silence_logs": logging.ERROR}


def make_rows(library: str, first: int, end: int) -> Any:
    return importlib.import_module(library).arange(first * COLUMNS, end * COLUMNS, dtype="int32")


def time_fetch(client: Any, library: str, rows: int) -> None:
    """Time a fetch of rows that were cut from their table beforehand, which is Dask's best case."""
    workers = list(client.nthreads())
    in_part = math.ceil(ROWS / len(workers))
    parts = [
        client.submit(make_rows, library, first, min(first + in_part, rows), workers=[worker])
        for worker, first in zip(workers, range(0, rows, in_part), strict=False)
    ]
    for part in parts:
        part.exception()  # waits without fetching the result
    seconds = time_rounds(lambda: client.gather(parts, direct=True), REPEATS)
    fetched = importlib.import_module(library).concatenate(client.gather(parts, direct=True))
    if not (fetched == make_rows(library, 0, rows)).all():
        sys.exit("the rows are wrong")
    print_times(f"{rows} rows", seconds, fetched.nbytes / 1e9, "GB")


def time_between_workers(client: Any, library: str) -> None:
    sender, receiver, *_ = client.nthreads()

    def time_round() -> float:
        rows = client.submit(make_rows, library, 0, ROWS, workers=[sender], pure=False)
        rows.exception()  # waits without fetching the result
        return seconds_for(lambda: client.submit(len, rows, workers=[receiver]).result())

    size = ROWS * COLUMNS * 4
    seconds = [time_round() for _ in range(1 + REPEATS)]
    print_times(f"worker to worker, {size} bytes", seconds, size / 1e9, "GB")


def time_transpose_sum(order: int, client: Any, wait: Callable[[Any], object]) -> None:
    def time_sum(name: str, x: Any) -> None:
        seconds = time_rounds(lambda: float((x + x.T).sum().compute(scheduler=client)), REPEATS)
        total = float((x + x.T).sum().compute(scheduler=client))
        if not math.isclose(total, 2 * float(x.sum().compute(scheduler=client))):
            sys.exit("the sum is wrong")
        print_times(name, seconds)

    x = dask.array.random.default_rng(1).random((order, order), chunks=order // 8)
    time_sum("transpose-sum, generating the matrix", x)
    x = client.persist(x)
    wait(x)
    time_sum("transpose-sum", x)


def time_distributed(cluster: Any, library: str, order: int) -> None:
    import distributed

    with cluster, distributed.Client(cluster) as client:
        print(f"distributed {distributed.__version__}, at {cluster.scheduler_address}", flush=True)
        for percentage in (4, 8, 16, 100):
            time_fetch(client, library, ROWS * percentage // 100)
        if len(client.nthreads()) > 1:
            time_between_workers(client, library)
        time_transpose_sum(order, client, distributed.wait)


def time_dask(library: str, workers: int, order: int) -> None:
    import distributed

    cluster = distributed.LocalCluster(n_workers=workers, threads_per_worker=1, **QUIET)
    time_distributed(cluster, library, order)


def time_dask_cuda(library: str, workers: int, order: int) -> None:
    import cupy
    import dask_cuda
    import rmm.allocators.cupy

    class SharedGpu(dask_cuda.LocalCUDACluster):  # type: ignore[misc]
        """A cluster whose later workers are copies of the first, so that all share one GPU."""

        def new_worker_spec(self) -> Any:
            for first in self.worker_spec.values():
                return {f"twin {len(self.worker_spec)}": copy.deepcopy(first)}
            return super().new_worker_spec()

    cluster = SharedGpu(
        n_workers=workers,
        protocol="ucx",
        host="127.0.0.1",
        rmm_pool_size="16GB",
        rmm_allocator_external_lib_list="cupy",
        device_memory_limit=None,
        **QUIET,
    )
    rmm.reinitialize(pool_allocator=True, initial_pool_size=2**32)
    cupy.cuda.set_allocator(rmm.allocators.cupy.rmm_cupy_allocator)
    time_distributed(cluster, library, order)


def time_treadle(library: str, workers: int, order: int) -> None:
    treadle = importlib.import_module("treadle")
    device = "cpu" if library == "numpy" else "0"
    with (
        treadle.LocalCluster(workers=workers, device=device) as cluster,
        treadle.Client(cluster) as client,
    ):
        time_transpose_sum(order, client, treadle.wait)


def main(system: str, device: str, workers: str, order: str) -> None:
    library = "numpy" if device == "cpu" else "cupy"
    if device != "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = device
    dask.config.set({"array.backend": library, "distributed.scheduler.worker-saturation": "inf"})
    systems = {"dask": time_dask, "dask-cuda": time_dask_cuda, "treadle": time_treadle}
    systems[system](library, int(workers), int(order))


if __name__ == "__main__":
    main(*sys.argv[1:])
