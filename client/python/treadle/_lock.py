"""Locks that all the clients and tasks of a cluster share.

The scheduler grants a lock as a future, and frees the lock when that future is released or its
session ends. So to hold a lock is to keep the future's handle in `_held`. A client holds locks
through its own session. An executor opens a session when one of its tasks first needs a lock.

The module also makes Dask's and xarray's SerializableLock, which excludes only the threads of one
process, exclude other tasks too.

Stored pickles refer to Lock, _library_lock and _widened, so these must keep their names, their
parameters and their module.
"""

import hashlib
import os
import sys
import threading
import uuid
import weakref
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from treadle import _library, _process
from treadle._errors import Status, UnreachableError
from treadle._session import Session
from treadle._timeouts import milliseconds

if TYPE_CHECKING:
    from treadle._client import Client

_NAME_LIMIT = 255  # the bytes in the longest name that the scheduler accepts

# For each session, the handles of the locks that it holds, by the locks' names.
_held: weakref.WeakKeyDictionary[Session, dict[str, int]] = weakref.WeakKeyDictionary()


# ---- In an executor ----


class _ExecutorConnection:
    """The session through which an executor's tasks hold locks. It ends with the executor."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self.session: Session | None = None

    def connect(self) -> Session:
        """Returns the session, after opening it if it is not open."""
        with self._mutex:
            if self.session is None or self.session.is_closed:
                name = _library.c_string(f"locks of {_process.worker()}")
                options = _library.Options(name=name, transport=b"tcp", parent=_process.parent)
                self.session = Session(options)
            return self.session


_executor_connection = _ExecutorConnection()


def release_task_locks() -> None:
    """Releases any locks that the task which has just ended still holds."""
    session = _executor_connection.session
    if session is not None:
        for name in list(_held.get(session, ())):
            _release(session, name)


# ---- In any process ----


def _default_session() -> Session:
    if _process.is_executor():
        return _executor_connection.connect()
    if client := _process.latest_client():
        return client._session
    raise RuntimeError("a treadle.Lock needs an open client, or to be used in a task")


def _release(session: Session, name: str) -> bool:
    """Releases a lock by dropping its handle. Returns False if the session does not hold it."""
    return _held.get(session, {}).pop(name, None) is not None


def _name_for_scheduler(name: str) -> bytes:
    """Encodes a lock's name. One that is too long, as a file's path may be, becomes its hash."""
    encoded = _library.c_string(name)
    if len(encoded) <= _NAME_LIMIT:
        return encoded
    return b"sha256:" + hashlib.sha256(encoded).hexdigest().encode()


def _request_lock(*args: object) -> int:
    """Calls treadle_lock(), and reports a timeout as a success that leaves the future NULL."""
    status: int = _library.load().treadle_lock(*args)
    return 0 if status == Status.TIMEOUT else status


def _acquire(session: Session, name: str, timeout: float | None) -> bool:
    """Waits for a lock. Returns False if the timeout passes first."""
    session.require_open()
    try:
        (handle,) = session.call_for_handles(
            _request_lock, session.pointer, _name_for_scheduler(name), milliseconds(timeout)
        )
    except UnreachableError:
        if session is _executor_connection.session:
            session.close()  # so that the next task connects again
        raise
    if handle:
        _held.setdefault(session, {})[name] = handle
    return bool(handle)


def _parse_timeout(timeout: float | str | timedelta | None) -> float | None:
    """Converts a timeout, as threading's or Dask's locks take it, to seconds or None."""
    if isinstance(timeout, str):
        from dask.utils import parse_timedelta

        return float(parse_timedelta(timeout))
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if timeout is None or timeout == -1:
        return None
    if not timeout >= 0:  # written so as to refuse NaN too
        raise ValueError(f"a time-out is a number of seconds, or None, not {timeout!r}")
    return timeout


class Lock:
    """A lock that all the clients and tasks of a cluster share. Use it in a `with` statement.

    Locks with the same name are the same lock. A lock can be passed to a task, and is not
    reentrant. It is freed when the task that holds it ends, or when the client that holds it closes
    or dies.

    Args:
        name: The lock's name. The default is unique, so that only copies of this object share it.
        client: The client through which to hold it. The default is the newest open client. A task
            needs no client.
    """

    def __init__(
        self, name: str | os.PathLike[str] | None = None, client: "Client | None" = None
    ) -> None:
        self.name = f"lock-{uuid.uuid4().hex}" if name is None else os.fspath(name)
        if not _library.c_string(self.name):
            raise ValueError("a lock's name cannot be empty")
        self._client = client

    def _session(self) -> Session:
        return _default_session() if self._client is None else self._client._session

    def acquire(
        self, blocking: bool = True, timeout: float | str | timedelta | None = None
    ) -> bool:
        """Waits for the lock, and returns whether it was acquired.

        Args:
            blocking: If False, the call gives up at once when the lock is held.
            timeout: How long to wait: seconds, a timedelta or, if Dask is installed, text such as
                "500ms". None and -1 mean no limit.
        """
        seconds = _parse_timeout(timeout)
        if not blocking and seconds is not None:
            raise ValueError("a call that does not block cannot have a time-out")
        return _acquire(self._session(), self.name, seconds if blocking else 0)

    def release(self) -> None:
        """Releases the lock. Any thread of the process that holds it may do so.

        Raises RuntimeError if this process does not hold the lock.
        """
        if self._client is None:
            # The default client may have changed since acquire(), so every session is tried: the
            # open ones first, and among those the newest first.
            sessions = sorted(reversed(list(_held)), key=lambda session: session.is_closed)
        else:
            sessions = [self._client._session]
        for session in sessions:
            if _release(session, self.name):
                return
        raise RuntimeError(f"the lock {self.name!r} is not held by this process")

    def locked(self) -> bool:
        """Returns whether any client or task holds the lock."""
        session = self._session()
        if not _acquire(session, self.name, timeout=0):
            return True
        _release(session, self.name)
        return False

    def __enter__(self) -> "Lock":
        self.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<treadle.Lock {self.name!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Lock, (self.name,)

    def __dask_tokenize__(self) -> object:
        return "treadle.Lock", self.name


# ---- Dask's and xarray's SerializableLock ----

_SERIALIZABLE_LOCK_MODULES = frozenset({"dask.utils", "xarray.backends.locks"})


def _serializable_lock_class(cls: type) -> Any:
    """Returns the SerializableLock class that `cls` is or derives from, or None."""
    for base in cls.__mro__:
        if base.__name__ == "SerializableLock" and base.__module__ in _SERIALIZABLE_LOCK_MODULES:
            return base
    return None


def _global_name(lock: Any) -> str | None:
    """Returns the name under which a SerializableLock is a global of its own module, or None.

    xarray has such globals to guard C libraries that are not thread-safe. They protect state inside
    one process, so each process must use its own, and they must not exclude other processes.
    """
    module = type(lock).__module__
    if module not in _SERIALIZABLE_LOCK_MODULES:
        return None
    for name, value in vars(sys.modules[module]).items():
        if type(value) is type(lock) and value.token == lock.token:
            return name
    return None


def _cluster_lock_name(lock: Any) -> str:
    return f"{_serializable_lock_class(type(lock)).__module__}:{lock.token!r}"


def cluster_lock_for(value: object, client: "Client") -> Lock | None:
    """Returns the Lock that tasks take in place of `value`, or None if they take none."""
    if not _serializable_lock_class(type(value)) or _global_name(value):
        return None
    return Lock(_cluster_lock_name(value), client)


def _library_lock(cls: type, name: str) -> object:
    """Unpickles one of a library's global locks, as this process's own global of that name."""
    return getattr(sys.modules[cls.__module__], name)


def _widened(cls: Any, state: object) -> object:
    """Unpickles a SerializableLock. In an executor, a Lock replaces the thread lock inside it."""
    lock = cls.__new__(cls)
    lock.__setstate__(state)
    if _process.is_executor():
        lock.lock = Lock(_cluster_lock_name(lock))
    return lock


def reduce_serializable_lock(value: Any) -> Any:
    """Returns the reduction with which to pickle a SerializableLock, or else NotImplemented."""
    if not _serializable_lock_class(type(value)):
        return NotImplemented
    if name := _global_name(value):
        return _library_lock, (type(value), name)
    return _widened, (type(value), value.__getstate__())
