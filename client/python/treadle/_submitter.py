"""Submits tasks: the work behind submit(), map() and imap().

A TaskTemplate holds a set of options, already converted. For each call it has _functions resolve
the function and _calls pack the arguments, and then passes both to libtreadle. A Submitter is the
public object around a template. It also takes Dask's keywords out of a call's own.

Every task passes through this module, so each Python call that is added here lowers the task rate.
"""

import copy
import ctypes
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from treadle import _actors, _gpu_inputs, _object_graph, _plugins
from treadle._calls import Packer, apply, bind_keywords, pack_simple
from treadle._definitions import FunctionOptions, Sharing
from treadle._functions import FunctionRef, name_of
from treadle._future import Future
from treadle._generator import ItemStream
from treadle._handles import Actor, Method, as_method
from treadle._options import OPTION_NAMES, Options, model_task
from treadle._plugins import Function
from treadle._session import Session
from treadle._stream import Stream

if TYPE_CHECKING:
    from treadle._client import Client

# What submitting one task returns: a future, or a list of futures with the option `outputs`.
R = TypeVar("R")

# A map's tasks are sent in batches, so that the first run while the last are being pickled.
_BATCH_SIZE = 512

# Iterating over these runs none of the program's code, so no argument can change during the map.
_PLAIN_ITERABLES = frozenset({list, tuple, range, set, frozenset, dict, str, bytes, repeat})

# The keywords that are not passed on to the function. They are those that Dask's submit() and map()
# take. Adding one would break the programs whose functions have a parameter of that name.
_RESERVED = frozenset(
    {"key", "workers", "allow_other_workers", "resources", "retries", "priority"}  # obeyed
    | {"pure", "fifo_timeout"}  # ignored
    | {"actor", "actors"}  # refused
)
_RESERVED_BY_MAP = _RESERVED | {"batch_size"}

_HANDLE_TYPES = Actor, Method


def _refers_to_any(function: object, arguments: Iterable[object]) -> bool:
    """Whether the function itself carries one of the arguments.

    If so, they must be pickled together, or the task would get two copies of that object. The
    function is then passed as the first argument of apply().
    """
    part_ids = _object_graph.ids_of_mutable_parts(function) - {id(function)}
    return bool(part_ids) and not part_ids.isdisjoint(map(id, arguments))


def _listed_items(iterables: Iterable[Iterable[object]]) -> Iterable[object]:
    """Returns the items that can be looked at without using up their iterables."""
    return chain(*(items for items in iterables if type(items) in (list, tuple)))


def _giving_keys(
    submit: Callable[[Sequence[object]], Future[Any]], keys: str | Iterable[object]
) -> Callable[[Sequence[object]], Future[Any]]:
    """Returns a `submit` that gives each future the next key. A string is the keys' prefix."""
    remaining: Iterator[object] = iter(keys)
    if isinstance(keys, str):
        remaining = (f"{keys}-{index}" for index in itertools.count())

    def submit_with_key(args: Sequence[object]) -> Future[Any]:
        future = submit(args)
        future._key = next(remaining, None)
        return future

    return submit_with_key


class TaskTemplate:
    """Submits tasks that have one set of options. It can be used with any client."""

    def __init__(
        self,
        options: Options,
        outputs: int | None = None,
        sharing: Sharing = Sharing.NONE,
        cancel_if_unwanted: bool = False,
        ranks: int | None = None,
    ) -> None:
        """The option `copy_inputs`, if it is given, overrides `sharing`."""
        self._options = options
        self._outputs = outputs
        self._ranks = ranks
        self._is_single = outputs is None and ranks is None
        self._callee: Future[Any] | None = None  # the handle of the actor whose calls these are
        self._model = model_task(options, outputs, ranks)
        self._model.cancel_if_unwanted = cancel_if_unwanted
        self._model_address = ctypes.addressof(self._model)
        self._output_count: int = self._model.output_count * (self._model.ranks or 1)
        copy_inputs = options.get("copy_inputs")
        if copy_inputs is not None:
            sharing = Sharing.NONE if copy_inputs else Sharing.ALL
        self._function_options = FunctionOptions(
            name=options.get("name"),
            sharing=sharing.value,
            splits_result=outputs is not None,
            gpu_input_tag=_gpu_inputs.TAGS[options.get("gpu_inputs")],
        )

    def for_method(self, client: "Client", method: Method) -> "TaskTemplate":
        """Returns a template with the same options, whose tasks are calls of the method's actor."""
        reference = method.reference.for_client(client)
        name = reference.name if method.name == "__call__" else f"{reference.name}.{method.name}"
        options: Options = {"name": name, **self._options}
        template = TaskTemplate(options, self._outputs, ranks=self._ranks)
        template._callee = reference.future
        template._model.actor = reference.future._handle
        return template

    def _options_named_after(self, function: object) -> FunctionOptions:
        """Returns the options with which a task of apply() is still named after `function`."""
        options = self._function_options
        return options._replace(name=options.name or name_of(function))

    def _futures_by_task(self, client: "Client", handles: list[int]) -> list[Any]:
        """Returns each task's future, within a list for `outputs`, and that within one for `ranks`."""
        items: list[Any] = [Future(client, handle) for handle in handles]
        for count in (self._outputs, self._ranks):
            if count is not None:
                items = [items[start : start + count] for start in range(0, len(items), count)]
        return items

    def _send(self, session: Session, definition: int, frames: bytes, task_count: int) -> list[int]:
        """Submits a task for each frame, and returns the handles of all their outputs."""
        return session.call_for_handles(
            session.library.treadle_python_submit,
            session.pointer,
            self._model_address,
            definition,
            frames,
            task_count,
            count=task_count * self._output_count,
        )

    def _send_one(
        self,
        session: Session,
        function: FunctionRef,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        simple_frame: bytes | None,
    ) -> list[int]:
        """Submits one task. `simple_frame` is what pack_simple() has made of its arguments."""
        if simple_frame is not None and not function.attached:
            return self._send(session, function.definition, simple_frame, 1)
        packer = Packer(session, function)  # a variable, so that its uploads outlive the send
        return self._send(session, function.definition, packer.pack(args, kwargs), 1)

    def submit(
        self, client: "Client", function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        """Submits one task. All of `kwargs` go to the function."""
        if type(function) is Function:
            handles = _plugins.submit(client, self._model, function, args, kwargs)
        elif type(function) in _HANDLE_TYPES and (method := as_method(function)):
            return self.for_method(client, method).submit(client, method.function, args, kwargs)
        else:
            options = self._function_options
            simple_frame = None if kwargs else pack_simple(args)
            if simple_frame is None and _refers_to_any(function, (*args, *kwargs.values())):
                options = self._options_named_after(function)
                function, args = apply, (function, *args)
            reference = client._functions.resolve(function, options, is_for_map=False)
            handles = self._send_one(client._session, reference, args, kwargs, simple_frame)
        if self._is_single:
            return Future(client, handles[0])
        return self._futures_by_task(client, handles)[0]

    def bind(
        self, client: "Client", function: Any, kwargs: Mapping[str, object] | None = None
    ) -> Callable[[Sequence[object]], Any]:
        """Returns a callable that submits a task of `function`, given its positional arguments.

        As in a map, all these tasks get the function, its context and `kwargs` as they are now.
        """
        if type(function) is Function:
            return partial(self.submit, client, function, kwargs=copy.deepcopy(kwargs or {}))
        if method := as_method(function):
            return self.for_method(client, method).bind(client, method.function, kwargs)
        session = client._session
        options = self._function_options
        inputs: list[Future[Any]] = []
        if kwargs and callable(function):
            options = self._options_named_after(function)
            function, handles = bind_keywords(session, function, kwargs, options.has_gpu_inputs)
            inputs = [Future(client, handle) for handle in handles]
        reference = client._functions.resolve(function, options, is_for_map=True)

        def submit(args: Sequence[object]) -> Any:
            if inputs:
                args = (*inputs, *args)
            handles = self._send_one(session, reference, args, {}, pack_simple(args))
            if self._is_single:
                return Future(client, handles[0])
            return self._futures_by_task(client, handles)[0]

        return submit

    def bind_method(
        self, client: "Client", method: Method
    ) -> Callable[[Sequence[object], Mapping[str, object]], Future[Any]]:
        """Returns a callable that submits a call. Its function never changes, so is defined once."""
        template, session = self.for_method(client, method), client._session
        options = template._function_options
        function = client._functions.resolve(method.function, options, is_for_map=True)

        def submit(args: Sequence[object], kwargs: Mapping[str, object]) -> Future[Any]:
            frame = None if kwargs else pack_simple(args)
            return Future(client, template._send_one(session, function, args, kwargs, frame)[0])

        return submit

    def map(
        self,
        client: "Client",
        function: Any,
        iterables: Sequence[Iterable[object]],
        kwargs: Mapping[str, object],
    ) -> list[Any]:
        """Submits a task for each item of the zipped iterables. All of `kwargs` go to each call."""
        if method := as_method(function):
            return self.for_method(client, method).map(client, method.function, iterables, kwargs)
        calls = zip(*iterables, strict=False)
        if type(function) is Function:
            return [self.submit(client, function, args, kwargs) for args in calls]

        options = self._function_options
        if _refers_to_any(function, chain(kwargs.values(), _listed_items(iterables))):
            options = self._options_named_after(function)
            calls = zip(repeat(function), *iterables, strict=False)
            function = apply
        reference = client._functions.resolve(function, options, is_for_map=True)

        session = client._session
        arrays_may_change = not _PLAIN_ITERABLES.issuperset(map(type, iterables))
        packer = Packer(session, reference, arrays_may_change)
        handles = []
        frames = []
        for args in calls:  # each item is packed before the next is read, which may overwrite it
            frames.append(packer.pack(args, kwargs))
            # A task that has an upload is sent at once, so that uploads do not pile up.
            if len(frames) == _BATCH_SIZE or packer.has_uploaded:
                handles += self._send(session, reference.definition, b"".join(frames), len(frames))
                frames.clear()
                packer.release_inputs()
        if frames:
            handles += self._send(session, reference.definition, b"".join(frames), len(frames))
        return self._futures_by_task(client, handles)


DEFAULT_TEMPLATE = TaskTemplate({})


class Submitter(Generic[R]):
    """Submits tasks with a set of options. It comes from Client.options(), and is reusable."""

    def __init__(
        self, client: "Client", options: Options, outputs: int | None, ranks: int | None = None
    ) -> None:
        self._client = client
        self._options = options
        self._outputs = outputs
        self._ranks = ranks
        self._is_single = outputs is None and ranks is None
        self._checked = DEFAULT_TEMPLATE
        if options or not self._is_single:
            self._checked = TaskTemplate(options, outputs, ranks=ranks)

    @property
    def _template(self) -> TaskTemplate:
        """The template for tasks, which must not have been given the options of an actor."""
        if self._options.get("restarts") or self._options.get("concurrency"):
            raise TypeError("restarts and concurrency are for actors; a task has retries")
        return self._checked

    def _take_reserved(
        self, kwargs: dict[str, Any], reserved: frozenset[str]
    ) -> tuple["Submitter[R]", Any]:
        """Removes the reserved keywords. Returns a submitter that obeys them, and their `key`."""
        given = {name: kwargs.pop(name) for name in kwargs.keys() & reserved}
        if given.get("actor") or given.get("actors"):
            raise NotImplementedError("start an actor with client.actor()")
        if given.get("allow_other_workers"):
            given["workers"] = None
        changes = {name: given[name] for name in given.keys() & OPTION_NAMES}
        if not changes:
            return self, given.get("key")
        options = cast(Options, {**self._options, **changes})
        return Submitter(self._client, options, self._outputs, self._ranks), given.get("key")

    def _submit(self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> R:
        """Submits one task. All of `kwargs` go to the function, even the reserved ones."""
        result: R = self._template.submit(self._client, function, args, kwargs)
        return result

    def submit(self, function: Callable[..., Any] | Function, /, *args: Any, **kwargs: Any) -> R:
        """Does what Client.submit() does, with this object's options.

        With the option `outputs`, it returns a list of that many futures.
        """
        if not kwargs or _RESERVED.isdisjoint(kwargs):
            return self._submit(function, args, kwargs)
        submitter, key = self._take_reserved(kwargs, _RESERVED)
        result = submitter._submit(function, args, kwargs)
        if isinstance(result, Future):
            cast(Future[Any], result)._key = key
        return result

    def map(
        self, function: Callable[..., Any] | Function, /, *iterables: Iterable[Any], **kwargs: Any
    ) -> list[R]:
        """Does what Client.map() does, with this object's options.

        With the option `outputs`, each item of the result is a list of that many futures.
        """
        if not iterables:
            raise TypeError("map() needs at least one iterable")
        submitter, keys = self._take_reserved(kwargs, _RESERVED_BY_MAP)
        results = submitter._template.map(self._client, function, iterables, kwargs)
        if keys is not None and self._is_single:
            if isinstance(keys, str):
                keys = [f"{keys}-{index}" for index in range(len(results))]
            for future, key in zip(results, keys, strict=False):
                cast(Future[Any], future)._key = key
        return results

    def imap(
        self,
        function: Callable[..., Any] | Function,
        /,
        *iterables: Iterable[Any],
        ordered: bool = True,
        window: int | None = None,
        **kwargs: Any,
    ) -> Stream[R]:
        """Does what Client.imap() does, with this object's options.

        With the option `outputs`, it yields lists of that many futures.
        """
        if not iterables:
            raise TypeError("imap() needs at least one iterable")
        submitter, keys = self._take_reserved(kwargs, _RESERVED_BY_MAP)
        if self._ranks is not None and self._outputs is not None:
            raise TypeError("imap() takes the option outputs or ranks, but not both")
        client, template = self._client, submitter._template
        is_python = type(function) is not Function
        if is_python and _refers_to_any(function, _listed_items(iterables)):
            submit: Any = partial(template.submit, client, function, kwargs=kwargs)
        else:
            submit = template.bind(client, function, kwargs)
        if keys is not None and self._is_single:
            submit = _giving_keys(submit, keys)
        return Stream(client, submit, iterables, submitter._options, ordered, window)

    def actor(self, cls: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Does what Client.actor() does, with this object's options.

        With the option `ranks`, it returns a list with a handle for each rank.
        """
        actors = _actors.start(self._request(cls, args, kwargs), instances=1)
        return actors[0] if self._ranks is None else actors

    def actor_pool(
        self, cls: Callable[..., Any], /, *args: Any, size: int | None = None, **kwargs: Any
    ) -> Actor:
        """Does what Client.actor_pool() does, with this object's options for each instance."""
        if self._ranks is not None:
            raise TypeError("a pool has a size, and no ranks")
        return _actors.start(self._request(cls, args, kwargs), size)[0]

    def stream(
        self, function: Callable[..., Any], /, *args: Any, window: int | None = None, **kwargs: Any
    ) -> ItemStream[Any]:
        """Does what Client.stream() does, with this object's options."""
        return _actors.generate(self._request(function, args, kwargs), window)

    def _request(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> _actors.Request:
        if type(function) in (Function, *_HANDLE_TYPES):
            raise TypeError(f"expected a Python class or function, not {function!r}")
        model, function_options = self._checked._model, self._checked._function_options
        return _actors.Request(
            self._client, self._options, model, function_options, function, args, kwargs
        )
