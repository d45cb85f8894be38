"""Waiting for several futures."""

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
from treadle._session import Deadline, milliseconds, raise_interrupt

_SLICE = 0.05
_BAR_WIDTH = 40
_REDRAW_SECONDS = 0.1

_COLLECTIONS = list, tuple, set, frozenset, Iterator, KeysView, ValuesView


def _collect(item: object, found: dict[Future[Any], None]) -> None:
    if isinstance(item, Future):
        found[item] = None
    elif hasattr(type(item), "__dask_graph__"):
        graph = cast(Any, item).__dask_graph__() or {}
        found.update((part, None) for part in graph.values() if isinstance(part, Future))
    elif isinstance(item, Mapping):
        _collect((*item, *item.values()), found)
    elif isinstance(item, _COLLECTIONS):
        for inner in item:
            _collect(inner, found)


def futures_in(value: object) -> list[Future[Any]]:
    """Those in it, however deep in lists, tuples, sets, dicts, iterators and Dask collections."""
    found: dict[Future[Any], None] = {}
    _collect(value, found)
    return list(found)


def _has_failed(item: object, deadline: Deadline) -> bool:
    return isinstance(item, Future) and item._wait(deadline.left()) not in (0, Status.TIMEOUT)


def gather(item: Any, skips_failures: bool, deadline: Deadline) -> Any:
    """As Client.gather()."""
    if isinstance(item, Future):
        return item.result(deadline.left())
    if isinstance(item, dict):
        return {
            key: gather(inner, skips_failures, deadline)
            for key, inner in item.items()
            if not (skips_failures and _has_failed(inner, deadline))
        }
    if not isinstance(item, _COLLECTIONS):
        return item
    items = list(item)  # an iterator may be what submits them
    if skips_failures:
        items = [inner for inner in items if not _has_failed(inner, deadline)]
    if set(map(type, items)) == {Future}:
        values = results_of(items, deadline)
    else:
        values = [gather(inner, skips_failures, deadline) for inner in items]
    if hasattr(item, "_make"):  # a named tuple
        return item._make(values)
    return type(item)(values) if isinstance(item, (tuple, set, frozenset)) else values


class DoneAndNotDone(NamedTuple):
    done: set[Future[Any]]
    not_done: set[Future[Any]]


def _wait_for_any(futures: list[Future[Any]], timeout: float | None) -> None:
    session = futures[0].client._session
    session.require_own_process()
    if any(future.client is not futures[0].client for future in futures):
        raise ValueError("to wait for the first of some futures, they must be of one client")
    pointers = (c_void_p * len(futures))(*(future._pointer for future in futures))
    session.library.treadle_wait_any(
        session.pointer, pointers, len(futures), milliseconds(timeout), byref(c_size_t())
    )
    raise_interrupt()


def wait(
    futures: object, timeout: float | None = None, return_when: str = ALL_COMPLETED
) -> DoneAndNotDone:
    """Waits until the futures have ended, well or not, and fetches nothing.

    `return_when` is as in concurrent.futures. As in Dask, a time-out raises TimeoutError.
    """
    everything = futures_in(futures)
    deadline = Deadline(timeout)
    if return_when == ALL_COMPLETED:
        for future in everything:
            if future._wait(deadline.left()) == Status.TIMEOUT:
                raise TimeoutError(f"{future!r} has not finished within {timeout} s")
        return DoneAndNotDone(set(everything), set())

    if return_when == FIRST_EXCEPTION:
        next((f for f in as_completed(everything, timeout=timeout) if f._wait(0)), None)
    elif return_when != FIRST_COMPLETED:
        raise ValueError(
            f"return_when is ALL_COMPLETED, FIRST_COMPLETED or FIRST_EXCEPTION, not {return_when!r}"
        )
    elif everything:
        _wait_for_any(everything, timeout)
    done = {future for future in everything if future.done()}
    if everything and not done:
        raise TimeoutError(f"none of {len(everything)} futures has finished within {timeout} s")
    return DoneAndNotDone(done, set(everything) - done)


class as_completed:
    """Iterates over futures as they end. More can be added meanwhile."""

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
        if not isinstance(future, Future):
            raise TypeError(f"as_completed takes futures, not {future!r}")
        future.add_done_callback(self._ended.put)
        self._count += 1

    def update(self, futures: Iterable[Future[Any]]) -> None:
        for future in futures:
            self.add(future)

    def count(self) -> int:
        """How many it has yet to give."""
        return self._count

    def __iter__(self) -> "as_completed":
        return self

    def __next__(self) -> Any:
        if self._count == 0:
            raise StopIteration
        future = self._next_to_end()
        self._count -= 1
        try:
            return (future, future.result()) if self._with_results else future
        except StopIteration as error:  # which would end the caller's loop without a word
            raise RuntimeError("a task has raised StopIteration") from error

    def _next_to_end(self) -> Future[Any]:
        """It waits in slices, since Python misses a signal that comes just as a wait begins."""
        while True:
            left = self._deadline.left()
            try:
                return self._ended.get(timeout=_SLICE if left is None else min(left, _SLICE))
            except queue.Empty:
                if left is not None and left <= _SLICE:
                    raise TimeoutError(f"{self._count} futures have not finished in time") from None


def _draw(file: TextIO, ended: int, failed: int, count: int, seconds: float) -> None:
    filled = _BAR_WIDTH * ended // count if count else _BAR_WIDTH
    failures = f", {failed} failed" if failed else ""
    file.write(f"\r[{'#' * filled:{_BAR_WIDTH}}] {ended}/{count}{failures} | {seconds:.1f} s")
    file.flush()


def progress(*futures: object, file: TextIO | None = None) -> None:
    """Waits for futures, and draws a bar on `file`, by default standard output."""
    file = file or sys.stdout
    everything = futures_in(futures)
    ends: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    for future in everything:
        future.add_done_callback(ends.put)

    start = time.monotonic()
    ended = failed = 0
    try:
        while True:
            _draw(file, ended, failed, len(everything), time.monotonic() - start)
            if ended == len(everything):
                return
            redraw = Deadline(_REDRAW_SECONDS)
            with suppress(queue.Empty):
                while ended < len(everything) and (left := redraw.left()):
                    failed += ends.get(timeout=left)._wait(0) != 0
                    ended += 1
    finally:
        file.write("\n")
