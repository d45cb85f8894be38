"""Makes Dask's disk shuffle fail with an error where it would silently give a wrong result.

That shuffle passes rows between tasks through a *store*, which is a temporary folder of files. It
treats a file that it cannot see as empty, so it loses rows if the workers do not share the folder.
It also appends to the files, so it repeats rows if a task runs twice.

This module refuses a shuffle across several machines, and adds checks to the graph for the other
cases. The graph's tasks refer to _mark, _checked, _begin and _second by name.
"""

import hashlib
import os
from collections.abc import Hashable, Iterable
from typing import Any

from dask._task_spec import Task, TaskRef

from treadle._errors import TreadleError
from treadle._status import WorkerInfo

_MARK_FILE = "seen-by-treadle"
_ADVICE = (
    'Use the task-based one: shuffle_method="tasks" for a dataframe, shuffle="tasks" for a bag, '
    'or dask.config.set({"dataframe.shuffle.method": "tasks"}) for both'
)


def store_keys(keys: Iterable[Hashable]) -> set[Hashable]:
    """Returns the keys of the nodes in which dataframes and bags create their stores."""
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


def _mark_path(store: Any) -> str:
    while hasattr(store, "partd"):  # a store that encodes rows wraps the one that has the files
        store = store.partd
    return os.path.join(store.path, _MARK_FILE)


def _mark(store: object) -> object:
    """Creates the mark in a new store's folder, and returns the store."""
    open(_mark_path(store), "w").close()
    return store


def _checked(result: object, *stores: object) -> object:
    """Returns a task's result, or raises if this worker does not see the mark of each store."""
    for mark in map(_mark_path, stores):
        if not os.path.exists(mark):
            raise TreadleError(
                f"Dask's disk shuffle would lose rows, since this worker does not see the files in "
                f"{os.path.dirname(mark)}. {_ADVICE}"
            )
    return result


def _begin(writer: str, *stores: object) -> None:
    """Records in each store that a task has begun to write, or raises if it had begun before."""
    _checked(None, *stores)
    for mark in map(_mark_path, stores):
        try:
            open(f"{mark}-{writer}", "x").close()
        except FileExistsError:
            raise TreadleError(
                f"Dask's disk shuffle would repeat rows, since a task that adds to its files has "
                f"been started again. {_ADVICE}"
            ) from None


def _second(first: object, second: object) -> object:
    """Lets a node run one task before another, since arguments are computed in order."""
    return second


def _reads_from_store(node: Any) -> bool:
    """Tells a store's readers from its writers: only readers depend on the shuffle's barrier."""
    return any("barrier-" in str(key) for key in node.dependencies)


def add_checks(graph: dict[Hashable, Any], stores: set[Hashable]) -> None:
    """Makes the graph put a mark in each store, and look for it after each use of the store.

    That catches what the names of machines do not show: a private /tmp, a worker that joins later,
    and a folder that has been cleaned away. A task that writes also leaves a mark of its own, so
    that a second run of it is caught.
    """
    for key, node in graph.items():
        if used_keys := node.dependencies & stores:
            used = list(map(TaskRef, used_keys))
            if not _reads_from_store(node):
                writer = hashlib.sha256(repr(key).encode()).hexdigest()
                node = Task(key, _second, Task(None, _begin, writer, *used), node)
            graph[key] = Task(key, _checked, node, *used)
    # A bag's store empties its folder when the task that created it ends, so a second task marks
    # it.
    for key in stores:
        unmarked = ("unmarked", key)
        graph[unmarked] = graph[key]
        graph[key] = Task(key, _mark, TaskRef(unmarked))
