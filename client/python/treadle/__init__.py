"""Treadle runs graphs of tasks on many GPUs.

with treadle.LocalCluster() as cluster, treadle.Client(cluster) as client:
    squares = client.map(lambda x: x * x, range(10))
    print(client.submit(sum, squares).result())
"""

from treadle._client import Client
from treadle._cluster import LocalCluster
from treadle._errors import (
    CancelledError,
    DataLostError,
    OutOfMemoryError,
    RemoteTraceback,
    TaskError,
    TreadleError,
    UnreachableError,
)
from treadle._future import Future
from treadle._lock import Lock
from treadle._plugins import Function
from treadle._pool import Executor
from treadle._status import LinkInfo, WorkerInfo
from treadle._submitter import Submitter
from treadle._task import executor_state, worker_name
from treadle._waiting import DoneAndNotDone, as_completed, progress, wait

__all__ = [
    "CancelledError",
    "Client",
    "DataLostError",
    "DoneAndNotDone",
    "Executor",
    "Function",
    "Future",
    "LinkInfo",
    "LocalCluster",
    "Lock",
    "OutOfMemoryError",
    "RemoteTraceback",
    "Submitter",
    "TaskError",
    "TreadleError",
    "UnreachableError",
    "WorkerInfo",
    "as_completed",
    "executor_state",
    "progress",
    "wait",
    "worker_name",
]
