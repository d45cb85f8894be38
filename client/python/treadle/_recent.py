"""A cache that forgets what has gone unused for a moment."""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_SECONDS = 0.5


class Recent(Generic[T]):
    """It serves a burst of calls, and soon afterwards holds nothing. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fresh: dict[Hashable, T] = {}
        self._stale: dict[Hashable, T] = {}
        self._is_aging = False

    def _set_timer(self) -> None:
        timer = threading.Timer(_SECONDS / 2, self._age)
        timer.daemon = True
        timer.start()
        self._is_aging = True

    def _age(self) -> None:
        with self._lock:
            self._stale, self._fresh, self._is_aging = self._fresh, {}, False
            if self._stale:
                self._set_timer()

    def take(self, key: Hashable) -> T | None:
        """Removes what it has under the key."""
        with self._lock:
            return self._fresh.pop(key, None) or self._stale.pop(key, None)

    def keep(self, key: Hashable, value: T) -> None:
        with self._lock:
            if not self._is_aging:
                self._set_timer()
            self._fresh[key] = value
