"""Starts actors and generators: the work behind actor(), actor_pool() and stream()."""

from collections.abc import Mapping, Sequence
from ctypes import byref
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle import _actor_host, _library
from treadle._calls import Packer
from treadle._definitions import FunctionOptions
from treadle._functions import name_of
from treadle._future import Future
from treadle._generator import ItemStream
from treadle._handles import Actor, Reference
from treadle._options import Options, concurrency_of, whole_number

if TYPE_CHECKING:
    from treadle._client import Client

_ASYNC_CONCURRENCY = 1000  # the default for a class that has `async` methods
_POOL_LIMIT = 4096
_WINDOW_LIMIT = 65536


class Request(NamedTuple):
    """A constructor's call, and its options both as they were given and as they were converted."""

    client: "Client"
    options: Options
    model: _library.Task
    function_options: FunctionOptions
    function: Any
    args: Sequence[object]
    kwargs: Mapping[str, object]

    @property
    def name(self) -> str:
        return self.function_options.name or name_of(self.function)

    def pack(self, concurrency: int) -> tuple[Packer, int, bytes]:
        """Returns the definition and the frame, after a packer that must outlive their sending."""
        options = self.function_options._replace(concurrency=concurrency)
        function = self.client._functions.resolve(self.function, options, is_for_map=False)
        packer = Packer(self.client._session, function)
        return packer, function.definition, packer.pack(self.args, self.kwargs)


def start(request: Request, instances: int | None) -> list[Actor]:
    """Returns a handle for each rank. `instances` is None for one on each worker."""
    if request.options.get("retries"):
        raise TypeError("an actor has restarts, and no retries: a call is never run twice")
    is_async = _actor_host.has_async_methods(request.function)
    concurrency = concurrency_of(request.options, _ASYNC_CONCURRENCY if is_async else 1)
    options = _library.ActorOptions(
        name=_library.c_string(request.name),
        instances=_library.ONE_PER_WORKER
        if instances is None
        else whole_number("size", instances, _POOL_LIMIT),
        concurrency=concurrency,
    )
    session = request.client._session
    _packer, definition, frame = request.pack(concurrency)
    handles = session.call_for_handles(
        session.library.treadle_python_start_actor,
        session.pointer,
        byref(request.model),
        definition,
        frame,
        byref(options),
        count=request.model.ranks or 1,
    )
    return [Actor(Reference(Future(request.client, handle), request.name)) for handle in handles]


def generate(request: Request, window: int | None) -> ItemStream[Any]:
    if request.options.get("concurrency") or request.function_options.splits_result:
        raise TypeError("a generator makes one item at a time, so it has no concurrency or outputs")
    window = 0 if window is None else whole_number("window", window, _WINDOW_LIMIT)
    client, session = request.client, request.client._session
    _packer, definition, frame = request.pack(concurrency=1)
    stream: ItemStream[Any] = ItemStream(client)
    status = session.library.treadle_python_generate(
        session.pointer,
        byref(request.model),
        definition,
        frame,
        client._functions.define_generic(request.name),
        window,
        byref(stream.pointer),
    )
    session.check(status)
    return stream
