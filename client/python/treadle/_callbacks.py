"""Runs the callbacks of a client's futures, on one thread.

The C library keeps a list of the watched futures that have ended. The thread takes futures from
that list and calls their callbacks. It starts with the first callback, and exits a moment after the
last.
"""

import logging
import threading
from collections.abc import Callable
from ctypes import c_size_t
from typing import Any

from treadle._future import Future
from treadle._session import Session

Callback = Callable[[Future[Any]], object]

_BATCH_SIZE = 4096
_IDLE_TIMEOUT_MS = 1000  # how long the thread stays when no future has a callback


class CallbackRunner:
    """One client's callbacks, and the thread that calls them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._watched: dict[int, tuple[Future[Any], list[Callback]]] = {}  # by the future's handle
        self._thread: threading.Thread | None = None

    def add(self, future: Future[Any], callback: Callback) -> None:
        """Adds a callback, and keeps the future alive until it has been called."""
        self._session.require_own_process()
        with self._lock:
            if future._handle in self._watched:
                _, callbacks = self._watched[future._handle]
                callbacks.append(callback)
                return
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(
                    target=self._run, name="treadle-callbacks", daemon=True
                )
                self._thread.start()
            # Ctrl-C must not leave a future recorded here but never taken. So the thread is started
            # first, and there is no call between these two lines, where a signal's handler could
            # run.
            self._watched[future._handle] = future, [callback]
            self._session.library.treadle_python_watch(future._handle)

    def _call_callbacks(self, handle: int) -> None:
        with self._lock:
            future, callbacks = self._watched.pop(handle)
        for callback in callbacks:
            try:
                callback(future)
            except BaseException:
                logging.getLogger("treadle").exception("a callback of %r has failed", future)

    def _run(self) -> None:
        take_ended = self._session.library.treadle_python_take_ended
        batch = (c_size_t * _BATCH_SIZE)()
        while True:
            count = take_ended(self._session.pointer, batch, _BATCH_SIZE, _IDLE_TIMEOUT_MS)
            for handle in reversed(batch[:count]):  # the library lists the latest first
                self._call_callbacks(handle)
            with self._lock:
                if not self._watched and (count == 0 or self._session.is_closed):
                    if self._thread is threading.current_thread():
                        self._thread = None
                    return
