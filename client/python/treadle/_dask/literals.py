"""Prepares a graph's *literals*: the functions and values that are written into its nodes.

Many nodes use the same literal, so each is pickled once for the whole graph. Its size then decides
how it gets to the workers:

- A small one is repeated, as a pickle, in each task that uses it.
- A medium one becomes the result of a task of its own. The scheduler keeps that task, and so can
  make the value again if its worker is lost.
- A large one, or one on a GPU, is uploaded straight to a worker.
"""

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle import _pickling, _values
from treadle._dask import client_only, read_only, steps
from treadle._future import Future

if TYPE_CHECKING:
    from treadle._client import Client

# Submits a task of steps.run() with the given arguments.
StepSubmitter = Callable[[list[object]], Future[Any]]

# The most bytes in a small literal, and in a medium one.
_SMALL_LIMIT = 16 << 10
_MEDIUM_LIMIT = 256 << 10

_SCALAR_TYPES = frozenset({type(None), bool, int, float, complex})
_PLAIN_STRING_LIMIT = 256
_PLAIN_ITEM_LIMIT = 8


def is_plain(value: Any) -> bool:
    """Whether a value is small and immutable, and needs only plain pickle, as most indices are.

    Such a value is simply written into its step, and needs no Literal.
    """
    cls = type(value)
    if cls in _SCALAR_TYPES:
        return True
    if cls is slice:
        return {type(value.start), type(value.stop), type(value.step)} <= _SCALAR_TYPES
    if cls is tuple:
        return len(value) <= _PLAIN_ITEM_LIMIT and all(map(is_plain, value))
    return cls is str and len(value) <= _PLAIN_STRING_LIMIT


class HasFutures(NamedTuple):
    """The form of a value that contains futures. As a task's argument, it gets their values."""

    value: object


class ClientOnly(NamedTuple):
    """The form of a value that cannot leave the client."""

    pickling_error: str | None  # the message for the user, if the reason is that pickling fails


# How a literal gets to a task: as a pickle in a step, as a future, as an argument, or not at all.
Form = bytes | Future[Any] | HasFutures | ClientOnly


class Literal(NamedTuple):
    """A function or value of a graph, with what has been found out about it."""

    value: object  # held so that no other object gets its id
    form: Form
    argument_limit: int  # from read_only.argument_limit()
    does_io: bool


class Deferred:
    """The base class of `splitting`'s calls, which stand for results that may not exist yet."""


class NeedsClient(Exception):
    """Raised for a node that cannot simply become one task, because the client has a part in it."""


class Literals:
    """The literals of one graph."""

    def __init__(self, client: "Client", submit_steps: StepSubmitter) -> None:
        self._client = client
        self._submit_steps = submit_steps  # for the tasks whose results are medium literals
        self._known: dict[int, Literal] = {}  # by the value's id

    def _choose_form(self, value: object) -> Form:
        """Pickles a value, and sends it to the cluster if it is not small."""
        if type(value) is list and len(value) <= _PLAIN_ITEM_LIMIT and all(map(is_plain, value)):
            return pickle.dumps(value, _pickling.PROTOCOL)
        has_futures = is_tied_to_client = False

        def inspect(inner: object, _: object) -> int | None:
            nonlocal has_futures, is_tied_to_client
            if type(inner) is Future:
                has_futures = True
            elif client_only.is_tied_to_process(inner):
                is_tied_to_client = True
            else:
                return None
            # Any index stops the pickler from looking inside. This pickle will not be used.
            return 0

        pickled, parts = _values.pickle_parts(value, inspect)
        if is_tied_to_client:
            return ClientOnly(pickling_error=None)
        if has_futures:
            return HasFutures(value)
        regions = [part for part in parts if not isinstance(part, int)]
        size = len(pickled) + sum(region.size for region in regions)
        if size > _MEDIUM_LIMIT or any(region.is_on_gpu for region in regions):
            return self._client._put_argument(value)
        if regions:
            pickled = _pickling.dumps(value)  # a step needs a pickle that has its arrays inside it
        if len(pickled) <= _SMALL_LIMIT:
            return pickled
        only_step = steps.pickle_steps([pickled], last_readers={}, result_slot=0, writers={})
        return self._submit_steps([only_step])

    def make(self, value: object) -> Literal:
        """Returns a new Literal for a value, and keeps no reference to either."""
        try:
            form = self._choose_form(value)
        except _pickling.ERRORS as error:
            subject = f"the {type(value).__name__} in the Dask graph"
            form = ClientOnly(str(_pickling.unpicklable_error(subject, error)))
        does_io = callable(value) and client_only.does_io(value)
        return Literal(value, form, read_only.argument_limit(value), does_io)

    def find(self, value: Any) -> Literal:
        """Returns the Literal for a value, and makes it the first time that the value is seen.

        Raises NeedsClient for a Deferred.
        """
        literal = self._known.get(id(value))
        if literal is None:
            if type(value) is Future:
                return Literal(value, form=value, argument_limit=read_only.NO_LIMIT, does_io=False)
            if type(value) is Literal:
                return value
            if isinstance(value, Deferred):
                raise NeedsClient
            literal = self._known[id(value)] = self.make(value)
        return literal

    def clear(self) -> None:
        """Drops all the literals, and with them the futures of those that were sent."""
        self._known.clear()
