"""Hands an actor's call to the background, and its result back to the executor's own thread."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from treadle._actor_host import BackgroundCall, host


class _Outcome(NamedTuple):
    result: Any
    error: BaseException | None
    splits_result: bool
    unwritten: threading.Lock  # held until the outputs have been written


_outcomes: dict[int, _Outcome] = {}  # by the id of the call's attempt


def _finish(
    library: ctypes.CDLL,
    attempt: int,
    splits_result: bool,
    result: Any,
    error: BaseException | None,
) -> None:
    unwritten = threading.Lock()
    unwritten.acquire()
    _outcomes[attempt] = _Outcome(result, error, splits_result, unwritten)
    library.treadle_executor_resume(attempt)
    unwritten.acquire()


def suspend(library: ctypes.CDLL, call: BackgroundCall, splits_result: bool) -> None:
    """Starts the running call in the background. The worker launches it again once it has ended."""
    if library.treadle_executor_suspend():
        host.start(
            call, partial(_finish, library, library.treadle_executor_attempt(), splits_result)
        )


@contextmanager
def resume(library: ctypes.CDLL) -> Iterator[tuple[Any, bool]]:
    """Gives the resumed call's result, and whether that is to be split, or raises its exception."""
    outcome = _outcomes.pop(library.treadle_executor_attempt())
    try:
        if outcome.error is not None:
            raise outcome.error
        yield outcome.result, outcome.splits_result
    finally:
        outcome.unwritten.release()
