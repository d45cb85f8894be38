"""actors.py treadle|ray
actors.py tensors DEVICE

The first form times calls of one actor, and the start of a group of 2, on two workers. The second
times a tensor of 300 MB from one of Treadle's actors to another, and from one task to another.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from peers import start_ray
from timing import print_times, time_rounds

import treadle

REPEATS = 5
BLOCKING_CALLS = 2000
PIPELINED_CALLS = 20000
GROUP_STARTS = 21
TENSOR_BYTES = 300_000_000
TENSOR_ROUNDS = 101


class Counter:
    def __init__(self) -> None:
        self.count = 0

    def add(self) -> int:
        self.count += 1
        return self.count


def nothing() -> None:
    pass


def report_calls(call: Callable[[], Any], get: Callable[[Any], Any]) -> None:
    """`call` submits a call of Counter.add, and `get` waits for a result or a list of them."""

    def block() -> None:
        for _ in range(BLOCKING_CALLS):
            get(call())

    def pipeline() -> None:
        counts = get([call() for _ in range(PIPELINED_CALLS)])
        if counts != list(range(counts[0], counts[0] + PIPELINED_CALLS)):
            sys.exit("the calls have run out of order")

    print_times("blocking", time_rounds(block, REPEATS), BLOCKING_CALLS, "calls")
    print_times("pipelined", time_rounds(pipeline, REPEATS), PIPELINED_CALLS, "calls")


def time_treadle() -> None:
    with (
        treadle.LocalCluster(workers=2, device="cpu") as cluster,
        treadle.Client(cluster) as client,
    ):
        report_calls(client.actor(Counter).add, client.gather)
        group = client.options(ranks=2)
        print_times(
            "group", time_rounds(lambda: client.gather(group.submit(nothing)), GROUP_STARTS)
        )


def time_ray() -> None:
    import ray

    def time_group() -> float:
        """Removing the group is not timed."""
        start = time.perf_counter()
        group = ray.util.placement_group([{"CPU": 1}] * 2)
        strategy = partial(ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy, group)
        ray.get([task.options(scheduling_strategy=strategy(i)).remote() for i in range(2)])
        seconds = time.perf_counter() - start
        time.sleep(1)  # until the workers are given back, or the removal would kill them
        ray.util.remove_placement_group(group)
        time.sleep(0.2)
        return seconds

    with start_ray(2):
        remote = ray.remote(enable_task_events=False)
        counter = remote(Counter).remote()
        report_calls(counter.add.remote, ray.get)
        ray.kill(counter)
        task = remote(nothing)
        print_times("group", [time_group() for _ in range(1 + GROUP_STARTS)])


def make_tensor() -> Any:
    import torch

    return torch.ones(TENSOR_BYTES // 4, device="cuda")


def last_of(tensor: Any) -> float:
    return float(tensor[-1])


class Stage:
    make = staticmethod(make_tensor)
    read = staticmethod(last_of)


def time_tensors(device: str) -> None:
    def pass_on(make: Callable[[], Any], read: Callable[[Any], Any]) -> None:
        if read(make()).result() != 1:
            sys.exit("the tensor is wrong")

    with (
        treadle.LocalCluster(workers=2, device=device) as cluster,
        treadle.Client(cluster) as client,
    ):
        first, second = client.options(workers="w0"), client.options(workers="w1")
        ways = {
            "between tasks": (partial(first.submit, make_tensor), partial(second.submit, last_of)),
            "between actors": (first.actor(Stage).make, second.actor(Stage).read),
        }
        for name, (make, read) in ways.items():
            print_times(name, time_rounds(partial(pass_on, make, read), TENSOR_ROUNDS))


if __name__ == "__main__":
    parts: dict[str, Callable[..., None]] = {
        "treadle": time_treadle,
        "ray": time_ray,
        "tensors": time_tensors,
    }
    parts[sys.argv[1]](*sys.argv[2:])
