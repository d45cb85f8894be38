"""Executor: the cluster behind the interface of concurrent.futures, like a process pool.

This class has nothing to do with the executor processes that run tasks, which are in _executor.
Each task has two futures here: Treadle's own, and the standard one that the caller gets. A callback
on the first copies its outcome to the second, and cancelling the second cancels the first.
"""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from treadle._future import Future
from treadle._submitter import Submitter

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """A concurrent.futures.Executor that runs calls on the cluster. See Client.get_executor().

    Each result is fetched as soon as it exists. The futures stay pending until their tasks end, so
    even a running task can be cancelled.
    """

    def __init__(self, submitter: Submitter[Future[Any]]) -> None:
        self._submitter = submitter
        self._lock = threading.Lock()
        # Treadle's future for each standard future that has yet to end.
        self._tasks: dict[concurrent.futures.Future[Any], Future[Any]] = {}
        self._is_shut_down = False

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        """Submits `fn(*args, **kwargs)`. Unlike Client.submit(), it reserves no keywords."""
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        task = self._submitter._submit(fn, args, kwargs)
        standard: concurrent.futures.Future[T] = concurrent.futures.Future()
        with self._lock:
            self._tasks[standard] = task
        standard.add_done_callback(self._on_standard_future_done)
        task.add_done_callback(lambda ended: _copy_outcome(ended, standard))
        return standard

    def _on_standard_future_done(self, standard: concurrent.futures.Future[Any]) -> None:
        with self._lock:
            task = self._tasks.pop(standard)
        if standard.cancelled():
            task.cancel()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuses further calls. The client stays open.

        Args:
            wait: Whether to wait for the calls that have been submitted.
            cancel_futures: Whether to cancel those calls, including any that are running.
        """
        self._is_shut_down = True
        with self._lock:
            pending = list(self._tasks)
        if cancel_futures:
            for standard in pending:
                standard.cancel()
        if wait:
            concurrent.futures.wait(pending)


def _copy_outcome(task: Future[T], standard: concurrent.futures.Future[T]) -> None:
    if task.cancelled():
        standard.cancel()
    if standard.set_running_or_notify_cancel():
        try:
            value = task.result()
        except Exception as error:
            standard.set_exception(error)
        else:
            standard.set_result(value)
