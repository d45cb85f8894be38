"""submit() and map()."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from treadle import _plugins, _snapshots
from treadle._calls import Packer, apply, pack_simple
from treadle._functions import Flavour, Sharing, Way, name_of
from treadle._future import Future
from treadle._options import Options, model_task
from treadle._plugins import Function
from treadle._session import Session

if TYPE_CHECKING:
    from treadle._client import Client

# What a task gives: a future, or with the option `outputs` a list of them.
R = TypeVar("R")

# A map's tasks are sent in batches, so that the first run while the last are being pickled.
_BATCH = 512

# Reading these runs none of the program's code, so no argument can change during a map of them.
_INERT = frozenset({list, tuple, range, set, frozenset, dict, str, bytes, repeat})

# The keywords that are not passed on to the function. They are Dask's, and will never be more.
_RESERVED = frozenset(
    "key workers resources retries priority fifo_timeout allow_other_workers actor actors pure".split()
)
_RESERVED_BY_MAP = _RESERVED | {"batch_size"}


def _carries_any(function: object, arguments: Iterable[object]) -> bool:
    """If so, it has to be pickled with them, so that each is still one object in the task."""
    parts = _snapshots.changeable_parts(function) - {id(function)}
    return bool(parts) and not parts.isdisjoint(map(id, arguments))


class Template:
    """Options, as libtreadle and executors take them. It belongs to no client."""

    def __init__(
        self,
        options: Options,
        outputs: int | None,
        sharing: Sharing = Sharing.NONE,
        cancel_if_unwanted: bool = False,
    ) -> None:
        """`sharing` holds unless the options have `copy_inputs`."""
        self._outputs = outputs
        self._model = model_task(options, outputs)
        self._model.cancel_if_unwanted = cancel_if_unwanted
        self._model_address = ctypes.addressof(self._model)
        self._output_count: int = self._model.output_count
        if (copies := options.get("copy_inputs")) is not None:
            sharing = Sharing.NONE if copies else Sharing.ALL
        self._flavour = Flavour(options.get("name"), sharing.value, outputs is not None)

    def _flavour_for(self, function: object) -> Flavour:
        """With which another function stands in for that one."""
        return self._flavour._replace(name=self._flavour.name or name_of(function))

    def _wrap(self, client: "Client", handles: list[int]) -> list[Any]:
        """One item for each task."""
        count = self._outputs
        futures: list[Future[Any]] = [Future(client, handle) for handle in handles]
        if count is None:
            return futures
        return [futures[at : at + count] for at in range(0, len(futures), count)]

    def _send(self, session: Session, definition: int, calls: bytes, count: int) -> list[int]:
        return session.adopt(
            session.library.treadle_python_submit,
            session.pointer,
            self._model_address,
            definition,
            calls,
            count,
            count=count * self._output_count,
        )

    def _call(
        self,
        session: Session,
        way: Way,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        simple: bytes | None,
    ) -> list[int]:
        """`simple` is the call as pack_simple() has given it."""
        if simple is not None and not way.rider:
            return self._send(session, way.definition, simple, 1)
        packer = Packer(session, way)  # which holds its uploads until they are used
        return self._send(session, way.definition, packer.pack(args, kwargs), 1)

    def submit(
        self, client: "Client", function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        if type(function) is Function:
            handles = _plugins.submit(client, self._model, function, args, kwargs)
        else:
            flavour, simple = self._flavour, None if kwargs else pack_simple(args)
            if simple is None and _carries_any(function, (*args, *kwargs.values())):
                flavour, function, args = self._flavour_for(function), apply, (function, *args)
            way = client._functions.resolve(function, flavour, False)
            handles = self._call(client._session, way, args, kwargs, simple)
        if self._outputs is None:
            return Future(client, handles[0])
        return self._wrap(client, handles)[0]

    def bind(
        self, client: "Client", function: Callable[..., object]
    ) -> Callable[[Sequence[object]], Future[Any]]:
        """For many tasks of one output. As in a map, all have the function and setting of now."""
        way = client._functions.resolve(function, self._flavour, True)
        session = client._session
        return lambda args: Future(client, self._call(session, way, args, {}, pack_simple(args))[0])

    def map(
        self,
        client: "Client",
        function: Any,
        iterables: Sequence[Iterable[object]],
        kwargs: Mapping[str, object],
    ) -> list[Any]:
        calls = zip(*iterables, strict=False)
        if type(function) is Function:
            return [self.submit(client, function, args, kwargs) for args in calls]
        flavour, is_lazy = self._flavour, not _INERT.issuperset(map(type, iterables))
        listed = (items for items in iterables if type(items) in (list, tuple))
        if _carries_any(function, chain(kwargs.values(), *listed)):
            calls = zip(repeat(function), *iterables, strict=False)
            flavour, function = self._flavour_for(function), apply
        way = client._functions.resolve(function, flavour, True)
        packer = Packer(client._session, way, is_lazy)
        handles = []
        batch = []
        for args in calls:  # each is packed before the next is read, which may overwrite it
            batch.append(packer.pack(args, kwargs))
            if len(batch) == _BATCH or packer.has_uploaded:
                handles += self._send(client._session, way.definition, b"".join(batch), len(batch))
                batch.clear()
                packer.let_go()
        if batch:
            handles += self._send(client._session, way.definition, b"".join(batch), len(batch))
        return self._wrap(client, handles)


PLAIN = Template({}, None)


class Submitter(Generic[R]):
    """Submits tasks with some options: see Client.options(). It may be kept and used again."""

    def __init__(self, client: "Client", options: Options, outputs: int | None) -> None:
        self._client = client
        self._options = options
        self._outputs = outputs
        self._template = Template(options, outputs) if options or outputs is not None else PLAIN

    def _take_keywords(
        self, kwargs: dict[str, Any], reserved: frozenset[str]
    ) -> tuple["Submitter[R]", Any]:
        """Removes the reserved ones. Gives a submitter that obeys them, and `key`."""
        given = {name: kwargs.pop(name) for name in kwargs.keys() & reserved}
        if given.get("actor") or given.get("actors"):
            raise NotImplementedError("there are no actors; see treadle.executor_state")
        if given.get("allow_other_workers"):
            given["workers"] = None
        changes = {name: given[name] for name in given.keys() & Options.__optional_keys__}
        if not changes:
            return self, given.get("key")
        options = cast(Options, {**self._options, **changes})
        return Submitter(self._client, options, self._outputs), given.get("key")

    def _submit(self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> R:
        """Every keyword is the function's."""
        result: R = self._template.submit(self._client, function, args, kwargs)
        return result

    def submit(self, function: Callable[..., Any] | Function, /, *args: Any, **kwargs: Any) -> R:
        """As Client.submit()."""
        if not kwargs or _RESERVED.isdisjoint(kwargs):
            return self._submit(function, args, kwargs)
        submitter, key = self._take_keywords(kwargs, _RESERVED)
        result = submitter._submit(function, args, kwargs)
        if isinstance(result, Future):
            cast(Future[Any], result)._key = key
        return result

    def map(
        self, function: Callable[..., Any] | Function, /, *iterables: Iterable[Any], **kwargs: Any
    ) -> list[R]:
        """As Client.map()."""
        if not iterables:
            raise TypeError("map() needs at least one iterable")
        submitter, key = self._take_keywords(kwargs, _RESERVED_BY_MAP)
        results = submitter._template.map(self._client, function, iterables, kwargs)
        if key is not None and self._outputs is None:
            keys = (
                (f"{key}-{index}" for index in range(len(results))) if isinstance(key, str) else key
            )
            for future, name in zip(results, keys, strict=False):
                cast(Future[Any], future)._key = name
        return results
