"""python_tasks.py TASKS [DEVICE]

Times Python tasks on Treadle, and then on Dask and Ray where installed, with two workers each.
Every result reaches the client. Dask and Ray get a tenth of the tasks, as they take far longer.
With a GPU as DEVICE, it times a chain of tiny CuPy tasks instead, against a loop in one process.
"""

import statistics
import sys
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from peers import REPEATS, start_dask, start_ray
from timing import print_times, time_rounds

import treadle

ROUND_TRIPS = 1001

# Maps the name of a measurement to the median seconds that one task took.
Figures = dict[str, float]


def increment(number: Any) -> Any:
    return number + 1


def report(name: str, action: Callable[[], object], tasks: int, repeats: int = REPEATS) -> Figures:
    seconds = [whole / tasks for whole in time_rounds(action, repeats)]
    print_times(name, seconds, 1, "tasks")
    return {name: statistics.median(seconds[1:])}


def chain(submit: Callable[[Any], Any], first: object, length: int) -> Any:
    return reduce(lambda last, _: submit(last), range(length), first)


def measure(
    submit: Callable[[Any], Any],
    submit_all: Callable[[range], Any],
    get: Callable[[Any], Any],
    count: int,
) -> Figures:
    if get(submit_all(range(1000))) != [*range(1, 1001)] or get(chain(submit, 0, 100)) != 100:
        sys.exit("the result is wrong")
    return (
        report("round trip", lambda: get(submit(0)), 1, ROUND_TRIPS)
        | report("independent", lambda: get(submit_all(range(count))), count)
        | report("in a chain", lambda: get(chain(submit, 0, count // 5)), count // 5)
    )


def time_treadle(count: int) -> Figures:
    with treadle.LocalCluster(2, "cpu") as cluster, treadle.Client(cluster) as client:
        submit = partial(client.submit, increment)
        figures = measure(submit, partial(client.map, increment), client.gather, count)
        report("independent, without map", lambda: client.gather(map(submit, range(count))), count)
        return figures


def time_dask(count: int) -> Figures:
    with start_dask(2) as client:
        submit = partial(client.submit, increment, pure=False)
        return measure(submit, partial(client.map, increment, pure=False), client.gather, count)


def time_ray(count: int) -> Figures:
    ray = import_module("ray")
    with start_ray(2):
        submit = ray.remote(enable_task_events=False)(increment).remote
        return measure(submit, lambda numbers: [*map(submit, numbers)], ray.get, count)


def compare(count: int) -> None:
    print("-- Treadle")
    ours = time_treadle(count)
    peers = []
    for name, module, time_peer in ("Dask", "distributed", time_dask), ("Ray", "ray", time_ray):
        print(f"-- {name}")
        if find_spec(module):
            peers.append(time_peer(count // 10))
        else:
            print(f"not run, since {sys.executable} does not have {module}")
    if not peers:
        return
    for name in ours:
        print(f"{name}, the better peer's time against ours: ", end="")
        print(f"{min(peer[name] for peer in peers) / ours[name]:.1f}")


def time_cupy(count: int, device: str) -> None:
    first = import_module("cupy").zeros(1000)
    print("-- floor, a loop in one process")
    report("in a chain", lambda: chain(increment, first, count).get(), count)
    print("-- Treadle")
    with treadle.LocalCluster(1, device) as cluster, treadle.Client(cluster) as client:
        submit = partial(client.submit, increment)
        report("in a chain", lambda: chain(submit, first, count).result(), count)


if __name__ == "__main__":
    if sys.argv[2:] in ([], ["cpu"]):
        compare(int(sys.argv[1]))
    else:
        time_cupy(int(sys.argv[1]), sys.argv[2])
