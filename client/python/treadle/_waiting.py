"""Waits for several futures: wait(), as_completed(), progress(), and the work of Client.gather().

Waiting for all of some futures, or for the first, is done by the C library. Anything that needs the
futures in the order in which they end uses their callbacks, which put them on a queue.
"""

import queue
import sys
import time
from collections.abc import Iterable, Iterator, KeysView, Mapping, ValuesView
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, FIRST_EXCEPTION
from contextlib import suppress
from ctypes import byref, c_size_t, c_void_p
from typing import Any, NamedTuple, TextIO, cast

from treadle._errors import Status
from treadle._future import Future, results_of
from treadle._handles import Actor
from treadle._signals import raise_interrupt
from treadle._timeouts import Deadline, milliseconds

# The longest single wait on a queue. Python misses a signal that comes just as a wait begins, so a
# longer wait is made of several, to let Ctrl-C through.
POLL_SECONDS = 0.05

_BAR_WIDTH = 40
_REDRAW_SECONDS = 0.1

# Besides mappings, these are the types that are searched for futures.
_COLLECTIONS = list, tuple, set, frozenset, Iterator, KeysView, ValuesView


def _collect_futures(item: object, found: dict[Future[Any], None]) -> None:
    if isinstance(item, Future):
        found[item] = None
    elif isinstance(item, Actor):  # whose future ends with its constructor
        found[item._reference.future] = None
    elif hasattr(type(item), "__dask_graph__"):
        graph = cast(Any, item).__dask_graph__() or {}
        found.update((node, None) for node in graph.values() if isinstance(node, Future))
    elif isinstance(item, Mapping):
        _collect_futures((*item, *item.values()), found)
    elif isinstance(item, _COLLECTIONS):
        for inner in item:
            _collect_futures(inner, found)


def futures_in(value: object) -> list[Future[Any]]:
    """Returns the distinct futures in a value, at any depth of containers and Dask collections."""
    found: dict[Future[Any], None] = {}  # an ordered set
    _collect_futures(value, found)
    return list(found)


def _ends_in_failure(item: object, deadline: Deadline) -> bool:
    """Waits for an item that is a future, and returns whether it has ended without a value."""
    return isinstance(item, Future) and item._wait(deadline.remaining()) not in (0, Status.TIMEOUT)


def gather(item: Any, skip_failures: bool, deadline: Deadline) -> Any:
    """Returns a copy of the containers in `item`, with each future replaced by its value."""
    if isinstance(item, Future):
        return item.result(deadline.remaining())
    if isinstance(item, dict):
        return {
            key: gather(inner, skip_failures, deadline)
            for key, inner in item.items()
            if not (skip_failures and _ends_in_failure(inner, deadline))
        }
    if not isinstance(item, _COLLECTIONS):
        return item
    items = list(item)  # a generator may submit the tasks, so it is exhausted before any wait
    if skip_failures:
        items = [inner for inner in items if not _ends_in_failure(inner, deadline)]
    if set(map(type, items)) == {Future}:
        values = results_of(items, deadline)
    else:
        values = [gather(inner, skip_failures, deadline) for inner in items]
    if hasattr(item, "_make"):  # a named tuple
        return item._make(values)
    return type(item)(values) if isinstance(item, (tuple, set, frozenset)) else values


class DoneAndNotDone(NamedTuple):
    """The result of wait(): the futures that have ended, and those that have not."""

    done: set[Future[Any]]
    not_done: set[Future[Any]]


def _wait_for_any(futures: list[Future[Any]], timeout: float | None) -> None:
    """Returns once one of the futures has ended, or the timeout has passed."""
    if not futures:
        return
    session = futures[0].client._session
    session.require_own_process()
    if any(future.client is not futures[0].client for future in futures):
        raise ValueError("to wait for the first of some futures, they must be of one client")
    handles = (c_void_p * len(futures))(*(future._handle for future in futures))
    session.library.treadle_wait_any(
        session.pointer, handles, len(futures), milliseconds(timeout), byref(c_size_t())
    )
    raise_interrupt()


def _wait_for_failure(futures: list[Future[Any]], timeout: float | None) -> None:
    """Returns once one of the futures has failed, or all have ended."""
    for future in as_completed(futures, timeout=timeout):
        if future._wait(0) != 0:
            return


def wait(
    futures: object, timeout: float | None = None, return_when: str = ALL_COMPLETED
) -> DoneAndNotDone:
    """Waits for futures to end, with or without a value, and fetches nothing.

    Args:
        futures: A future, a persisted Dask collection, or any nesting of containers of these.
        timeout: The seconds after which to raise TimeoutError, as Dask does.
        return_when: "ALL_COMPLETED", "FIRST_COMPLETED" or "FIRST_EXCEPTION", which mean what they
            do in concurrent.futures.

    Returns:
        A named tuple of two sets of futures, `done` and `not_done`.
    """
    all_futures = futures_in(futures)
    deadline = Deadline(timeout)
    if return_when == ALL_COMPLETED:
        for future in all_futures:
            if future._wait(deadline.remaining()) == Status.TIMEOUT:
                raise TimeoutError(f"{future!r} has not finished within {timeout} s")
        return DoneAndNotDone(set(all_futures), set())

    if return_when == FIRST_EXCEPTION:
        _wait_for_failure(all_futures, timeout)
    elif return_when == FIRST_COMPLETED:
        _wait_for_any(all_futures, timeout)
    else:
        raise ValueError(
            f"return_when is ALL_COMPLETED, FIRST_COMPLETED or FIRST_EXCEPTION, not {return_when!r}"
        )
    done = {future for future in all_futures if future.done()}
    if all_futures and not done:
        raise TimeoutError(f"none of {len(all_futures)} futures has finished within {timeout} s")
    return DoneAndNotDone(done, set(all_futures) - done)


class as_completed:
    """An iterator that yields futures in the order in which they end.

    More futures can be added during the iteration, with add() and update().

    Args:
        futures: The futures to begin with.
        with_results: If True, it yields pairs of a future and its value. A future that has failed
            then raises its exception.
        timeout: The seconds, counted from now, after which a wait raises TimeoutError.
    """

    def __init__(
        self,
        futures: Iterable[Future[Any]] = (),
        *,
        with_results: bool = False,
        timeout: float | None = None,
    ) -> None:
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._count = 0
        self._with_results = with_results
        self._deadline = Deadline(timeout)
        self.update(futures)

    def add(self, future: Future[Any]) -> None:
        """Adds one future to those that will be yielded."""
        if not isinstance(future, Future):
            raise TypeError(f"as_completed takes futures, not {future!r}")
        future.add_done_callback(self._ended.put)
        self._count += 1

    def update(self, futures: Iterable[Future[Any]]) -> None:
        """Adds several futures to those that will be yielded."""
        for future in futures:
            self.add(future)

    def count(self) -> int:
        """Returns how many futures have yet to be yielded."""
        return self._count

    def __iter__(self) -> "as_completed":
        return self

    def __next__(self) -> Any:
        if self._count == 0:
            raise StopIteration
        future = self._wait_for_next()
        self._count -= 1
        try:
            return (future, future.result()) if self._with_results else future
        except StopIteration as error:
            # A task's StopIteration would silently end the caller's loop.
            raise RuntimeError("a task has raised StopIteration") from error

    def _wait_for_next(self) -> Future[Any]:
        while True:
            remaining = self._deadline.remaining()
            is_last_wait = remaining is not None and remaining <= POLL_SECONDS
            try:
                return self._ended.get(timeout=remaining if is_last_wait else POLL_SECONDS)
            except queue.Empty:
                if is_last_wait:
                    raise TimeoutError(f"{self._count} futures have not finished in time") from None


def _draw_bar(file: TextIO, ended: int, failed: int, total: int, seconds: float) -> None:
    filled = _BAR_WIDTH * ended // total if total else _BAR_WIDTH
    failures = f", {failed} failed" if failed else ""
    file.write(f"\r[{'#' * filled:{_BAR_WIDTH}}] {ended}/{total}{failures} | {seconds:.1f} s")
    file.flush()


def progress(*futures: object, file: TextIO | None = None) -> None:
    """Waits for futures to end, and draws a progress bar meanwhile.

    Args:
        *futures: Futures, persisted Dask collections, or any nesting of containers of these.
        file: Where to draw the bar. The default is standard output.
    """
    file = file or sys.stdout
    all_futures = futures_in(futures)
    total = len(all_futures)
    ended_futures: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    for future in all_futures:
        future.add_done_callback(ended_futures.put)

    start = time.monotonic()
    ended = failed = 0
    try:
        while True:
            _draw_bar(file, ended, failed, total, time.monotonic() - start)
            if ended == total:
                return
            next_redraw = Deadline(_REDRAW_SECONDS)
            with suppress(queue.Empty):
                while ended < total and (remaining := next_redraw.remaining()):
                    if ended_futures.get(timeout=remaining)._wait(0) != 0:
                        failed += 1
                    ended += 1
    finally:
        file.write("\n")
