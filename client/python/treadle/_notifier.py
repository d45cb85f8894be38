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
        self._is_running = False

    def add(self, future: Future[Any], callback: Callback) -> None:
        self._session.require_own_process()
        with self._lock:
            if future._pointer in self._watched:
                self._watched[future._pointer][1].append(callback)
                return
            self._watched[future._pointer] = future, [callback]
            self._session.library.treadle_python_watch(future._pointer)
            if not self._is_running:
                threading.Thread(target=self._run, name="treadle-callbacks", daemon=True).start()
                self._is_running = True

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
                if not ended and not self._watched:
                    self._is_running = False
                    return
