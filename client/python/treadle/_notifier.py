"""The thread that calls futures' callbacks. It runs only while some future has one."""

import logging
import threading
from collections.abc import Callable
from ctypes import c_size_t
from typing import Any

from treadle._future import Future
from treadle._session import Session

Callback = Callable[[Future[Any]], object]

_BATCH = 4096
_LINGER_MS = 1000


class Notifier:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._watched: dict[int, tuple[Future[Any], list[Callback]]] = {}
        self._thread: threading.Thread | None = None

    def add(self, future: Future[Any], callback: Callback) -> None:
        self._session.require_own_process()
        with self._lock:
            if future._pointer in self._watched:
                self._watched[future._pointer][1].append(callback)
                return
            # The thread comes first, and nothing lies between the other two for Ctrl-C to strike.
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(
                    target=self._run, name="treadle-callbacks", daemon=True
                )
                self._thread.start()
            self._watched[future._pointer] = future, [callback]
            self._session.library.treadle_python_watch(future._pointer)

    def _call(self, pointer: int) -> None:
        with self._lock:
            future, callbacks = self._watched.pop(pointer)
        for callback in callbacks:
            try:
                callback(future)
            except BaseException:
                logging.getLogger("treadle").exception("a callback of %r has failed", future)

    def _run(self) -> None:
        take_ended = self._session.library.treadle_python_take_ended
        batch = (c_size_t * _BATCH)()
        while True:
            ended = batch[: take_ended(self._session.pointer, batch, _BATCH, _LINGER_MS)]
            for pointer in reversed(ended):
                self._call(pointer)
            with self._lock:
                if not self._watched and (not ended or self._session.is_closed):
                    if self._thread is threading.current_thread():
                        self._thread = None
                    return
