"""A cache whose entries expire after about half a second without use.

It lets a burst of calls share something large, without holding on to that afterwards. Entries are
kept in two generations. A timer, which runs only while there are entries, drops the old generation
and makes the new one old.
"""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_GENERATION_SECONDS = 0.25


class ExpiringCache(Generic[T]):
    """The cache. Any thread may use it. To keep an entry alive, take() it and put() it back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._new: dict[Hashable, T] = {}
        self._old: dict[Hashable, T] = {}
        self._has_timer = False

    def _start_timer(self) -> None:
        timer = threading.Timer(_GENERATION_SECONDS, self._expire)
        timer.daemon = True
        timer.start()
        self._has_timer = True

    def _expire(self) -> None:
        with self._lock:
            self._old, self._new = self._new, {}
            self._has_timer = False
            if self._old:
                self._start_timer()

    def take(self, key: Hashable) -> T | None:
        """Removes and returns the entry for `key`, or returns None if there is none."""
        with self._lock:
            return self._new.pop(key, None) or self._old.pop(key, None)

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            if not self._has_timer:
                self._start_timer()
            self._new[key] = value
