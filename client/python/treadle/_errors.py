"""The package's exceptions, and which exception stands for which status of the C library."""

from concurrent.futures import CancelledError
from enum import IntEnum

__all__ = ["CancelledError"]


class TreadleError(Exception):
    """A fault in the cluster or in the connection to it, and the base of Treadle's own errors."""


class TaskError(TreadleError):
    """A task failed, and there is no exception of its own to raise.

    It may have crashed, passed its time limit, faulted on the GPU, been unable to enter its folder,
    or raised an exception whose class the client does not have.
    """


class DataLostError(TreadleError):
    """A value was lost with the worker that held it, and cannot be computed again."""


class OutOfMemoryError(TreadleError, MemoryError):
    """A task or a value does not fit in the memory of any worker."""


class UnreachableError(TreadleError, ConnectionError):
    """The scheduler or a worker cannot be reached."""


class RemoteTraceback(Exception):
    """The `__cause__` of a task's exception. Its text is the traceback from the worker."""


class Status(IntEnum):
    """The values of treadle_status that the package tells apart, besides 0 for success."""

    INVALID = 1
    NOT_FOUND = 2
    TIMEOUT = 3
    FAILED = 4
    CANCELLED = 5
    LOST = 6
    NO_MEMORY = 7
    UNREACHABLE = 8
    DEVICE = 12
    END = 14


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
    """Returns the exception to raise for a treadle_status other than success."""
    return _EXCEPTIONS.get(status, TreadleError)(message)
