"""What a task can ask of its executor."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from treadle import _classes, _snapshots

T = TypeVar("T")

_state: dict[Hashable, Any] = {}
_worker: str | None = None


def become_executor(worker: str) -> None:
    global _worker
    _worker = worker


def is_executor() -> bool:
    return _worker is not None


def worker_name() -> str:
    """Of the worker that runs this task."""
    if _worker is None:
        raise RuntimeError("worker_name() is for tasks, and this process is not an executor")
    return _worker


class _ClassWatch:
    """An object in the state may keep its data on its class, or in the globals of its methods.

    The next task would reset those. So a class that has changed in a task that used the state is
    left to the state, and later tasks get a new copy of it.
    """

    def __init__(self) -> None:
        self.is_on = False  # for the running task
        self._guards: dict[type, _snapshots.Guard] = {}
        self._fill_count = 0  # when the guards were made

    def begin(self) -> None:
        self.is_on = True
        kinds = self._guards.keys() | _classes.settled.keys()
        if self._fill_count != _classes.fill_count:
            self._fill_count, self._guards = _classes.fill_count, {}
        for kind in kinds - self._guards.keys():
            self._guards[kind] = _snapshots.guard_assignments(kind)

    def end(self) -> None:
        self.is_on = False
        if self._fill_count == _classes.fill_count:  # or else the changes are not the task's
            for kind in [kind for kind, guard in self._guards.items() if not guard.is_intact()]:
                del self._guards[kind]
                _classes.detach(kind)


class_watch = _ClassWatch()


def executor_state(key: Hashable, create: Callable[[], T]) -> T:
    """What this process keeps under `key`: a model, say. The first call has `create` make it."""
    if is_executor():
        class_watch.begin()
    if key not in _state:
        _state[key] = create()
    value: T = _state[key]
    return value
