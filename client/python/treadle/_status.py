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


class Snapshot(NamedTuple):
    workers: list[WorkerInfo]
    names: list[str]


def _worker_info(worker: _library.Worker) -> WorkerInfo:
    values: dict[str, Any] = {}
    for field in fields(WorkerInfo):
        value = getattr(worker, field.name)
        values[field.name] = value.decode(errors="replace") if field.type is str else value
    values["is_gpu"] = bool(worker.is_gpu)
    return WorkerInfo(**values)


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
            [_worker_info(worker[0]) for worker in cluster.workers[: cluster.worker_count]],
            [
                name[0].name.decode(errors="surrogateescape")
                for name in cluster.names[: cluster.name_count]
            ],
        )
    finally:
        library.treadle_cluster_free(pointer)
