"""A session: one connection to the scheduler, which is a treadle_client in C.

Each Client has a session, and so does an executor whose tasks use locks. A session turns the C
library's statuses into exceptions, and wraps each treadle_future in a *handle*: an int that holds
the pointer, and that releases the future when it is dropped.

Sessions are closed when the interpreter exits. A forked child cannot use its parent's sessions.
"""

import atexit
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p, create_string_buffer
from functools import partial

from treadle import _library
from treadle._errors import exception_for
from treadle._library import FOREVER
from treadle._signals import interrupt_check, pending_interrupts, raise_interrupt

_NOTICE_SIZE = 1024


def _forward_notices(client: c_void_p) -> None:
    """Turns the scheduler's notices into warnings, until the session ends.

    A notice says, for example, that no worker can run some task. It has to appear even if the
    program makes no further call, so this function has a thread of its own.
    """
    text = create_string_buffer(_NOTICE_SIZE)
    while _library.load().treadle_next_notice(client, text, len(text), FOREVER) == 0:
        try:
            warnings.warn(text.value.decode(errors="replace"), RuntimeWarning, stacklevel=1)
        except RuntimeWarning as warning:
            # The program has turned warnings into errors, but cannot catch one on this thread.
            print(f"treadle: {warning}", file=sys.stderr)


def _make_handle_type(client: c_void_p) -> type[int]:
    """Returns the class of one session's handles.

    Ctrl-C can interrupt any Python code, and a finalizer that it interrupts is abandoned, which
    would leak the future. So this finalizer is built only of callables that are written in C.
    Looking up `handle.__del__` gives `partial(treadle_release, client, handle)`.
    """
    bind_release = partial(partial, _library.release_function(), client)
    return type("Handle", (int,), {"__slots__": (), "__del__": property(bind_release)})


class Session:
    """Owns a treadle_client.

    close() only ends the connection. The treadle_client is freed when this object is, so any thread
    may close a session while others are using it.
    """

    def __init__(self, options: _library.Options) -> None:
        self.pointer = c_void_p()  # the treadle_client; NULL once freed, and in a forked child
        self.library = _library.load()
        self.is_closed = False
        self.is_forked = False
        self._handle_type = _make_handle_type(self.pointer)
        self._notice_thread = threading.Thread(
            target=_forward_notices, args=(self.pointer,), name="treadle-notices", daemon=True
        )
        status = self.library.treadle_python_connect(
            byref(options), threading.main_thread().ident, interrupt_check, byref(self.pointer)
        )
        self.check(status)
        _sessions.add(self)
        self._notice_thread.start()

    def call_for_handles(
        self, function: Callable[..., int], *args: object, count: int = 1
    ) -> list[int]:
        """Calls `function(*args, outputs)`, and returns handles of the futures that it stores.

        `function` stores `count` futures in the array `outputs`, and returns a treadle_status.
        """
        outputs = (c_size_t * count)()
        lazy_handles = map(self._handle_type, outputs) if count > 1 else None
        try:
            status = function(*args, outputs)
        finally:
            # The futures must get handles even if Ctrl-C comes just as `function` returns. Python
            # runs signal handlers only after a call, so a `finally` is sure to make its first call.
            # Each branch here is therefore a single call.
            handles = list(lazy_handles) if lazy_handles else [self._handle_type(outputs[0])]
        if status or pending_interrupts:
            self.check(status)
        return handles

    @property
    def is_connected(self) -> bool:
        """False once the session has ended, from either side."""
        return not self.is_closed and self._notice_thread.is_alive()

    def last_error(self) -> str:
        """Returns the message of this thread's latest failed call of the library."""
        message: bytes = self.library.treadle_error()
        return message.decode(errors="replace")

    def check(self, status: int) -> None:
        """Raises a pending interrupt, or else the exception for a status other than success."""
        raise_interrupt()
        if status:
            message = self.last_error()
            self.require_open()
            raise exception_for(status, message)

    def require_own_process(self) -> None:
        """Raises in a forked child of the process that made the session."""
        if self.is_forked:
            raise RuntimeError("a forked process cannot use its parent's client or futures")

    def require_open(self) -> None:
        if self.is_closed:
            self.require_own_process()
            raise RuntimeError("the client is closed")

    def close(self) -> None:
        """Ends the connection, and with it every wait. A second call does nothing."""
        if not self.is_closed:
            self.is_closed = True
            self.library.treadle_python_hang_up(self.pointer)
        thread = self._notice_thread
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join()

    def __del__(self) -> None:
        if self.pointer:
            self.close()
        # Handles share self.pointer, so any that are dropped later will see NULL.
        pointer, self.pointer.value = self.pointer.value, None
        if pointer:
            self.library.treadle_disconnect(pointer)


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for session in list(_sessions):
        session.close()


def _abandon_all_after_fork() -> None:
    """Stops a forked child from using or freeing any session.

    The library's thread does not exist in the child, and may have held the library's lock.
    """
    for session in _sessions:
        session.pointer.value = None
        session.is_closed = session.is_forked = True


os.register_at_fork(after_in_child=_abandon_all_after_fork)
