import ctypes
import pickle
import struct
from collections.abc import Callable, Generator
from ctypes import byref, c_size_t
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from treadle import _arrays, _errors, _exceptions, _library, _values
from treadle._arrays import Tag
from treadle._errors import Status
from treadle._ffi import INLINE_LIMIT
from treadle._session import Deadline, milliseconds, raise_interrupt
from treadle._transfer import Remote

if TYPE_CHECKING:
    from treadle._client import Client

T = TypeVar("T", covariant=True)

_InlineValue = ctypes.c_char * INLINE_LIMIT
_PEEK_BATCH = 256
_NO_TAG = 2**64 - 1


class Future(Generic[T]):
    """A value that exists in the cluster, or will. It is freed there when this object is."""

    __slots__ = ("client", "_pointer", "_key", "__weakref__")
    _key: object

    def __init__(self, client: "Client", pointer: int) -> None:
        """`pointer` is from Session.adopt()."""
        self.client = client
        self._pointer = pointer

    @property
    def key(self) -> object:
        """What was given as `key`, or else the number by which error messages name it."""
        session = self.client._session
        session.require_own_process()
        return getattr(self, "_key", None) or session.library.treadle_id(self._pointer)

    # ---- Its state ----

    def _wait(self, timeout: float | None) -> int:
        """Gives a treadle_status."""
        session = self.client._session
        session.require_own_process()
        negated: int = session.library.treadle_python_peek(
            self._pointer, _NO_TAG, milliseconds(timeout), None
        )
        raise_interrupt()
        return -negated

    @property
    def status(self) -> str:
        """One of "pending", "finished", "cancelled", "lost" and "error"."""
        names = {
            0: "finished",
            Status.TIMEOUT: "pending",
            Status.CANCELLED: "cancelled",
            Status.LOST: "lost",
        }
        return names.get(self._wait(0), "error")

    def done(self) -> bool:
        return self._wait(0) != Status.TIMEOUT

    def cancelled(self) -> bool:
        return self._wait(0) == Status.CANCELLED

    def cancel(self) -> bool:
        """Stops its task, even a running one, and all that depends on it. False if it is too late."""
        self.client.cancel([self])
        return self.cancelled()

    def explain(self, timeout: float | None = None) -> str:
        """Says what it waits for, or how it has ended."""
        session = self.client._session
        text = ctypes.create_string_buffer(1024)
        status = session.library.treadle_explain(
            session.pointer, self._pointer, text, len(text), milliseconds(timeout)
        )
        session.check(status)
        return text.value.decode(errors="replace")

    # ---- Its outcome ----

    def _describe(self) -> _library.Info:
        session = self.client._session
        info = _library.Info()
        session.library.treadle_describe(session.pointer, self._pointer, byref(info), 0)
        return info

    def _error(self, status: int) -> Exception:
        """For the status that a wait has just given."""
        session = self.client._session
        message = session.last_error()
        size = c_size_t()
        detail = session.library.treadle_python_detail(self._pointer, byref(size))
        if status == Status.DEVICE and not size.value:
            return _errors.TaskError(message)
        if status == Status.TIMEOUT or not size.value:
            return _errors.exception_for(status, message)
        info = self._describe()
        origin = b'task "%s" (#%d) on worker %s' % (
            info.failed_function,
            info.failed_task,
            info.failed_worker,
        )
        return _exceptions.revive(
            message, ctypes.string_at(detail, size.value), origin.decode(errors="replace")
        )

    def result(self, timeout: float | None = None) -> T:
        """Waits for the value and fetches it, or raises what the task has raised."""
        session = self.client._session
        session.require_own_process()
        deadline, wait = None, _library.FOREVER
        if timeout is not None:
            deadline, wait = Deadline(timeout), milliseconds(timeout)
        inline = _InlineValue()
        size = session.library.treadle_python_peek(self._pointer, Tag.PICKLE, wait, inline)
        value: T
        if size > 0:
            value = pickle.loads(inline)
        elif size == 0:
            value = self._fetch(deadline or Deadline(None))
        else:
            raise_interrupt()
            raise self._error(-size)
        return value

    def _fetch(self, deadline: Deadline) -> Any:
        client = self.client
        info = self._describe()
        source = Remote(client._session, self._pointer, info.size, client.device, deadline)
        return _values.decode(source, _arrays.form_of(info.layout[0]) if info.layout else None)

    def exception(self, timeout: float | None = None) -> Exception | None:
        """Waits, and gives what result() would raise. A time-out or a cancellation is raised."""
        status = self._wait(timeout)
        if status in (Status.TIMEOUT, Status.CANCELLED):
            raise self._error(status)
        return self._error(status) if status else None

    def add_done_callback(self, callback: Callable[["Future[T]"], object]) -> None:
        """Has the client's callback thread call it once the future has ended, in any way."""
        self.client._notifier.add(self, callback)

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # which takes longer to import than all of this package

        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake(_: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(ended.set)

        if not self.done():
            self.add_done_callback(wake)
            yield from ended.wait().__await__()
        if self._describe().size <= INLINE_LIMIT:
            return self.result()
        return (yield from asyncio.to_thread(self.result).__await__())

    # ---- As an object ----

    def __repr__(self) -> str:
        return f"<treadle.Future {self.key!r}: {self.status}>"

    def __dask_tokenize__(self) -> object:
        return self.client._token, self.client._session.library.treadle_id(self._pointer)

    def __copy__(self) -> "Future[T]":
        return self

    def __deepcopy__(self, memo: object) -> "Future[T]":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a future can be an argument of a task, but not part of a function or value"
        )


def results_of(futures: list[Future[Any]], deadline: Deadline) -> list[Any]:
    """As each one's result() would give. Small values that follow one another come in one call."""
    values: list[Any] = []
    library = _library.load()
    memory = (_InlineValue * min(len(futures), _PEEK_BATCH))()
    slots = memoryview(memory).cast("B")
    while batch := futures[len(values) : len(values) + _PEEK_BATCH]:
        for client in {future.client for future in batch}:
            client._session.require_own_process()
        pointers = struct.pack(f"{len(batch)}P", *[future._pointer for future in batch])
        timeout = milliseconds(deadline.left())
        count = library.treadle_python_peek_many(pointers, len(batch), Tag.PICKLE, timeout, memory)
        raise_interrupt()
        values += [pickle.loads(slots[at:]) for at in range(0, count * INLINE_LIMIT, INLINE_LIMIT)]
        values += [future.result(deadline.left()) for future in batch[count:]]
    return values
