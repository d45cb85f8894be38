"""A connection's life, and what every call into libtreadle needs: errors, time-outs and Ctrl-C."""

import atexit
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator
from ctypes import byref, c_void_p

from treadle import _library
from treadle._errors import exception_for
from treadle._library import FOREVER

_LONGEST_TIMEOUT = 1e9  # seconds

# ---- Time-outs ----


def milliseconds(timeout: float | None) -> int:
    if timeout is None or timeout > _LONGEST_TIMEOUT:
        return FOREVER
    return max(math.ceil(timeout * 1000), 0)


class Deadline:
    """One time-out for several waits."""

    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + min(timeout, _LONGEST_TIMEOUT)

    def left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0)


# ---- Signals ----

# What a signal's handler has raised while the main thread was waiting in the library.
_interrupts: list[BaseException] = []


def _poll_signals() -> Iterator[bool]:
    """Handlers run as soon as Python code does. A generator resumes inside its `try`, whereas a
    function would be interrupted before it had got there, and ctypes would drop the exception."""
    while True:
        try:
            yield bool(_interrupts)
            while True:
                yield bool(_interrupts)
        except GeneratorExit:
            return
        except BaseException as interrupt:
            _interrupts.append(interrupt)


_signals = _poll_signals()
next(_signals)
_is_interrupted = _library.InterruptCheck(_signals.__next__)


def raise_interrupt() -> None:
    """To be called after any wait that may have been cut short."""
    if _interrupts and threading.current_thread() is threading.main_thread():
        raise _interrupts.pop()


# ---- Sessions ----


class Session:
    """Owns a treadle_client. That is freed only with this object, so closing is safe at any time."""

    pointer: int | None = None  # None once it has been freed, and in a forked process

    def __init__(self, options: _library.Options) -> None:
        self.library = _library.load()
        self.is_closed = False
        pointer = c_void_p()
        status = self.library.treadle_python_connect(
            byref(options), threading.main_thread().ident, _is_interrupted, byref(pointer)
        )
        self.pointer = pointer.value
        self.check(status)
        _sessions.add(self)

    def last_error(self) -> str:
        message: bytes = self.library.treadle_error()
        return message.decode(errors="replace")

    def check(self, status: int) -> None:
        raise_interrupt()
        if status:
            message = self.last_error()
            self.require_open()
            raise exception_for(status, message)

    def require_own_process(self) -> None:
        if self.pointer is None and self.is_closed:
            raise RuntimeError("a forked process cannot use its parent's client or futures")

    def require_open(self) -> None:
        if self.is_closed:
            self.require_own_process()
            raise RuntimeError("the client is closed")

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.library.treadle_python_hang_up(self.pointer)

    def __del__(self) -> None:
        pointer, self.pointer = self.pointer, None
        if pointer:
            self.library.treadle_disconnect(pointer)


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for session in list(_sessions):
        session.close()


def _disown_all() -> None:
    """The client's thread has not come along into the child, and its lock may be held."""
    for session in _sessions:
        session.pointer = None
        session.is_closed = True


os.register_at_fork(after_in_child=_disown_all)
