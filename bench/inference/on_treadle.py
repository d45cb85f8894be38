"""The parts that run the example's pipeline on Treadle."""

import time
from collections import Counter
from functools import partial

from pipeline import label

import treadle
from inference.processes import count_cpu_time, peak_memory, worker_process
from inference.workload import CORES, Workload

MEMORY_FACTOR = 10


def run(work: Workload, client: treadle.Client, passes: int = 1) -> list[int]:
    stream = label(client, work.paths * passes, work.net_file)
    return [number for labels in stream for number in labels.result()]


def print_profile(used: Counter[tuple[str, str]], seconds: float, image_count: int) -> None:
    """Prints where the cores' time has gone, during rounds that took `seconds` in all."""
    available = CORES * seconds

    def describe(time: float) -> str:
        return f"{time / available:.1%}, {time / image_count * 1e6:.0f} us an image"

    for role in sorted({role for role, _ in used}):
        user, system = used[role, "user"], used[role, "system"]
        print(f"cores' time, {role}: {describe(user + system)} (system: {describe(system)})")
    print(f"cores' time, idle or other programs: {describe(available - used.total())}")


def rate(work: Workload) -> None:
    with treadle.LocalCluster() as cluster, treadle.Client(cluster) as client:
        one_round = partial(run, work, client)
        work.report_cold("Treadle", one_round)
        with count_cpu_time() as used:
            seconds = [work.time_round(one_round) for _ in range(work.rounds)]
        work.report_warm("Treadle", seconds)
        print_profile(used, sum(seconds), work.count * work.rounds)


def memory(work: Workload) -> None:
    """Runs the images once and then ten times over, on one cluster, so that any growth adds up."""
    totals = []
    with treadle.LocalCluster() as cluster, treadle.Client(cluster) as client:

        def run_passes(passes: int) -> None:
            count = work.count * passes
            seconds = work.time_round(partial(run, work, client, passes), count)
            print(f"{count} images: {count / seconds:.0f} images/s while memory is sampled")

        for passes in 1, MEMORY_FACTOR:
            peak = peak_memory(partial(run_passes, passes))
            totals.append(peak.total())
            roles = ", ".join(f"{role} {size / 1e6:.0f}" for role, size in peak.most_common())
            print(f"peak memory: {peak.total() / 1e6:.0f} MB ({roles})")
            for worker in client.workers():
                if gpu := worker.gpu_memory:
                    used = gpu.total_bytes - gpu.free_bytes
                    print(
                        f"GPU memory: {used / 1e6:.0f} MB ({worker.name}'s pool {gpu.pool_bytes / 1e6:.0f})"
                    )
    print(
        f"peak memory, {MEMORY_FACTOR} times the images against once: {totals[1] / totals[0]:.3f}"
    )


def kill(work: Workload) -> None:
    """Kills the busier of two workers, once half of the labels have come."""
    device = "0" if work.recall("device") == "cuda" else "cpu"
    with treadle.LocalCluster(2, device) as cluster, treadle.Client(cluster) as client:
        stream = label(client, work.paths, work.net_file)
        labels: list[int] = []
        while len(labels) < work.count // 2:
            labels += next(stream).result()

        victim = max(client.workers(), key=lambda worker: worker.task_count)
        worker_process(victim.name).kill()
        start = time.monotonic()
        print(
            f"killed: {victim.name} after {len(labels)} labels, "
            f"with {victim.task_count} tasks and {victim.buffer_count} values"
        )
        for future in stream:
            labels += future.result()
        work.check(labels)
        print(f"labels: the same; the rest took {time.monotonic() - start:.1f} s")
