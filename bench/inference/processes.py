"""Measures the CPU time and the memory of this process and all its descendants."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")

SAMPLE_SECONDS = 0.5  # reading a process's memory map is slow

DAEMONS = {"treadle-scheduler": "scheduler", "treadle-worker": "workers", "treadle": "supervisor"}


def measure_all(measure: Callable[[psutil.Process], T]) -> Iterator[tuple[str, T]]:
    """Yields the role and the measurement of each process."""
    client = psutil.Process()
    yield "client", measure(client)
    for process in client.children(recursive=True):
        with suppress(psutil.Error, OSError):  # it has exited
            value = measure(process)
            role = DAEMONS.get(Path(process.exe()).name)
            if role is None:
                has_net = "libtorch" in Path(f"/proc/{process.pid}/maps").read_text()
                role = "executors with the net" if has_net else "executors that only decode"
            yield role, value


@contextmanager
def count_cpu_time() -> Iterator[Counter[tuple[str, str]]]:
    """Gives a counter that will hold the block's CPU seconds, by role and "user" or "system"."""

    def measure(process: psutil.Process) -> tuple[int, tuple[float, float]]:
        return process.pid, process.cpu_times()[:2]

    before = dict(measurement for _, measurement in measure_all(measure))
    seconds: Counter[tuple[str, str]] = Counter()
    yield seconds
    for role, (pid, (user, system)) in measure_all(measure):
        user_before, system_before = before.get(pid, (0, 0))
        seconds.update(
            {(role, "user"): user - user_before, (role, "system"): system - system_before}
        )


def memory_by_role() -> Counter[str]:
    """Returns proportional set sizes, so that a page that processes share is counted once."""
    sizes: Counter[str] = Counter()
    for role, info in measure_all(psutil.Process.memory_full_info):
        sizes[role] += info.pss
    return sizes


def peak_memory(run: Callable[[], object]) -> Counter[str]:
    """Calls `run`, and returns the sample of memory_by_role() that has the largest total."""
    samples = []
    has_ended = threading.Event()

    def sample() -> None:
        while not has_ended.wait(SAMPLE_SECONDS):
            samples.append(memory_by_role())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        run()
    finally:
        has_ended.set()
        sampler.join()
    return max(*samples, memory_by_role(), Counter(), key=Counter.total)


def worker_process(name: str) -> psutil.Process:
    """Returns the worker of this name, among this process's descendants."""
    for role, process in measure_all(lambda process: process):
        if role == "workers" and {name, f"--name={name}"} & set(process.cmdline()):
            return process
    raise LookupError(f"this process has not started a worker {name}")
