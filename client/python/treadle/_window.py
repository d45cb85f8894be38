"""Decides how far a stream may run ahead of the program that reads it.

A *slot* is room for one running task. The window has two tasks for each slot, so that one is queued
while the other runs. Tiny tasks need more than that to hide the time that messages take, so the
window also has as many as the program has just read in a moment. It has fewer if results are large.
"""

import time
from typing import NamedTuple

from treadle._options import Options, worker_names
from treadle._status import HostInfo, WorkerInfo

_MOMENT_SECONDS = 0.05  # longer than a round trip, so that a window that is too small will grow
_TINY_TASKS_PER_SLOT = 256

# What finished results may take while they wait to be read.
_BYTES_PER_SLOT = 64 << 20
_MEMORY_DIVISOR = 4  # they may take a quarter of the workers' memory
_RESULTS_PER_SLOT = 1024
_RESULT_LIMIT = 65536

_SIZE_DECAY = 0.9  # how much of the expected size is left after a smaller result


class Capacity(NamedTuple):
    """What a cluster has for one kind of task."""

    slots: int
    result_bytes: int  # the most that results which wait to be read should take


def _may_run_on(worker: WorkerInfo, options: Options) -> bool:
    names = worker_names(options.get("workers"))
    if worker.state == "draining" or (names and worker.name not in names):
        return False
    return worker.is_gpu or options.get("device") != "gpu"


def _slots_of_host(workers: list[WorkerInfo], options: Options) -> int:
    """Returns how many tasks these workers, which are all on one host, can run at once."""
    share = options.get("share")
    cores = sum(worker.cpus for worker in workers)  # each may be bound to cores of its own
    if host := workers[0].host_info:
        cores = min(cores, host.cpus)
    cores_per_task = options.get("cpus")
    if options.get("device") == "cpu" and any(worker.is_gpu for worker in workers):
        return cores // (cores_per_task or 1)
    slots = sum(int(1 / share) if share else worker.concurrency for worker in workers)
    return min(slots, cores // cores_per_task) if cores_per_task else slots


def capacity_for(workers: list[WorkerInfo], options: Options) -> Capacity:
    """Returns what the workers have for tasks with these options.

    It leaves out the needs that it cannot judge, such as resources, and so may count too many
    slots. There is always one, so that a task is submitted and can say what it waits for.
    """
    hosts: dict[HostInfo | None, list[WorkerInfo]] = {}
    memory = 0
    for worker in workers:
        if _may_run_on(worker, options):
            hosts.setdefault(worker.host_info, []).append(worker)
            uses_host_memory = worker.is_gpu and options.get("device") == "cpu"
            memory += worker.host_limit if uses_host_memory else worker.memory_limit
    slots = max(sum(_slots_of_host(host, options) for host in hosts.values()), 1)
    return Capacity(slots, min(slots * _BYTES_PER_SLOT, memory // _MEMORY_DIVISOR))


class Window:
    """The default window of one stream.

    It needs no lock, because each attribute is written by one method, and so by one thread.
    """

    def __init__(self) -> None:
        self.capacity = Capacity(slots=1, result_bytes=0)
        self._expected_size = 0.0  # of a result; 0 until there has been one
        self._moment_start = 0.0
        self._read_in_moment = 0
        self._read_in_last_moment = 0

    def note_result(self, size: int) -> None:
        """Takes note of the size of a task's result."""
        self._expected_size = max(size, self._expected_size * _SIZE_DECAY, 1)

    def note_read(self) -> None:
        """Takes note that the program has been given a future."""
        now = time.monotonic()
        age = now - self._moment_start
        if age > _MOMENT_SECONDS:
            self._read_in_last_moment = self._read_in_moment if age < 2 * _MOMENT_SECONDS else 0
            self._moment_start, self._read_in_moment = now, 0
        self._read_in_moment += 1

    def size(self) -> int:
        """Returns how many tasks may have been submitted and not yet read."""
        slots, result_bytes = self.capacity
        least = slots + 1
        if not self._expected_size:
            return least
        just_read = max(self._read_in_moment, self._read_in_last_moment)
        wanted = 2 * slots + min(just_read, slots * _TINY_TASKS_PER_SLOT)
        return max(min(wanted, int(result_bytes / self._expected_size)), least)

    def may_pass_straggler(self, unfinished: int, early: int, early_bytes: int) -> bool:
        """Returns whether to submit a task beyond the window, because the cluster would be idle.

        The program waits for one of the `unfinished` tasks. `early` results, of `early_bytes` in
        all, have come before their turn.
        """
        slots, result_bytes = self.capacity
        return (
            unfinished <= max(self.size() - slots, slots)
            and early < min(slots * _RESULTS_PER_SLOT, _RESULT_LIMIT)
            and early_bytes + unfinished * self._expected_size < result_bytes
        )
