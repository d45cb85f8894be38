"""Asks the scheduler about the cluster's workers, links and named values."""

import ctypes
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from treadle import _library
from treadle._session import Session
from treadle._timeouts import milliseconds


@dataclass(frozen=True)
class GpuMemory:
    """Who holds the memory of a worker's GPU, as measured once a second. Sizes are in bytes.

    In a container or under MPS, the driver may not say which process holds what. Then
    `unattributed_bytes` stands for the three sizes before it, which are None.

    Attributes:
        total_bytes: All that the GPU has. What the other sizes leave of it is the driver's own.
        free_bytes: What no process holds.
        pool_bytes: What the worker's pool holds.
        context_bytes: What the worker's own process holds, apart from the pool.
        executor_bytes: What its executors and commands hold.
        other_bytes: What all other processes hold, including other workers and their tasks.
        unattributed_bytes: All that is used outside the pool, or None if its holders are known.
    """

    total_bytes: int
    free_bytes: int
    pool_bytes: int
    context_bytes: int | None
    executor_bytes: int | None
    other_bytes: int | None
    unattributed_bytes: int | None


@dataclass(frozen=True)
class HostInfo:
    """A machine, or the part of one that some workers have been allocated. Sizes are in bytes.

    Its workers share what it has. They have equal HostInfos, so a set of those has each host once.

    Attributes:
        name: The machine's name.
        allocation: The part of the machine, such as "Slurm job 17", or "".
        worker_count: How many workers it has.
        cpus: The cores that tasks may hold together.
        held_cpus: The cores that tasks hold now.
        memory: The RAM that tasks may hold together, by their option `host_memory`.
        held_memory: What tasks hold of that now, whether or not they use it.
        disk_limit: The most that its workers may spill to disk.
        disk_bytes: What they have spilled.
    """

    name: str
    allocation: str
    worker_count: int
    cpus: int
    held_cpus: int
    memory: int
    held_memory: int
    disk_limit: int
    disk_bytes: int


@dataclass(frozen=True)
class WorkerInfo:
    """One worker, as Client.workers() reports it. Sizes are in bytes.

    Attributes:
        name: The worker's name, as the option `workers` takes it.
        host: The machine that it runs on.
        address: The address at which other processes connect to it.
        device: "cpu", or the model of its GPU.
        is_gpu: Whether it has a GPU.
        state: "ready", "paused" or "draining".
        memory_limit: The most that its pool may take from the device.
        pool_bytes: How much its pool has taken from the device.
        buffer_count: How many values it holds.
        buffer_bytes: The size of the values in its pool.
        peak_bytes: The most that `buffer_bytes` has been.
        host_bytes: The size of the values in its host memory: host objects, and spilled ones.
        disk_bytes: The size of the values that it has spilled to disk.
        task_count: How many tasks it has queued or running.
        host_limit: The most that `host_bytes` may be.
        gpu_memory: Who holds its GPU's memory, or None if it has no GPU or cannot measure it.
        host_info: What its host has, and what tasks hold of that.
        cpus: How many of its host's cores it may use.
        concurrency: How many tasks with no `share` it runs at once.
        cpu_task_count: How many of its tasks are for its cores, beside its GPU's work.
        waiting_count: How many of its tasks have given up their turn, to wait for other tasks.
    """

    name: str
    host: str
    address: str
    device: str
    is_gpu: bool
    state: str
    memory_limit: int
    pool_bytes: int
    buffer_count: int
    buffer_bytes: int
    peak_bytes: int
    host_bytes: int
    disk_bytes: int
    task_count: int
    host_limit: int = 0
    gpu_memory: GpuMemory | None = None
    host_info: HostInfo | None = None
    cpus: int = 0
    concurrency: int = 1
    cpu_task_count: int = 0
    waiting_count: int = 0


@dataclass(frozen=True)
class LinkInfo:
    """The latest connection between two of the cluster's processes, as Client.links() reports it.

    Attributes:
        source: The name of the process that connected.
        target: The name of the process that it connected to.
        transport: "ucx", "tcp" or "relay".
        detail: The lanes that UCX uses, or why the link does not use UCX.
        is_slow: Whether the link lacks a faster path. If so, `detail` says why.
    """

    source: str
    target: str
    transport: str
    detail: str
    is_slow: bool


@dataclass(frozen=True)
class ActorInfo:
    """One instance of an actor or of a pool, or a generator, as Client.actors() reports it.

    Attributes:
        id: A number that the instances of a pool share.
        name: That of its class.
        published_as: One of the names by which it can be looked up, or "".
        state: "waiting" for a worker, "starting", "idle", "busy" or "dead".
        cause: Why it has died, or "".
        worker: The name of its worker, or "".
        call_count: Its unfinished calls; in a pool, those that it has been given.
        if_drained: What draining its worker would mean, as a phrase that follows its name.
    """

    id: int
    name: str
    published_as: str
    state: str
    cause: str
    worker: str
    call_count: int
    restarts_left: int
    is_generator: bool
    if_drained: str


class ClusterInfo(NamedTuple):
    workers: list[WorkerInfo]
    links: list[LinkInfo]
    names: list[str]
    actors: list[ActorInfo]


def _decode(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _from_struct(cls: Any, struct: Any, **values: object) -> Any:
    """Makes an instance of a dataclass. Fields that are not in `values` come from a C struct."""
    for field in fields(cls):
        if field.name not in values:
            convert: Any = _decode if field.type is str else field.type
            values[field.name] = convert(getattr(struct, field.name))
    return cls(**values)


def _gpu_memory_from(gpu: _library.GpuMemory) -> GpuMemory:
    is_attributed = gpu.is_attributed
    return GpuMemory(
        total_bytes=gpu.total_bytes,
        free_bytes=gpu.free_bytes,
        pool_bytes=gpu.pool_bytes,
        context_bytes=gpu.context_bytes if is_attributed else None,
        executor_bytes=gpu.executor_bytes if is_attributed else None,
        other_bytes=gpu.other_bytes if is_attributed else None,
        unattributed_bytes=None if is_attributed else gpu.unattributed_bytes,
    )


def _worker_from(worker: _library.Worker) -> Any:
    gpu_memory = _gpu_memory_from(worker.gpu_memory.contents) if worker.gpu_memory else None
    host_info = _from_struct(HostInfo, worker.host_info.contents)
    return _from_struct(WorkerInfo, worker, gpu_memory=gpu_memory, host_info=host_info)


def inspect(session: Session, min_workers: int = 0, timeout: float | None = None) -> ClusterInfo:
    """Waits until the cluster has at least `min_workers` workers, and describes it."""
    library = session.library
    pointer = ctypes.POINTER(_library.Cluster)()
    status = library.treadle_inspect(
        session.pointer, max(min_workers, 0), milliseconds(timeout), ctypes.byref(pointer)
    )
    try:
        session.check(status)
        cluster = pointer.contents
        workers = cluster.workers[: cluster.worker_count]
        links = cluster.links[: cluster.link_count]
        names = cluster.names[: cluster.name_count]
        actors = cluster.actors[: cluster.actor_count]
        return ClusterInfo(
            workers=[_worker_from(worker.contents) for worker in workers],
            links=[_from_struct(LinkInfo, link.contents) for link in links],
            names=[_decode(name.contents.name) for name in names],
            actors=[_from_struct(ActorInfo, actor.contents) for actor in actors],
        )
    finally:
        library.treadle_cluster_free(pointer)
