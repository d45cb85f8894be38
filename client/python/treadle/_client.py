import os
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_void_p
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from treadle import _allocators, _library, _lock, _status, _transfer
from treadle._cluster import LocalCluster
from treadle._dask import default as _dask_default
from treadle._errors import Status
from treadle._functions import Functions
from treadle._future import Future
from treadle._notifier import Notifier
from treadle._options import Options, names_of
from treadle._plugins import Function
from treadle._pool import Executor
from treadle._session import Deadline, Session, milliseconds
from treadle._status import LinkInfo, WorkerInfo
from treadle._submitter import PLAIN, Submitter
from treadle._waiting import futures_in, gather

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
Path = str | os.PathLike[str]

_REPLICA_LIMIT = 64


def _optional(value: Path | None) -> bytes | None:
    return None if value is None else _library.text(os.fspath(value))


def _parse_device(device: str | int) -> str | int:
    if device in ("auto", "cpu"):
        return device
    if not str(device).isdecimal():
        raise ValueError(f"a client's device is 'auto', 'cpu' or a GPU's index, not {device!r}")
    return int(device)


class Client:
    """A connection to a cluster. Any number of threads may share it.

    cluster: a LocalCluster or a cluster file; by default the file that `treadle up` has written.
    device: where GPU results arrive. "auto" is the current GPU, or the host if there is none.
    setup: a function that each executor calls once, before its first task.
    allocators: the libraries that allocate from the worker's pool: "cupy", "torch" and "rmm".
    set_as_default: whether it is Dask's default scheduler until it is closed.

    The others are the settings of their names; `connect_timeout` is in seconds.
    """

    asynchronous = False  # Dask asks this of a client that is given as `scheduler`

    def __init__(
        self,
        cluster: LocalCluster | Path | None = None,
        *,
        device: str | int = "auto",
        setup: Callable[[], object] | None = None,
        allocators: Iterable[str] = ("cupy",),
        set_as_default: bool = True,
        name: str | None = None,
        config: Path | None = None,
        transport: Literal["auto", "ucx", "tcp"] | None = None,
        interface: str | None = None,
        connect_timeout: float | None = None,
    ) -> None:
        self.cluster = cluster if isinstance(cluster, LocalCluster) else None
        self.device = _parse_device(device)
        libraries = _allocators.check(allocators)
        if isinstance(cluster, LocalCluster):
            cluster = cluster.cluster_file
        timeout = None if connect_timeout is None else f"{milliseconds(connect_timeout)}ms"
        self._session = Session(
            _library.Options(
                cluster_file=_optional(cluster),
                config=_optional(config),
                transport=_optional(transport),
                connect_timeout=_optional(timeout),
                name=_optional(name),
                interface=_optional(interface),
            )
        )
        self._functions = Functions(self._session, libraries, setup)
        self._notifier = Notifier(self._session)
        self._token = os.urandom(16)  # by which Dask tells its futures from other clients'
        self._dask_names: set[str] = set()
        _lock.note_client(self)
        if set_as_default:
            _dask_default.add(self)

    def close(self) -> None:
        """Cancels its unfinished tasks and frees its values, but for those that have names."""
        _dask_default.remove(self)
        self._session.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<treadle.Client, {'closed' if self._session.is_closed else 'open'}>"

    def __reduce__(self) -> str:
        raise TypeError("a client cannot be sent to a task, which may connect one of its own")

    # ---- Tasks ----

    @overload
    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]: ...
    @overload
    def submit(self, function: Function, /, *args: Any, **kwargs: Any) -> Future[Any]: ...
    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Has a worker call `function(*args, **kwargs)`, and returns at once.

        Futures among the arguments, at any depth, are replaced by their values. The keywords `key`,
        `workers`, `resources`, `retries` and `priority` are the task's own, as are Dask's others.
        """
        if kwargs:
            return self.options().submit(function, *args, **kwargs)
        future: Future[Any] = PLAIN.submit(self, function, args, kwargs)
        return future

    @overload
    def map(
        self, function: Callable[..., T], /, *iterables: Iterable[Any], **kwargs: Any
    ) -> list[Future[T]]: ...
    @overload
    def map(
        self, function: Function, /, *iterables: Iterable[Any], **kwargs: Any
    ) -> list[Future[Any]]: ...
    def map(self, function: Any, /, *iterables: Iterable[Any], **kwargs: Any) -> list[Future[Any]]:
        """Submits a task for each item of the iterables, zipped. Keywords are as in submit()."""
        return self.options().map(function, *iterables, **kwargs)

    @overload
    def options(self, **options: "Unpack[Options]") -> Submitter[Future[Any]]: ...
    @overload
    def options(
        self, *, outputs: int, **options: "Unpack[Options]"
    ) -> Submitter[list[Future[Any]]]: ...
    def options(
        self, *, outputs: int | None = None, **options: "Unpack[Options]"
    ) -> Submitter[Any]:
        """Gives an object whose submit() and map() apply these to each task.

        workers: the names of the only workers that may run it.
        device: "gpu" or "cpu", for the kind of worker.
        resources: amounts of what workers offer in their `resources` setting.
        priority: among this client's tasks, the highest goes first.
        retries: how often it is run again after it fails.
        time_limit: the seconds after which it is stopped, and fails.
        memory: the bytes that it allocates, which are then reserved before it starts.
        share: of a worker; four tasks of 0.25 run at once.
        outputs: it returns so many values, and gets a future for each.
        copy_inputs: False promises that it writes to none of its inputs, which saves copying them.
        name: for error messages and traces, in place of the function's.
        """
        if "workers" in options:
            options["workers"] = names_of(options["workers"])
        return Submitter(self, options, outputs)

    def get_executor(self, **options: "Unpack[Options]") -> Executor:
        """A concurrent.futures.Executor whose tasks have these options."""
        return Executor(self.options(**options))

    def cancel(self, futures: object) -> None:
        """Stops the futures' tasks, even running ones, and all that depends on them."""
        session = self._session
        pending = [future for future in futures_in(futures) if not future.done()]
        for future in pending:
            session.check(session.library.treadle_cancel(session.pointer, future._pointer))
        for future in pending:
            future._wait(None)

    def load(self, plugin: Path, name: str, *, library_path: Path | None = None) -> Function:
        """Finds a task function in a plugin, which is shipped to the workers that need it."""
        session, pointer = self._session, c_void_p()
        options = _library.LoadOptions(library_path=_optional(library_path))
        status = session.library.treadle_load_with(
            session.pointer, _optional(plugin), _library.text(name), byref(options), byref(pointer)
        )
        session.check(status)
        return Function(self, pointer.value or 0, name)

    def load_kernel(
        self, source: str | None = None, *, path: Path | None = None, entry: str | None = None
    ) -> Function:
        """Makes a task function of a kernel in CUDA source, or in a file of it."""
        session, pointer = self._session, c_void_p()
        kernel = _library.Kernel(
            path=_optional(path), source=_optional(source), entry=_optional(entry)
        )
        status = session.library.treadle_load_kernel(session.pointer, byref(kernel), byref(pointer))
        session.check(status)
        return Function(self, pointer.value or 0, entry or "kernel")

    # ---- Dask ----

    def get(self, graph: Any, keys: Any, *, sync: bool = True, **options: Any) -> Any:
        """A Dask scheduler. Gives the values of the keys or, without `sync`, their futures.

        Each task gets those `options` that options() has. The rest are taken to be for others.
        """
        from treadle._dask import scheduler

        return scheduler.get(self, graph, keys, sync, options)

    def compute(self, collections: Any, *, sync: bool = False, **options: Any) -> Any:
        """Starts on a Dask collection, or a list of them, and gives a future for each."""
        from treadle._dask import scheduler

        return scheduler.apply("compute", self, collections, sync, options)

    def persist(self, collections: Any, **options: Any) -> Any:
        """Starts on a Dask collection, or a list of them, and gives the same made of futures."""
        from treadle._dask import scheduler

        return scheduler.apply("persist", self, collections, False, options)

    # ---- Values ----

    def _put(self, value: object, worker: str | None = None, replicas: int = 0) -> Future[Any]:
        session = self._session
        return Future(self, _transfer.put_value(session, value, worker=worker, replicas=replicas))

    def _put_argument(self, value: object) -> Future[Any]:
        """The user has uploaded nothing, so the loss of its worker must not show."""
        return Future(self, _transfer.put_value(self._session, value, keeps_copy=True))

    def scatter(
        self, data: Any, workers: str | Iterable[str] | None = None, broadcast: bool | int = False
    ) -> Any:
        """Copies a value into the cluster, and gives its future.

        As in Dask, a list, tuple, set or dict gives one of the same kind, with a future for each
        item; these go to `workers` in turn. `broadcast` keeps a copy on each worker, or on so many.
        """
        replicas = _REPLICA_LIMIT if broadcast is True else int(broadcast)
        holders = cycle(names_of(workers) or [None])
        if type(data) is dict:
            return {key: self._put(item, next(holders), replicas) for key, item in data.items()}
        if type(data) in (list, tuple, set, frozenset, range) or isinstance(data, Iterator):
            futures = [self._put(item, next(holders), replicas) for item in data]
            return type(data)(futures) if isinstance(data, (tuple, set, frozenset)) else futures
        return self._put(data, next(holders), replicas)

    def gather(
        self,
        futures: Any,
        errors: Literal["raise", "skip"] = "raise",
        *,
        timeout: float | None = None,
    ) -> Any:
        """Gives the same lists, tuples, sets and dicts, with values in the place of futures.

        With errors="skip", those that have failed are left out.
        """
        if errors not in ("raise", "skip"):
            raise ValueError(f"errors is 'raise' or 'skip', not {errors!r}")
        if type(futures) is Future:
            return futures.result(timeout)
        return gather(futures, errors == "skip", Deadline(timeout))

    # ---- Named values, which outlive their clients ----

    def publish(self, name: str, future: Future[Any], timeout: float | None = None) -> None:
        """Waits for a future, and names its value. The name gives up any that it had."""
        if not isinstance(future, Future):
            raise TypeError(f"only a future can be published, not a {type(future).__name__}")
        session = self._session
        status = session.library.treadle_publish(
            session.pointer, future._pointer, _library.text(name), milliseconds(timeout)
        )
        session.check(status)

    def _check_name(self, name: str, status: int) -> None:
        if status == Status.NOT_FOUND:
            raise KeyError(name)
        self._session.check(status)

    def lookup(self, name: str) -> Future[Any]:
        """A future for a named value. It lasts even if the name is deleted."""
        session = self._session

        def look_up(future: object) -> int:
            status = session.library.treadle_lookup(
                session.pointer, _library.text(name), future, _library.FOREVER
            )
            self._check_name(name, status)
            return 0

        return Future(self, session.adopt(look_up)[0])

    def unpublish(self, name: str) -> None:
        session = self._session
        status = session.library.treadle_unpublish(
            session.pointer, _library.text(name), _library.FOREVER
        )
        self._check_name(name, status)

    def names(self) -> list[str]:
        return _status.inspect(self._session).names

    # ---- Workers ----

    def workers(self) -> list[WorkerInfo]:
        """In the order in which they joined."""
        return _status.inspect(self._session).workers

    def links(self) -> list[LinkInfo]:
        """How the cluster's processes reach one another."""
        return _status.inspect(self._session).links

    def wait_for_workers(self, count: int, timeout: float | None = None) -> None:
        _status.inspect(self._session, count, timeout)

    def drain(self, worker: str, timeout: float | None = None) -> None:
        """Has a worker finish its tasks, hand its values to others, and exit."""
        session = self._session
        status = session.library.treadle_drain(
            session.pointer, _library.text(worker), milliseconds(timeout)
        )
        session.check(status)
