"""The cluster as a concurrent.futures.Executor."""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from treadle._future import Future
from treadle._submitter import Submitter

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """From Client.get_executor(). Each result is fetched as soon as it exists.

    Its futures stay pending until they end, so even a running task can be cancelled.
    """

    def __init__(self, submitter: Submitter[Future[Any]]) -> None:
        self._submitter = submitter
        self._lock = threading.Lock()
        self._tasks: dict[concurrent.futures.Future[Any], Future[Any]] = {}
        self._is_shut_down = False

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        """Every keyword is the function's."""
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        task = self._submitter._submit(fn, args, kwargs)
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        with self._lock:
            self._tasks[outcome] = task
        outcome.add_done_callback(self._forget)
        task.add_done_callback(lambda ended: _deliver(ended, outcome))
        return outcome

    def _forget(self, outcome: concurrent.futures.Future[Any]) -> None:
        with self._lock:
            task = self._tasks.pop(outcome)
        if outcome.cancelled():
            task.cancel()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """The client stays open."""
        self._is_shut_down = True
        with self._lock:
            outcomes = list(self._tasks)
        for outcome in outcomes if cancel_futures else ():
            outcome.cancel()
        if wait:
            concurrent.futures.wait(outcomes)


def _deliver(task: Future[T], outcome: concurrent.futures.Future[T]) -> None:
    if task.cancelled():
        outcome.cancel()
    if outcome.set_running_or_notify_cancel():
        try:
            value = task.result()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(value)
