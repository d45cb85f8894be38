"""The package's exceptions."""

from concurrent.futures import CancelledError
from enum import IntEnum

__all__ = ["CancelledError"]


class TreadleError(Exception):
    """Something has gone wrong in the cluster, or on the way to it."""


class TaskError(TreadleError):
    """A task has failed with no exception of its own to show: it crashed or timed out, say."""


class DataLostError(TreadleError):
    """A value went with its worker, and cannot be computed again."""


class OutOfMemoryError(TreadleError, MemoryError):
    """A task or a value does not fit any worker."""


class UnreachableError(TreadleError, ConnectionError):
    """The scheduler or a worker cannot be reached."""


class RemoteTraceback(Exception):
    """The `__cause__` of a task's exception, which tells where it was raised."""


class Status(IntEnum):
    """The values of treadle_status that have an exception of their own."""

    INVALID = 1
    NOT_FOUND = 2
    TIMEOUT = 3
    FAILED = 4
    CANCELLED = 5
    LOST = 6
    NO_MEMORY = 7
    UNREACHABLE = 8
    DEVICE = 12


_EXCEPTIONS: dict[int, type[Exception]] = {
    Status.INVALID: ValueError,
    Status.NOT_FOUND: LookupError,
    Status.TIMEOUT: TimeoutError,
    Status.FAILED: TaskError,
    Status.CANCELLED: CancelledError,
    Status.LOST: DataLostError,
    Status.NO_MEMORY: OutOfMemoryError,
    Status.UNREACHABLE: UnreachableError,
}


def exception_for(status: int, message: str) -> Exception:
    return _EXCEPTIONS.get(status, TreadleError)(message)
