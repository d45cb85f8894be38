"""Chooses which of the processes that a task has left may go on running. The library ends the rest.

A process stays if `setup` or executor_state()'s `create` has started it, or if its Popen or Process
object can be reached from a module. That is where the state is, and where libraries keep their pools.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob
from types import FrameType
from typing import Any

# Helpers that their libraries know only by process id.
_FORK_SERVER = ("multiprocessing.forkserver", "_forkserver", "_forkserver_pid")
_RESOURCE_TRACKERS = [
    (f"{package}.resource_tracker", "_resource_tracker", "_pid")
    for package in ("multiprocessing", "loky.backend", "joblib.externals.loky.backend")
]

# The standard library lists running processes in these, whether or not anyone still wants them.
_RUNNING_PROCESSES = ("multiprocessing.process", "_children")
_REGISTRIES = [
    _RUNNING_PROCESSES,
    ("multiprocessing.util", "_finalizer_registry"),
    ("subprocess", "_active"),
]

_started_for_state: set[int] = set()  # since the last call of choose_kept()


def _look_up(module: str, *attributes: str) -> Any:
    """Returns None if the module has not been imported, or lacks one of the nested attributes."""
    value = sys.modules.get(module)
    for attribute in attributes:
        value = getattr(value, attribute, None)
    return value


def fork_server() -> int:
    """Returns the id of multiprocessing's fork server, or 0 if it has not been started."""
    return _look_up(*_FORK_SERVER) or 0


def _children_of(*parents: int) -> set[int]:
    children: set[int] = set()
    for parent in parents:
        for path in glob(f"/proc/{parent}/task/*/children"):
            with suppress(OSError), open(path, "rb") as file:
                children.update(map(int, file.read().split()))
    return children


@contextmanager
def keeping_new_processes() -> Iterator[None]:
    """Lets the processes that the block starts outlive the task, unless the block fails."""
    before = _children_of(os.getpid(), fork_server())
    yield
    _started_for_state.update(_children_of(os.getpid(), fork_server()) - before)


def _is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """isinstance() would also ask for `__class__`, which runs the code of a lazy proxy."""
    return issubclass(type(value), kinds)


def _reachable_from_modules() -> dict[int, object]:
    """Returns the objects by id. What only a thread refers to is left out, since it is a task's."""
    seen = {
        id(registry): registry for path in _REGISTRIES if (registry := _look_up(*path)) is not None
    }
    frontier: list[object] = [sys.modules]
    while frontier:
        found = {id(each): each for each in filter(gc.is_tracked, gc.get_referents(*frontier))}
        new = {key: found[key] for key in found.keys() - seen.keys()}
        seen |= new
        frontier = [each for each in new.values() if not _is_a(each, (threading.Thread, FrameType))]
    return seen


def _release_unreachable(reachable: dict[int, object]) -> None:
    """Stops multiprocessing from replacing, signalling or awaiting processes that are about to end."""
    if pool_class := _look_up("multiprocessing.pool", "Pool"):
        for each in gc.get_objects():
            if _is_a(each, pool_class) and id(each) not in reachable:
                if not _is_a(each, _look_up("multiprocessing.pool", "ThreadPool")):
                    each.terminate()
    if running := _look_up(*_RUNNING_PROCESSES):
        running -= {each for each in list(running) if id(each) not in reachable}


def _pids_in(reachable: dict[int, Any]) -> set[int]:
    kinds = (
        subprocess.Popen,
        _look_up("multiprocessing.process", "BaseProcess") or subprocess.Popen,
    )
    pids = set()
    for each in reachable.values():
        if _is_a(each, kinds):
            with suppress(AttributeError, ValueError):  # it is half made, or has been closed
                pids.add(each.pid)
    return pids


def choose_kept(found: set[int]) -> set[int]:
    """Returns those of the new processes `found` that may outlive the task that has just ended."""
    if fork_server() in found:
        found = found | _children_of(fork_server())
    helpers = {_look_up(*path) for path in (_FORK_SERVER, *_RESOURCE_TRACKERS)}
    kept = found & (helpers | _started_for_state)
    _started_for_state.clear()
    if kept != found:
        reachable = _reachable_from_modules()
        kept |= found & _pids_in(reachable)
        _release_unreachable(reachable)
    return kept
