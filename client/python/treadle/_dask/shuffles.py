"""Guards against Dask's disk shuffle, which takes a file that it cannot see for an empty one."""

import hashlib
import os
from collections.abc import Hashable, Iterable
from typing import Any

from dask._task_spec import Task, TaskRef

from treadle._errors import TreadleError
from treadle._status import WorkerInfo

_MARK = "seen-by-treadle"
_ADVICE = (
    'Use the task-based one: shuffle_method="tasks" for a dataframe, shuffle="tasks" for a bag, '
    'or dask.config.set({"dataframe.shuffle.method": "tasks"}) for both'
)


def stores_in(keys: Iterable[Hashable]) -> set[Hashable]:
    """The keys under which dataframes and bags make their folders."""
    return {
        key
        for key in keys
        if type(key) is tuple and len(key) == 1 and str(key[0]).startswith(("zpartd-", "partd-"))
    }


def require_one_host(workers: Iterable[WorkerInfo]) -> None:
    hosts = sorted({worker.host for worker in workers})
    if len(hosts) > 1:
        raise ValueError(
            f"Dask's disk shuffle would lose rows between the hosts {', '.join(hosts)}. {_ADVICE}"
        )


def _mark_of(store: Any) -> str:
    while hasattr(store, "partd"):  # an encoding, around the files
        store = store.partd
    return os.path.join(store.path, _MARK)


def _mark(store: object) -> object:
    open(_mark_of(store), "w").close()
    return store


def _checked(result: object, *stores: object) -> object:
    for mark in map(_mark_of, stores):
        if not os.path.exists(mark):
            raise TreadleError(
                f"Dask's disk shuffle would lose rows, since this worker does not see the files in "
                f"{os.path.dirname(mark)}. {_ADVICE}"
            )
    return result


def _begin(writer: str, *stores: object) -> None:
    _checked(None, *stores)
    for mark in map(_mark_of, stores):
        try:
            open(f"{mark}-{writer}", "x").close()
        except FileExistsError:
            raise TreadleError(
                f"Dask's disk shuffle would repeat rows, since a task that adds to its files has "
                f"been started again. {_ADVICE}"
            ) from None


def _second(first: object, second: object) -> object:
    return second


def _reads(node: Any) -> bool:
    """Those that read wait for a barrier, which waits for those that write."""
    return any("barrier-" in str(key) for key in node.dependencies)


def guard(graph: dict[Hashable, Any], stores: set[Hashable]) -> None:
    """Marks each folder, and has each task that has used it look for the mark.

    That catches what hosts' names do not show: a private /tmp, a worker that joins later, and a
    folder that has been cleaned away. A task that writes leaves a mark of its own.
    """
    for key, node in graph.items():
        if used := node.dependencies & stores:
            folders = list(map(TaskRef, used))
            if not _reads(node):
                writer = hashlib.sha256(repr(key).encode()).hexdigest()
                node = Task(key, _second, Task(None, _begin, writer, *folders), node)
            graph[key] = Task(key, _checked, node, *folders)
    # A bag's store empties its folder as the task that has made it ends.
    for key in stores:
        unmarked = ("unmarked", key)
        graph[unmarked] = graph[key]
        graph[key] = Task(key, _mark, TaskRef(unmarked))
