"""Client: a program's connection to a cluster, and the entry to nearly all of the package.

Its methods are thin. They check their arguments, and pass them to libtreadle or to the module that
does the work: _submitter for tasks, _transfer for values, _waiting for several futures, _status for
the state of the cluster, and _dask for Dask's graphs. Those modules use the client's private
attributes, such as its session.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_void_p
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from treadle import _allocators, _handles, _library, _nesting, _process, _status, _transfer
from treadle._arrays import Tag
from treadle._callbacks import CallbackRunner
from treadle._cluster import LocalCluster
from treadle._dask import default as _dask_default
from treadle._errors import Status
from treadle._functions import FunctionRegistry
from treadle._future import Future
from treadle._generator import ItemStream
from treadle._handles import Actor
from treadle._options import Options, worker_names
from treadle._plugins import Function
from treadle._pool import Executor
from treadle._session import Session
from treadle._status import ActorInfo, LinkInfo, WorkerInfo
from treadle._stream import Stream
from treadle._submitter import DEFAULT_TEMPLATE, Submitter
from treadle._timeouts import Deadline, milliseconds
from treadle._waiting import futures_in, gather

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
Path = str | os.PathLike[str]

_REPLICA_LIMIT = 64  # the most replicas that a put can ask for


def _optional_c_string(value: Path | None) -> bytes | None:
    return None if value is None else _library.c_string(os.fspath(value))


def _parse_device(device: str | int) -> str | int:
    if device in ("auto", "cpu"):
        return device
    if not str(device).isdecimal():
        raise ValueError(f"a client's device is 'auto', 'cpu' or a GPU's index, not {device!r}")
    return int(device)


def _future_of(item: Future[Any] | Actor) -> Future[Any]:
    future = item._reference.future if isinstance(item, Actor) else item
    if not isinstance(future, Future):
        raise TypeError(f"expected a future or an actor's handle, not a {type(item).__name__}")
    return future


def _is_handle(future: Future[Any]) -> bool:
    layout = future._describe().layout
    return bool(layout) and layout[0].tag == Tag.HANDLE


class Client:
    """A connection to a cluster, through which a program submits tasks and gets their results.

    Any number of threads may share a client. It can be used in a `with` statement, which closes it.
    Every timeout is in seconds, and None means no limit.

    Args:
        cluster: A LocalCluster, or the path of a cluster file. The default is the file that
            `treadle up` has written or, in a task, the task's own cluster. See get_client().
        device: Where results that are GPU arrays arrive. "auto" means the current GPU, or host
            memory if there is none. It can also be "cpu", or the index of a GPU.
        setup: A function that each executor calls once, before its first task.
        allocators: The libraries that allocate GPU memory from the worker's pool in a task, among
            "cupy", "torch" and "rmm". The default is CuPy.
        set_as_default: Whether the client is Dask's default scheduler until it is closed.
        name, config, transport, interface, connect_timeout: The settings that have these names.
    """

    asynchronous = False  # Dask reads this attribute of a client that is given as `scheduler`

    def __init__(
        self,
        cluster: LocalCluster | Path | None = None,
        *,
        device: str | int = "auto",
        setup: Callable[[], object] | None = None,
        allocators: Iterable[str] | None = None,
        set_as_default: bool = True,
        name: str | None = None,
        config: Path | None = None,
        transport: Literal["auto", "ucx", "tcp"] | None = None,
        interface: str | None = None,
        connect_timeout: float | None = None,
    ) -> None:
        self.cluster = cluster if isinstance(cluster, LocalCluster) else None
        self.device = _parse_device(device)
        is_like_parent = setup is None and allocators is None
        allocators = _allocators.parse_names("cupy" if allocators is None else allocators)
        if isinstance(cluster, LocalCluster):
            cluster = cluster.cluster_file
        timeout = None if connect_timeout is None else f"{milliseconds(connect_timeout)}ms"
        self._session = Session(
            _library.Options(
                cluster_file=_optional_c_string(cluster),
                config=_optional_c_string(config),
                transport=_optional_c_string(transport),
                connect_timeout=_optional_c_string(timeout),
                name=_optional_c_string(name),
                interface=_optional_c_string(interface),
                parent=_process.parent,
            )
        )
        is_nested = self._session.library.treadle_python_is_nested(self._session.pointer)
        heritage = _process.heritage if is_nested and is_like_parent else None
        self._functions = FunctionRegistry(self._session, allocators, setup, heritage)
        self._callbacks = CallbackRunner(self._session)
        self._dask_token = os.urandom(16)  # lets Dask tell this client's futures from another's
        self._dask_task_names: set[str] = set()  # the names that Dask's tasks have had so far
        _process.register_client(self)
        if set_as_default:
            _dask_default.add(self)

    def close(self) -> None:
        """Disconnects, cancels unfinished tasks, and frees the values that are not published."""
        if _nesting.is_shared(self):
            return
        _dask_default.remove(self)
        self._session.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<treadle.Client, {'closed' if self._session.is_closed else 'open'}>"

    def __reduce__(self) -> str:
        raise TypeError("a client cannot be sent to a task, which has treadle.get_client()")

    # ---- Tasks ----

    @overload
    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]: ...
    @overload
    def submit(self, function: Function, /, *args: Any, **kwargs: Any) -> Future[Any]: ...
    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Starts a task that calls `function(*args, **kwargs)`, and returns its future at once.

        The task gets copies of the function and the arguments as they are now. It waits for any
        futures among the arguments, at any depth, and gets their values in their places.

        The keywords of Dask's submit() are not passed to the function. `key` sets the future's key.
        `workers`, `resources`, `retries` and `priority` are as in options(), and
        `allow_other_workers` cancels `workers`. `pure` and `fifo_timeout` are ignored, and `actor`
        and `actors` are refused.
        """
        if kwargs:
            return self.options().submit(function, *args, **kwargs)
        future: Future[Any] = DEFAULT_TEMPLATE.submit(self, function, args, kwargs)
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
        """Submits a task for each item of the zipped iterables, and returns a list of futures.

        Each item is copied as it is read. Keywords are treated as in submit(), and every call gets
        them. `key` is a prefix or a list of keys, and Dask's `batch_size` is ignored.
        """
        return self.options().map(function, *iterables, **kwargs)

    @overload
    def imap(
        self,
        function: Callable[..., T],
        /,
        *iterables: Iterable[Any],
        ordered: bool = True,
        window: int | None = None,
        **kwargs: Any,
    ) -> Stream[Future[T]]: ...
    @overload
    def imap(
        self,
        function: Function,
        /,
        *iterables: Iterable[Any],
        ordered: bool = True,
        window: int | None = None,
        **kwargs: Any,
    ) -> Stream[Future[Any]]: ...
    def imap(self, function: Any, /, *iterables: Iterable[Any], **kwargs: Any) -> Stream[Any]:
        """Does what map() does, but lazily: it returns an iterator of futures that have ended.

        The iterables may be endless, and may hold futures, such as another imap()'s. From the first
        next() on, a thread of the iterator's own reads them, a bounded number of items ahead. The
        function and the keywords are copied now, and each item as it is read.

        The future of a task that has failed is yielded like any other. If an iterable raises, so
        does the iterator, once it has yielded the futures of all the earlier items. Closing or
        dropping the iterator, or Ctrl-C while it waits, cancels the tasks that it has not yielded.

        Args:
            ordered: False to yield the futures as they end, and not in the order of their items.
            window: The most tasks that may be submitted and not yet yielded. The default follows
                what the cluster can run at once, the tasks' speed and the size of their results.
        """
        return self.options().imap(function, *iterables, **kwargs)

    def stream(
        self,
        function: Callable[..., Iterable[T]],
        /,
        *args: Any,
        window: int | None = None,
        **kwargs: Any,
    ) -> ItemStream[T]:
        """Runs the generator `function(*args, **kwargs)`, and returns an iterator of its items.

        Each item is a future, and stays in the cluster. The generator runs at most `window` items
        ahead of its reader, 8 by default. It is never run again, so no item is repeated or skipped.
        """
        return self.options().stream(function, *args, window=window, **kwargs)

    def actor(self, cls: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Actor:
        """Makes `cls(*args, **kwargs)` in a process of its own, and returns its handle at once.

        `handle.method(x)` submits a call, and returns its future. This client's calls start in the
        order in which it has made them, and each runs at most once. The actor ends once it has no
        handle, no name and no call.
        """
        actor: Actor = self.options().actor(cls, *args, **kwargs)
        return actor

    def actor_pool(
        self, cls: Callable[..., Any], /, *args: Any, size: int | None = None, **kwargs: Any
    ) -> Actor:
        """Does what actor() does for several instances, and each call goes to the least busy.

        By default there is one on each GPU worker that has joined or, with none, on each worker.
        """
        return self.options().actor_pool(cls, *args, size=size, **kwargs)

    @overload
    def options(self, **options: "Unpack[Options]") -> Submitter[Future[Any]]: ...
    @overload
    def options(
        self, *, outputs: int, **options: "Unpack[Options]"
    ) -> Submitter[list[Future[Any]]]: ...
    @overload
    def options(
        self, *, ranks: int, outputs: int | None = None, **options: "Unpack[Options]"
    ) -> Submitter[list[Any]]: ...

    def options(
        self, *, outputs: int | None = None, ranks: int | None = None, **options: "Unpack[Options]"
    ) -> Submitter[Any]:
        """Returns an object whose submit(), map(), actor() and so on apply these options.

        Args:
            workers: The names of the only workers that may run the task.
            device: "gpu" for a GPU only. "cpu" for a cpu worker, or for a GPU worker's cores,
                beside its GPU's work.
            cpus: The cores that it holds. The thread counts of BLAS and OpenMP follow this.
            host_memory: The RAM that it holds, in bytes or as text such as "16GB".
            resources: How much it needs of each thing that workers offer in their `resources`
                setting.
            priority: Among this client's tasks, the one with the highest priority starts first.
            retries: How many times the task is run again after it fails.
            time_limit: The seconds after which it is stopped, and fails.
            memory: What it allocates from the pool, which is then reserved before it starts.
            share: The fraction of a worker that it takes. Four tasks of 0.25 can run at once.
            outputs: The number of values that it returns. Each gets a future of its own.
            copy_inputs: False promises that it writes to none of its inputs, which saves copying
                them.
            gpu_inputs: "cupy" or "torch". NumPy arrays and CPU tensors among its arguments then
                arrive as that library's GPU arrays, copied while the task before it runs.
            name: Its name in messages and traces. The default is the function's name.
            ranks: It runs as a group of that many, each on a worker of its own, and gives a list
                with a future or a handle for each. They start, fail and are retried together.
            restarts: How many times an actor is constructed again after it has died.
            concurrency: How many calls an actor runs at once. The default is 1, or 1,000 if it has
                `async` methods.
        """
        if "workers" in options:
            options["workers"] = worker_names(options["workers"])
        return Submitter(self, options, outputs, ranks)

    def get_executor(self, **options: "Unpack[Options]") -> Executor:
        """Returns a concurrent.futures.Executor whose tasks have these options. See options()."""
        if options.keys() & {"outputs", "ranks"}:
            raise TypeError("an executor's call has one future, so it has no outputs or ranks")
        return Executor(self.options(**options))

    def cancel(self, futures: object) -> None:
        """Stops some futures' tasks, even running ones, and every task that depends on them.

        `futures` is a future, a persisted Dask collection, or any nesting of containers of these.
        An actor's handle among them kills that actor. The call returns once the tasks have ended.
        """
        session = self._session
        pending = [each for each in futures_in(futures) if _is_handle(each) or not each.done()]
        for future in pending:
            session.check(session.library.treadle_cancel(session.pointer, future._handle))
        for future in pending:
            future._wait(None)

    def explain(self, item: Future[Any] | Actor, timeout: float | None = None) -> str:
        """Returns a sentence that says what a future waits for, or where an actor is."""
        return _future_of(item).explain(timeout)

    def load(self, plugin: Path, name: str, *, library_path: Path | None = None) -> Function:
        """Returns a C task function, for submit(). Its plugin is sent to the workers that need it.

        Args:
            plugin: The path of the plugin, which is a shared library.
            name: The name of the task function in it.
            library_path: Where the workers find the libraries that the plugin itself needs.
        """
        session, pointer = self._session, c_void_p()
        options = _library.LoadOptions(library_path=_optional_c_string(library_path))
        status = session.library.treadle_load_with(
            session.pointer,
            _optional_c_string(plugin),
            _library.c_string(name),
            byref(options),
            byref(pointer),
        )
        session.check(status)
        return Function(self, pointer.value or 0, name)

    def load_kernel(
        self, source: str | None = None, *, path: Path | None = None, entry: str | None = None
    ) -> Function:
        """Returns a task function that launches a CUDA kernel, for submit().

        Args:
            source: The CUDA source that has the kernel.
            path: A file to read the source from. With `source`, it is only the name in errors.
            entry: The name of the kernel, which is needed if the source has several.
        """
        session, pointer = self._session, c_void_p()
        kernel = _library.Kernel(
            path=_optional_c_string(path),
            source=_optional_c_string(source),
            entry=_optional_c_string(entry),
        )
        status = session.library.treadle_load_kernel(session.pointer, byref(kernel), byref(pointer))
        session.check(status)
        return Function(self, pointer.value or 0, entry or "kernel")

    # ---- Dask ----

    def get(self, graph: Any, keys: Any, *, sync: bool = True, **options: Any) -> Any:
        """Runs a Dask graph. This is the function that Dask calls as its scheduler.

        It returns the values of `keys`, or their futures if `sync` is False. Each task gets those
        `options` that options() takes. Dask passes the same keywords to other code too, so the rest
        are ignored.
        """
        from treadle._dask import scheduler

        return scheduler.get(self, graph, keys, sync, options)

    def compute(self, collections: Any, *, sync: bool = False, **options: Any) -> Any:
        """Starts computing a Dask collection, or a list of them, and returns a future for each.

        With `sync`, it waits and returns their values. The `options` are as in get().
        """
        from treadle._dask import scheduler

        return scheduler.compute(self, collections, sync, options)

    def persist(self, collections: Any, **options: Any) -> Any:
        """Starts computing a Dask collection, or a list of them, and keeps the chunks on workers.

        It returns equal collections whose chunks are futures. The `options` are as in get().
        """
        from treadle._dask import scheduler

        return scheduler.persist(self, collections, options)

    # ---- Values ----

    def _put(self, value: object, worker: str | None = None, replicas: int = 0) -> Future[Any]:
        session = self._session
        return Future(self, _transfer.put_value(session, value, worker=worker, replicas=replicas))

    def _put_argument(self, value: object) -> Future[Any]:
        """Uploads an argument of a task, and keeps a copy to send again if its worker is lost.

        The user did not ask for an upload, and so must never see that one has been lost.
        """
        return Future(self, _transfer.put_value(self._session, value, keep_copy=True))

    def scatter(
        self, data: Any, workers: str | Iterable[str] | None = None, broadcast: bool | int = False
    ) -> Any:
        """Copies a value into the cluster, and returns its future.

        Args:
            data: The value. As in Dask, for a list, tuple, set or dict the result is a container of
                the same type, with a future for each item. A range or an iterator gives a list.
            workers: The names of the workers to put the items on, which are used in turn.
            broadcast: True to keep a copy on every worker, or the number of copies to keep.
        """
        replicas = _REPLICA_LIMIT if broadcast is True else int(broadcast)
        targets = cycle(worker_names(workers) or [None])
        if type(data) is dict:
            return {key: self._put(item, next(targets), replicas) for key, item in data.items()}
        if type(data) in (list, tuple, set, frozenset, range) or isinstance(data, Iterator):
            futures = [self._put(item, next(targets), replicas) for item in data]
            return type(data)(futures) if isinstance(data, (tuple, set, frozenset)) else futures
        return self._put(data, next(targets), replicas)

    def gather(
        self,
        futures: Any,
        errors: Literal["raise", "skip"] = "raise",
        *,
        timeout: float | None = None,
    ) -> Any:
        """Waits for futures, and returns their values.

        Args:
            futures: A future, or any nesting of lists, tuples, sets and dicts. The result has the
                same shape, with each future replaced by its value.
            errors: "raise" to raise the exception of a future that has failed, or "skip" to leave
                such a future out of its container.
            timeout: The seconds after which to raise TimeoutError.
        """
        if errors not in ("raise", "skip"):
            raise ValueError(f"errors is 'raise' or 'skip', not {errors!r}")
        if type(futures) is Future:
            return futures.result(timeout)
        return gather(futures, skip_failures=errors == "skip", deadline=Deadline(timeout))

    # ---- Named values, which outlive their clients ----

    def publish(self, name: str, future: Future[Any] | Actor, timeout: float | None = None) -> None:
        """Waits for a future, and gives its value a name by which any client can look it up.

        The value then outlives this client. It replaces any value that had the name before. So
        does an actor, whose constructor this waits for.
        """
        future = _future_of(future)
        session = self._session
        status = session.library.treadle_publish(
            session.pointer, future._handle, _library.c_string(name), milliseconds(timeout)
        )
        session.check(status)

    def _check_found(self, name: str, status: int) -> None:
        """Raises for the status of a call about a name: KeyError if there is no such name."""
        if status == Status.NOT_FOUND:
            raise KeyError(name)
        self._session.check(status)

    def lookup(self, name: str) -> Any:
        """Returns a future for a published value, or an actor's handle, or raises KeyError.

        The future stays valid even if the name is unpublished afterwards.
        """
        session = self._session

        def look_up(output: object) -> int:
            status = session.library.treadle_lookup(
                session.pointer, _library.c_string(name), output, _library.FOREVER
            )
            self._check_found(name, status)
            return 0

        future: Future[Any] = Future(self, session.call_for_handles(look_up)[0])
        return _handles.from_lookup(future) if _is_handle(future) else future

    def unpublish(self, name: str) -> None:
        """Deletes a name, or raises KeyError. The value is freed once nothing else needs it."""
        session = self._session
        status = session.library.treadle_unpublish(
            session.pointer, _library.c_string(name), _library.FOREVER
        )
        self._check_found(name, status)

    def names(self) -> list[str]:
        """Returns the names of all the published values in the cluster."""
        return _status.inspect(self._session).names

    # ---- Workers ----

    def workers(self) -> list[WorkerInfo]:
        """Describes the cluster's workers, in the order in which they joined."""
        return _status.inspect(self._session).workers

    def actors(self) -> list[ActorInfo]:
        """Describes the actors and generators of all clients, oldest first."""
        return _status.inspect(self._session).actors

    def links(self) -> list[LinkInfo]:
        """Describes the connections between the cluster's processes, and their transports."""
        return _status.inspect(self._session).links

    def wait_for_workers(self, count: int, timeout: float | None = None) -> None:
        """Waits until the cluster has at least `count` workers."""
        _status.inspect(self._session, count, timeout)

    def drain(self, worker: str, timeout: float | None = None) -> None:
        """Waits while a worker finishes its running tasks, moves its values away, and exits.

        It first warns of what will become of each actor on that worker.
        """
        for actor in self.actors():
            if actor.worker == worker:
                warnings.warn(f"{actor.name} {actor.if_drained}", RuntimeWarning, stacklevel=2)
        session = self._session
        status = session.library.treadle_drain(
            session.pointer, _library.c_string(worker), milliseconds(timeout)
        )
        session.check(status)
