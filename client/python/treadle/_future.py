"""Future: the client's reference to a value in the cluster.

A Future holds the handle of a treadle_future (see _session), and has no state of its own: each
method asks the C library. A small pickled result comes with the news that its task has finished, so
result() gets it in the one call that waits. Any other value is fetched from a worker, by _transfer.
"""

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
from treadle._signals import raise_interrupt
from treadle._timeouts import Deadline, milliseconds
from treadle._transfer import RemoteReader

if TYPE_CHECKING:
    from treadle._client import Client

T = TypeVar("T", covariant=True)

_InlineValue = ctypes.c_char * INLINE_LIMIT
_PEEK_BATCH_SIZE = 256
_EXPLANATION_SIZE = 1024
_NO_TAG = 2**64 - 1  # no value has this tag, so a peek for it waits and copies nothing

_STATUS_NAMES = {
    0: "finished",
    Status.TIMEOUT: "pending",
    Status.CANCELLED: "cancelled",
    Status.LOST: "lost",
}


class FutureInValueError(TypeError):
    """A future has been pickled as a part of something that is not a task's arguments."""


class Future(Generic[T]):
    """A value that exists in the cluster, or that a task will produce.

    Futures come from a Client's methods, such as submit() and scatter(). Get the value with
    result() or `await`, or pass the future to another task. The cluster frees the value once this
    object has been dropped and no task needs the value. Dropping a future does not cancel its task.

    Attributes:
        client: The client that the future belongs to.
    """

    __slots__ = ("client", "_handle", "_key", "__weakref__")
    _key: object  # set only if the user has given a key

    def __init__(self, client: "Client", handle: int) -> None:
        self.client = client
        self._handle = handle

    @property
    def key(self) -> object:
        """The `key` that was given to submit(), or else the number that error messages use."""
        session = self.client._session
        session.require_own_process()
        return getattr(self, "_key", None) or session.library.treadle_id(self._handle)

    # ---- State ----

    def _wait(self, timeout: float | None) -> int:
        """Waits for the future to end, and returns a treadle_status: TIMEOUT if it has not."""
        session = self.client._session
        session.require_own_process()
        negated_status: int = session.library.treadle_python_peek(
            self._handle, _NO_TAG, milliseconds(timeout), None
        )
        raise_interrupt()
        return -negated_status

    @property
    def status(self) -> str:
        """One of "pending", "finished", "cancelled", "lost" and "error"."""
        return _STATUS_NAMES.get(self._wait(0), "error")

    def done(self) -> bool:
        """Returns whether the future has ended, in any way."""
        return self._wait(0) != Status.TIMEOUT

    def cancelled(self) -> bool:
        """Returns whether the future has ended by being cancelled."""
        return self._wait(0) == Status.CANCELLED

    def cancel(self) -> bool:
        """Stops the task, even if it is running, and every task that depends on it.

        Returns False if the task had already ended in some other way.
        """
        self.client.cancel([self])
        return self.cancelled()

    def explain(self, timeout: float | None = None) -> str:
        """Returns a sentence that says what the task is waiting for, or how it has ended."""
        session = self.client._session
        text = ctypes.create_string_buffer(_EXPLANATION_SIZE)
        status = session.library.treadle_explain(
            session.pointer, self._handle, text, len(text), milliseconds(timeout)
        )
        session.check(status)
        return text.value.decode(errors="replace")

    # ---- Outcome ----

    def _describe(self) -> _library.Info:
        """Returns the size and layout of the value, or the origin of the failure, with no wait."""
        session = self.client._session
        info = _library.Info()
        session.library.treadle_describe(session.pointer, self._handle, byref(info), 0)
        return info

    def _exception_for(self, status: int) -> Exception:
        """Returns the exception for the status that a wait on this thread has just given."""
        session = self.client._session
        message = session.last_error()
        detail_size = c_size_t()
        detail = session.library.treadle_python_detail(self._handle, byref(detail_size))
        has_detail = detail_size.value > 0  # it has if the task raised a Python exception
        if status == Status.DEVICE and not has_detail:
            return _errors.TaskError(message)
        if status == Status.TIMEOUT or not has_detail:
            return _errors.exception_for(status, message)
        info = self._describe()
        origin = b'task "%s" (#%d) on worker %s' % (
            info.failed_function,
            info.failed_task,
            info.failed_worker,
        )
        if info.failed_ranks:
            origin = b"rank %d of %d of %s" % (info.failed_rank, info.failed_ranks, origin)
        error = _exceptions.unpack(
            message, ctypes.string_at(detail, detail_size.value), origin.decode(errors="replace")
        )
        if info.failed_ranks:
            _exceptions.add_note(error, f"The first to fail was rank {info.failed_rank}.")
        if status == Status.NO_MEMORY:  # only the worker's message says who holds the GPU's memory
            _exceptions.add_note(error, message)
        return error

    def result(self, timeout: float | None = None) -> T:
        """Waits for the value, and returns a copy of it.

        If the task has failed, this raises the task's exception. If `timeout` seconds pass first,
        it raises TimeoutError, and the task goes on.
        """
        session = self.client._session
        session.require_own_process()
        deadline, timeout_ms = None, _library.FOREVER
        if timeout is not None:
            deadline, timeout_ms = Deadline(timeout), milliseconds(timeout)
        inline = _InlineValue()
        size = session.library.treadle_python_peek(self._handle, Tag.PICKLE, timeout_ms, inline)
        value: T
        if size > 0:
            value = pickle.loads(inline)
        elif size == 0:  # the value exists, but is not a small pickle
            value = self._fetch(deadline or Deadline(None))
        else:
            raise_interrupt()
            raise self._exception_for(status=-size)
        return value

    def _fetch(self, deadline: Deadline) -> Any:
        client = self.client
        info = self._describe()
        reader = RemoteReader(client._session, self._handle, info.size, client.device, deadline)
        spec = _arrays.spec_of_layout(info.layout[0]) if info.layout else None
        return _values.decode(reader, spec)

    def exception(self, timeout: float | None = None) -> Exception | None:
        """Waits for the future to end, and returns its exception, or None if it has a value.

        As in concurrent.futures, TimeoutError and CancelledError are raised and not returned.
        """
        status = self._wait(timeout)
        if status in (Status.TIMEOUT, Status.CANCELLED):
            raise self._exception_for(status)
        return self._exception_for(status) if status else None

    def add_done_callback(self, callback: Callable[["Future[T]"], object]) -> None:
        """Arranges for `callback(future)` to be called once the future has ended, in any way.

        All of a client's callbacks run on one thread. An exception that one raises is logged.
        """
        self.client._callbacks.add(self, callback)

    def __await__(self) -> Generator[Any, None, T]:
        """Does what result() does, without blocking the event loop."""
        import asyncio  # imported here because it takes longer to import than all of this package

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

    # ---- Python's and Dask's protocols ----

    def __repr__(self) -> str:
        return f"<treadle.Future {self.key!r}: {self.status}>"

    def __dask_tokenize__(self) -> object:
        return self.client._dask_token, self.client._session.library.treadle_id(self._handle)

    def __copy__(self) -> "Future[T]":
        return self

    def __deepcopy__(self, memo: object) -> "Future[T]":
        return self

    def __reduce__(self) -> NoReturn:
        raise FutureInValueError(
            "a future can be an argument of a task, but not part of a function or value"
        )


def results_of(futures: list[Future[Any]], deadline: Deadline) -> list[Any]:
    """Returns each future's result(), but gets a run of small values in one call of the library."""
    values: list[Any] = []
    library = _library.load()
    inline_values = (_InlineValue * min(len(futures), _PEEK_BATCH_SIZE))()
    inline_bytes = memoryview(inline_values).cast("B")
    for start in range(0, len(futures), _PEEK_BATCH_SIZE):
        batch = futures[start : start + _PEEK_BATCH_SIZE]
        for client in {future.client for future in batch}:
            client._session.require_own_process()
        handles = struct.pack(f"{len(batch)}P", *[future._handle for future in batch])
        inline_count = library.treadle_python_peek_many(
            handles, len(batch), Tag.PICKLE, milliseconds(deadline.remaining()), inline_values
        )
        raise_interrupt()
        offsets = range(0, inline_count * INLINE_LIMIT, INLINE_LIMIT)
        values += [pickle.loads(inline_bytes[offset:]) for offset in offsets]
        values += [future.result(deadline.remaining()) for future in batch[inline_count:]]
    return values
