"""Treadle runs graphs of tasks on many GPUs.

A Client submits calls to a cluster, and gets a Future for each. A future that is passed to another
call makes that call wait for it, and is replaced by its value:

    with treadle.LocalCluster() as cluster, treadle.Client(cluster) as client:
        squares = client.map(lambda x: x * x, range(10))
        print(client.submit(sum, squares).result())

A call gives the result that it would give if its function and arguments were copied at submit(),
and that one task had the copy to itself. A future's value never changes.
"""

# The package runs in two kinds of process: the user's program, which is the client, and the
# executors that workers start to run its tasks. Begin reading at _client.py and _executor.py.
#
# A pickle refers to a class or function by its module and name, and a cluster stores pickles across
# upgrades. So the names below must stay in the modules that they come from.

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
from treadle._generator import ItemStream
from treadle._handles import Actor, Method
from treadle._lock import Lock
from treadle._nesting import get_client
from treadle._plugins import Function
from treadle._pool import Executor
from treadle._ranks import rank, world_size
from treadle._status import ActorInfo, GpuMemory, HostInfo, LinkInfo, WorkerInfo
from treadle._stream import Stream
from treadle._submitter import Submitter
from treadle._task import executor_state, worker_name
from treadle._waiting import DoneAndNotDone, as_completed, progress, wait

__all__ = [
    "Actor",
    "ActorInfo",
    "CancelledError",
    "Client",
    "DataLostError",
    "DoneAndNotDone",
    "Executor",
    "Function",
    "Future",
    "GpuMemory",
    "HostInfo",
    "ItemStream",
    "LinkInfo",
    "LocalCluster",
    "Lock",
    "Method",
    "OutOfMemoryError",
    "RemoteTraceback",
    "Stream",
    "Submitter",
    "TaskError",
    "TreadleError",
    "UnreachableError",
    "WorkerInfo",
    "as_completed",
    "executor_state",
    "get_client",
    "progress",
    "rank",
    "wait",
    "worker_name",
    "world_size",
]
