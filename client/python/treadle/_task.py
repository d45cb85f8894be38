"""What a task can ask of its executor."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_state: dict[Hashable, Any] = {}
_worker: str | None = None


def become_executor(worker: str) -> None:
    global _worker
    _worker = worker


def worker_name() -> str:
    """Of the worker that runs this task."""
    if _worker is None:
        raise RuntimeError("worker_name() is for tasks, and this process is not an executor")
    return _worker


def executor_state(key: Hashable, create: Callable[[], T]) -> T:
    """What this process keeps under `key`: a model, say. The first call has `create` make it."""
    if key not in _state:
        _state[key] = create()
    value: T = _state[key]
    return value
