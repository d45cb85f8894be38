"""The calls that a task can make of its executor: worker_name() and executor_state()."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from treadle import _classes, _guards, _leftovers, _process

T = TypeVar("T")

_state: dict[Hashable, Any] = {}


def worker_name() -> str:
    """Returns the name of the worker that runs this task. Raises RuntimeError outside a task."""
    name = _process.worker()
    if name is None:
        raise RuntimeError("worker_name() is for tasks, and this process is not an executor")
    return name


class _ClassWatch:
    """Protects the objects in the executor's state from having their classes reset.

    Such an object may keep data on its class, or in the globals of its methods, and the next task
    would reset both when it fills the class. So if a task uses the state and changes a class, that
    class is detached: the state keeps it as it is, and later tasks get a new copy.
    """

    def __init__(self) -> None:
        self.is_watching = False  # whether the running task has used the state
        self._guards: dict[type, _guards.Guard] = {}
        self._fill_count = 0  # _classes.fill_count when the guards were made

    def start(self) -> None:
        """Guards the running task's classes, and those of earlier tasks that used the state."""
        self.is_watching = True
        classes = self._guards.keys() | _classes.task_classes.keys()
        if self._fill_count != _classes.fill_count:  # a fill has put the guards out of date
            self._fill_count = _classes.fill_count
            self._guards = {}
        for cls in classes - self._guards.keys():
            self._guards[cls] = _guards.guard_references(cls)

    def finish(self) -> None:
        """Detaches the classes that the task has changed."""
        self.is_watching = False
        if self._fill_count != _classes.fill_count:
            return  # the changes may come from a fill, and not from the task
        changed = [cls for cls, guard in self._guards.items() if not guard.is_intact()]
        for cls in changed:
            del self._guards[cls]
            _classes.detach(cls)


class_watch = _ClassWatch()


def executor_state(key: Hashable, create: Callable[[], T]) -> T:
    """Returns an object that this process keeps between tasks, such as a loaded model.

    The first call with a given `key` makes the object by calling `create()`. Later calls in the
    same executor return that object. An executor can be replaced at any time, so use this only as a
    cache. Processes that `create()` starts outlive the task too.
    """
    if _process.is_executor():
        class_watch.start()
    if key not in _state:
        with _leftovers.keeping_new_processes():
            _state[key] = create()
    value: T = _state[key]
    return value
