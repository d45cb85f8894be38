"""Cluster-wide locks."""

import hashlib
import os
import sys
import threading
import uuid
import weakref
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from treadle import _library, _task
from treadle._errors import Status, UnreachableError
from treadle._session import Session, milliseconds

if TYPE_CHECKING:
    from treadle._client import Client

_NAME_LIMIT = 255

_clients: weakref.WeakKeyDictionary["Client", None] = weakref.WeakKeyDictionary()  # oldest first
# The locks that this process holds. Each is released when its future is dropped.
_held: weakref.WeakKeyDictionary[Session, dict[str, int]] = weakref.WeakKeyDictionary()


def note_client(client: "Client") -> None:
    _clients[client] = None


# ---- In an executor ----


class _TaskSession:
    """The connection by which an executor's tasks hold locks. It ends with the executor."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self.session: Session | None = None

    def connect(self) -> Session:
        with self._guard:
            if self.session is None or self.session.is_closed:
                name = _library.text(f"locks of {_task.worker_name()}")
                self.session = Session(_library.Options(name=name, transport=b"tcp"))
            return self.session


_tasks = _TaskSession()


def end_task() -> None:
    """Frees the locks that a task has left held."""
    session = _tasks.session
    if session is not None:
        for name in list(_held.get(session, ())):
            _release(session, name)


# ---- In any process ----


def _default_session() -> Session:
    if _task.is_executor():
        return _tasks.connect()
    for client in reversed(list(_clients)):
        if not client._session.is_closed:
            return client._session
    raise RuntimeError("a treadle.Lock needs an open client, or to be used in a task")


def _release(session: Session, name: str) -> bool:
    return _held.get(session, {}).pop(name, None) is not None


def _label(name: str) -> bytes:
    """A name may be a file's, and longer than the scheduler's are."""
    label = _library.text(name)
    if len(label) <= _NAME_LIMIT:
        return label
    return b"sha256:" + hashlib.sha256(label).hexdigest().encode()


def _claim(*args: object) -> int:
    """A time-out is no error here. It leaves the future NULL."""
    status: int = _library.load().treadle_lock(*args)
    return 0 if status == Status.TIMEOUT else status


def _acquire(session: Session, name: str, timeout: float | None) -> bool:
    session.require_open()
    try:
        (claim,) = session.adopt(_claim, session.pointer, _label(name), milliseconds(timeout))
    except UnreachableError:
        if session is _tasks.session:
            session.close()  # so that the next task connects anew
        raise
    if claim:
        _held.setdefault(session, {})[name] = claim
    return bool(claim)


def _seconds(timeout: float | str | timedelta | None) -> float | None:
    if isinstance(timeout, str):
        from dask.utils import parse_timedelta

        return float(parse_timedelta(timeout))
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if timeout is None or timeout == -1:
        return None
    if not timeout >= 0:
        raise ValueError(f"a time-out is a number of seconds, or None, not {timeout!r}")
    return timeout


class Lock:
    """A lock that all of a cluster's clients and tasks share by its name. It is not reentrant.

    name: by default a unique one, so that only this lock's copies share it.
    client: by default the newest that is open. A task needs none.

    It is freed when the client that holds it closes or dies, or the task that holds it ends.
    """

    def __init__(
        self, name: str | os.PathLike[str] | None = None, client: "Client | None" = None
    ) -> None:
        self.name = f"lock-{uuid.uuid4().hex}" if name is None else os.fspath(name)
        if not _library.text(self.name):
            raise ValueError("a lock's name cannot be empty")
        self._client = client

    def _session(self) -> Session:
        return _default_session() if self._client is None else self._client._session

    def acquire(
        self, blocking: bool = True, timeout: float | str | timedelta | None = None
    ) -> bool:
        """Whether it has got the lock: at once without `blocking`, or within `timeout` seconds."""
        seconds = _seconds(timeout)
        if not blocking and seconds is not None:
            raise ValueError("a call that does not block cannot have a time-out")
        return _acquire(self._session(), self.name, seconds if blocking else 0)

    def release(self) -> None:
        """Any thread of the process that holds it may call this."""
        if self._client is None:
            # Another client may have become the newest meanwhile, and a closed one comes last.
            sessions = sorted(reversed(list(_held)), key=lambda session: session.is_closed)
        else:
            sessions = [self._client._session]
        if not any(_release(session, self.name) for session in sessions):
            raise RuntimeError(f"the lock {self.name!r} is not held by this process")

    def locked(self) -> bool:
        """Whether anyone in the cluster holds it."""
        session = self._session()
        if not _acquire(session, self.name, 0):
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


# ---- Other libraries' locks ----

_SERIALIZABLE = frozenset({"dask.utils", "xarray.backends.locks"})


def _serializable_base(kind: type) -> Any:
    """The SerializableLock that it is or is derived from, or None."""
    bases = (base for base in kind.__mro__ if base.__name__ == "SerializableLock")
    return next((base for base in bases if base.__module__ in _SERIALIZABLE), None)


def _library_name(lock: Any) -> str | None:
    """xarray has global ones for C libraries that are not thread-safe. Each process needs its own."""
    if type(lock).__module__ not in _SERIALIZABLE:
        return None
    scope = vars(sys.modules[type(lock).__module__])
    kin = ((name, value) for name, value in scope.items() if type(value) is type(lock))
    return next((name for name, value in kin if value.token == lock.token), None)


def _name_of(lock: Any) -> str:
    return f"{_serializable_base(type(lock)).__module__}:{lock.token!r}"


def counterpart(value: object, client: "Client") -> Lock | None:
    """The Lock that tasks hold in the place of a SerializableLock, if it is one."""
    if not _serializable_base(type(value)) or _library_name(value):
        return None
    return Lock(_name_of(value), client)


def _library_lock(kind: type, name: str) -> object:
    return getattr(sys.modules[kind.__module__], name)


def _widened(kind: Any, state: object) -> object:
    lock = kind.__new__(kind)
    lock.__setstate__(state)
    if _task.is_executor():
        lock.lock = Lock(_name_of(lock))
    return lock


def reduce_serializable(value: Any) -> Any:
    """For a pickler. A SerializableLock excludes only threads, so in a task it holds a Lock."""
    if not _serializable_base(type(value)):
        return NotImplemented
    if name := _library_name(value):
        return _library_lock, (type(value), name)
    return _widened, (type(value), value.__getstate__())
