"""Actor and Method: a program's references to an actor, and to one of its methods.

In the cluster a handle is a small value, whose future keeps the actor alive. As a task's argument it
travels as that future, so the cluster knows for how long the task needs it. Anywhere else it is
pickled as its bytes, which nothing counts. The actor is then kept until the program ends.

Stored pickles refer to attach and _method_of, which must keep their names, their parameters and
their module.
"""

from ctypes import create_string_buffer
from functools import partial
from typing import TYPE_CHECKING, Any

from treadle import _actor_host, _library, _nesting
from treadle._future import Future

if TYPE_CHECKING:
    from treadle._client import Client

_NAME_OFFSET = 16  # in a handle's bytes: see proto/codec/handle.h


class Reference:
    """What an Actor and its Methods share. It does not refer to them, so they form no cycle."""

    def __init__(self, future: Future[Any], name: str, data: bytes | None = None) -> None:
        self.future = future
        self.name = name
        self._data = data
        self._is_kept = False

    def export(self) -> bytes:
        """Returns the handle's bytes, once the actor exists, and keeps the actor from now on."""
        future, session = self.future, self.future.client._session
        if self._data is None:
            self._data = read_data(future)
        if not self._is_kept:
            session.check(session.library.treadle_keep_actor(session.pointer, future._handle))
            self._is_kept = True
        return self._data

    def for_client(self, client: "Client") -> "Reference":
        return self if client is self.future.client else _reference_to(self.export(), client)


def read_data(future: Future[Any]) -> bytes:
    """Waits for a handle, and returns its bytes."""
    if error := future.exception():
        raise error
    session = future.client._session
    data = create_string_buffer(future._describe().size)
    status = session.library.treadle_get_part(
        session.pointer, future._handle, data, len(data), None, _library.FOREVER
    )
    session.check(status)
    return data.raw


def _name_in(data: bytes) -> str:
    return data[_NAME_OFFSET:].decode(errors="replace")


def _reference_to(data: bytes, client: "Client") -> Reference:
    session = client._session
    attach = session.library.treadle_attach
    [handle] = session.call_for_handles(attach, session.pointer, data, len(data))
    return Reference(Future(client, handle), _name_in(data), data)


def attach(data: bytes) -> "Actor":
    """Returns a handle that has these bytes, for this process's client."""
    return Actor(_reference_to(data, _nesting.get_client()))


def from_lookup(future: Future[Any]) -> "Actor":
    data = read_data(future)
    return Actor(Reference(future, _name_in(data), data))


class Actor:
    """A handle of an actor, or of a pool. Each of its attributes is a Method of that name.

    It has no methods of its own, so that none can hide one of the actor's. It can be passed to
    tasks and to other actors, and to a client's publish(), cancel() and explain().
    """

    __slots__ = ("_reference", "__dict__", "__weakref__")

    def __init__(self, reference: Reference) -> None:
        self._reference = reference

    def __getattr__(self, name: str) -> "Method":
        if name.startswith("_"):  # libraries probe objects for many such attributes
            raise AttributeError(f"a handle has only its actor's public methods, and not {name!r}")
        method = vars(self)[name] = Method(self._reference, name)
        return method

    def __setattr__(self, name: str, value: object) -> None:
        if name != "_reference":
            raise AttributeError("an actor's attributes can be set only by its own methods")
        object.__setattr__(self, name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Calls the actor itself, as one would a model."""
        return Method(self._reference, "__call__")(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<treadle.Actor {self._reference.name}>"

    def __copy__(self) -> "Actor":
        return self

    def __deepcopy__(self, memo: object) -> "Actor":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return attach, (self._reference.export(),)


class Method:
    """A method of an actor. Calling it submits a call, and returns that call's future at once.

    It can also stand for the function in a client's submit(), map() and imap().
    """

    __slots__ = ("reference", "name", "function", "_submit")

    def __init__(self, reference: Reference, name: str) -> None:
        self.reference = reference
        self.name = name
        self.function = partial(_actor_host.call_method, name)  # what the executor runs
        client = reference.future.client
        self._submit = client.options()._template.bind_method(client, self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._submit(args, kwargs)

    def __repr__(self) -> str:
        return f"<treadle.Method {self.reference.name}.{self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _method_of, (Actor(self.reference), self.name)


def _method_of(actor: Actor, name: str) -> Method:
    return Method(actor._reference, name)


def as_method(function: object) -> Method | None:
    """Returns the method that `function` stands for, or None if it is no handle's."""
    if type(function) is Actor:
        return Method(function._reference, "__call__")
    return function if type(function) is Method else None
