"""Asks the scheduler about the cluster's workers, links and named values."""

import ctypes
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from treadle import _library
from treadle._session import Session
from treadle._timeouts import milliseconds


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
        host_bytes: The size of the values that it has spilled to host memory.
        disk_bytes: The size of the values that it has spilled to disk.
        task_count: How many tasks it has queued or running.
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


class ClusterInfo(NamedTuple):
    workers: list[WorkerInfo]
    links: list[LinkInfo]
    names: list[str]


def _decode(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _from_struct(cls: Any, struct: Any) -> Any:
    """Makes an instance of a dataclass from the fields of the same names in a C struct."""
    values = {}
    for field in fields(cls):
        convert: Any = _decode if field.type is str else field.type
        values[field.name] = convert(getattr(struct, field.name))
    return cls(**values)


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
        return ClusterInfo(
            workers=[_from_struct(WorkerInfo, worker.contents) for worker in workers],
            links=[_from_struct(LinkInfo, link.contents) for link in links],
            names=[_decode(name.contents.name) for name in names],
        )
    finally:
        library.treadle_cluster_free(pointer)
