"""A connection's life, and what every call into libtreadle needs: errors, time-outs and Ctrl-C."""

import atexit
import math
import os
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_void_p, create_string_buffer
from functools import partial

from treadle import _library
from treadle._errors import exception_for
from treadle._library import FOREVER

_LONGEST_TIMEOUT = 1e9  # seconds
_NOTICE_SIZE = 1024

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


def _pass_on_notices(client: c_void_p) -> None:
    """Until the session ends. They must not wait for the program to ask, so this has a thread."""
    text = create_string_buffer(_NOTICE_SIZE)
    while _library.load().treadle_next_notice(client, text, len(text), FOREVER) == 0:
        try:
            warnings.warn(text.value.decode(errors="replace"), RuntimeWarning, stacklevel=1)
        except RuntimeWarning as warning:  # they are errors here, but nobody could catch this one
            print(f"treadle: {warning}", file=sys.stderr)


def _handle_type(client: c_void_p) -> type[int]:
    """A treadle_future that releases itself when it is dropped.

    Ctrl-C can strike wherever Python code runs, and a finalizer that it strikes is abandoned. So
    this one is made of callables that are written in C.
    """
    release = partial(partial, _library.release_function(), client)
    return type("Handle", (int,), {"__slots__": (), "__del__": property(release)})


class Session:
    """Owns a treadle_client. That is freed only with this object, so closing is safe at any time."""

    def __init__(self, options: _library.Options) -> None:
        self.pointer = c_void_p()  # NULL once it has been freed, and in a forked process
        self.library = _library.load()
        self.is_closed = self.is_forked = False
        self._handle = _handle_type(self.pointer)
        self._notices = threading.Thread(
            target=_pass_on_notices, args=(self.pointer,), name="treadle-notices", daemon=True
        )
        status = self.library.treadle_python_connect(
            byref(options), threading.main_thread().ident, _is_interrupted, byref(self.pointer)
        )
        self.check(status)
        _sessions.add(self)
        self._notices.start()

    def adopt(self, function: Callable[..., int], *args: object, count: int = 1) -> list[int]:
        """Calls `function(*args, outputs)`, and gives the futures that it has stored there.

        Each is released when it is dropped, even if Ctrl-C strikes as the function returns. Python
        takes a signal only after a call, so a `finally` with just one is sure to make it.
        """
        outputs = (c_size_t * count)()
        handles = map(self._handle, outputs) if count > 1 else None
        try:
            status = function(*args, outputs)
        finally:
            owned = list(handles) if handles else [self._handle(outputs[0])]
        if status or _interrupts:
            self.check(status)
        return owned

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
        if self.is_forked:
            raise RuntimeError("a forked process cannot use its parent's client or futures")

    def require_open(self) -> None:
        if self.is_closed:
            self.require_own_process()
            raise RuntimeError("the client is closed")

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.library.treadle_python_hang_up(self.pointer)
        if self._notices.is_alive() and self._notices is not threading.current_thread():
            self._notices.join()

    def __del__(self) -> None:
        if self.pointer:
            self.close()
        pointer, self.pointer.value = self.pointer.value, None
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
        session.pointer.value = None
        session.is_closed = session.is_forked = True


os.register_at_fork(after_in_child=_disown_all)
