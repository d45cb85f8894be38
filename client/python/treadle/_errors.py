"""The package's exceptions, and the way of a task's own from its executor to the client."""

import pickle
import traceback
from concurrent.futures import CancelledError
from enum import IntEnum

from treadle import _pickling

__all__ = ["CancelledError"]

_DETAIL_LIMIT = 64 << 10
_TRACEBACK_LIMIT = 24 << 10
_MESSAGE_LIMIT = 900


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


# ---- In the executor ----


def _shorten(text: str, limit: int) -> bytes:
    encoded = text.encode(errors="backslashreplace").replace(b"\0", b"\\0")
    if len(encoded) <= limit:
        return encoded
    return encoded[: limit // 2] + b" [...] " + encoded[-limit // 2 :]


def _rebuild(
    kind: type[Exception], args: tuple[object, ...], state: dict[str, object]
) -> Exception:
    error = kind.__new__(kind)
    object.__setattr__(error, "args", args)
    vars(error).update(state)
    return error


class _WithoutInit:
    """Pickle calls an exception's __init__ with its `args`, which many do not expect."""

    def __init__(self, kind: type[BaseException], args: object, state: object) -> None:
        self._parts = kind, args, state

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, self._parts


def _pickle_exception(error: BaseException, summary: str, room: int) -> bytes:
    """The most faithful form that fits and comes back to life, or else nothing."""
    kind = type(error)
    forms = error, _WithoutInit(kind, error.args, vars(error)), _WithoutInit(kind, (summary,), {})
    for form in forms:
        try:
            pickled = _pickling.dumps(form)
            if len(pickled) > room:
                continue
            copy = pickle.loads(pickled)
            if form is not error or (type(copy) is kind and str(copy) == str(error)):
                return pickled
        except Exception:
            continue
    return b""


def describe(error: BaseException) -> tuple[bytes, bytes]:
    """The message and the detail of a task's failure."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    text = _shorten("".join(report.format()), _TRACEBACK_LIMIT)
    message = _shorten("".join(report.format_exception_only()).strip(), _MESSAGE_LIMIT)

    # A SystemExit or a KeyboardInterrupt is not for the client's program to obey.
    pickled = b""
    if isinstance(error, Exception):
        summary = _shorten(str(report), _MESSAGE_LIMIT).decode(errors="replace")
        pickled = _pickle_exception(error, summary, _DETAIL_LIMIT - len(text) - 1)
    return message, text + b"\0" + pickled


# ---- In the client ----


def revive(message: str, detail: bytes, origin: str) -> Exception:
    """The exception that `describe` has described, or a TaskError if its type is unknown here."""
    text, _, pickled = detail.partition(b"\0")
    try:
        error: Exception = pickle.loads(pickled)
    except Exception:
        error = TaskError(message)
    cause = RemoteTraceback(f"in {origin}\n{text.decode(errors='replace').rstrip()}")
    object.__setattr__(error, "__cause__", cause)  # it may be a frozen dataclass
    return error
