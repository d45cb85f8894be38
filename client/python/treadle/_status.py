"""What the scheduler knows of the cluster."""

import ctypes
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from treadle import _library
from treadle._session import Session, milliseconds


@dataclass(frozen=True)
class WorkerInfo:
    """As treadle_worker_info in treadle.h. Sizes are in bytes."""

    name: str
    host: str
    address: str
    device: str  # "cpu", or the GPU's model
    is_gpu: bool
    state: str  # "ready", "paused" or "draining"
    memory_limit: int
    pool_bytes: int  # taken from the device
    buffer_count: int
    buffer_bytes: int  # of values in the pool
    peak_bytes: int  # the most that those have been
    host_bytes: int  # spilled to host memory
    disk_bytes: int  # spilled to disk
    task_count: int  # queued or running


@dataclass(frozen=True)
class LinkInfo:
    """The latest link between two processes."""

    source: str  # the name of the one that connected
    target: str
    transport: str  # "ucx", "tcp" or "relay"
    detail: str  # UCX's lanes, or why the link is not UCX
    is_slow: bool  # TCP, a relay, or UCX with GPU data staged through host memory


class Snapshot(NamedTuple):
    workers: list[WorkerInfo]
    links: list[LinkInfo]
    names: list[str]


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _convert(kind: Any, structs: list[Any]) -> list[Any]:
    readers: dict[str, Any] = {
        field.name: _text if field.type is str else field.type for field in fields(kind)
    }
    return [
        kind(**{name: read(getattr(struct[0], name)) for name, read in readers.items()})
        for struct in structs
    ]


def inspect(session: Session, min_workers: int = 0, timeout: float | None = None) -> Snapshot:
    library = session.library
    pointer = ctypes.POINTER(_library.Cluster)()
    status = library.treadle_inspect(
        session.pointer, max(min_workers, 0), milliseconds(timeout), ctypes.byref(pointer)
    )
    try:
        session.check(status)
        cluster = pointer[0]
        return Snapshot(
            _convert(WorkerInfo, cluster.workers[: cluster.worker_count]),
            _convert(LinkInfo, cluster.links[: cluster.link_count]),
            [_text(name[0].name) for name in cluster.names[: cluster.name_count]],
        )
    finally:
        library.treadle_cluster_free(pointer)
