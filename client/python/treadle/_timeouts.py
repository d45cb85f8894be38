"""Timeouts. The package's are in seconds or None, and the C library's are in milliseconds."""

import math
import time

from treadle._library import FOREVER

# Anything longer, such as math.inf, is as good as no limit, and might overflow a C integer.
_LONGEST_SECONDS = 1e9


def milliseconds(timeout: float | None) -> int:
    """Converts a timeout for the C library, rounding up."""
    if timeout is None or timeout > _LONGEST_SECONDS:
        return FOREVER
    return max(math.ceil(timeout * 1000), 0)


class Deadline:
    """One timeout that several waits share."""

    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + min(timeout, _LONGEST_SECONDS)

    def remaining(self) -> float | None:
        """Returns the seconds that are left, or None if there is no limit."""
        return None if self._end is None else max(self._end - time.monotonic(), 0)
