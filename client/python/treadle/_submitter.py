"""submit() and map()."""

import ctypes
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from ctypes import c_size_t
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from treadle import _plugins
from treadle._calls import Packer
from treadle._functions import Flavour
from treadle._future import Future
from treadle._options import Options, model_task
from treadle._plugins import Function

if TYPE_CHECKING:
    from treadle._client import Client

# What a task gives: a future, or with the option `outputs` a list of them.
R = TypeVar("R")

# A map's tasks are sent in batches, so that the first run while the last are being pickled.
_BATCH = 512

# The keywords that are not passed on to the function. They are Dask's, and will never be more.
_RESERVED = frozenset(
    "key workers resources retries priority fifo_timeout allow_other_workers actor actors pure".split()
)
_RESERVED_BY_MAP = _RESERVED | {"batch_size"}


class Submitter(Generic[R]):
    """Submits tasks with some options: see Client.options(). It may be kept and used again."""

    def __init__(self, client: "Client", options: Options, outputs: int | None) -> None:
        self._client = client
        self._options = options
        self._outputs = outputs
        self._model = model_task(options, outputs)
        self._model_address = ctypes.addressof(self._model)
        self._output_count: int = self._model.output_count
        self._flavour = Flavour(
            options.get("name"), bool(options.get("copy_inputs")), outputs is not None
        )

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

    def _wrap(self, pointers: list[int]) -> list[Any]:
        """One item for each task."""
        client, count = self._client, self._outputs
        futures: list[Future[Any]] = [Future(client, pointer) for pointer in pointers]
        if count is None:
            return futures
        return [futures[at : at + count] for at in range(0, len(futures), count)]

    def _send(self, function: int, calls: bytes, count: int) -> list[Any]:
        session = self._client._session
        outputs = (c_size_t * (count * self._output_count))()
        status = session.library.treadle_python_submit(
            session.pointer, self._model_address, function, calls, count, outputs
        )
        if status:
            session.check(status)
        return self._wrap(outputs[:])

    def _submit(self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> R:
        client = self._client
        result: R
        if type(function) is Function:
            (result,) = self._wrap(_plugins.submit(client, self._model, function, args, kwargs))
        else:
            pointer, rider = client._functions.resolve(function, self._flavour, True)
            packer = Packer(client)
            (result,) = self._send(pointer, packer.pack(args, kwargs, rider), 1)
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

    def _map(
        self, function: Any, calls: Iterator[Sequence[object]], kwargs: Mapping[str, object]
    ) -> list[R]:
        client = self._client
        if type(function) is Function:
            return [self._submit(function, args, kwargs) for args in calls]
        pointer, _ = client._functions.resolve(function, self._flavour, False)
        packer = Packer(client)
        results = []
        while batch := list(islice(calls, _BATCH)):  # which keeps its futures alive
            packed = b"".join([packer.pack(args, kwargs, None) for args in batch])
            results += self._send(pointer, packed, len(batch))
        return results

    def map(
        self, function: Callable[..., Any] | Function, /, *iterables: Iterable[Any], **kwargs: Any
    ) -> list[R]:
        """As Client.map()."""
        if not iterables:
            raise TypeError("map() needs at least one iterable")
        submitter, key = self._take_keywords(kwargs, _RESERVED_BY_MAP)
        results = submitter._map(function, zip(*iterables, strict=False), kwargs)
        if key is not None and self._outputs is None:
            keys = (
                (f"{key}-{index}" for index in range(len(results))) if isinstance(key, str) else key
            )
            for future, name in zip(results, keys, strict=False):
                cast(Future[Any], future)._key = name
        return results
