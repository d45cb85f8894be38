"""Turns the nodes of a Dask graph into steps."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dask._task_spec import Alias, DataNode, GraphNode, Task, TaskRef, _execute_subgraph

from treadle import _pickling, _values
from treadle._dask import harmless, residents, sharing, steps
from treadle._future import Future

if TYPE_CHECKING:
    from treadle._client import Client

Graph = Mapping[Hashable, Any]

# A value up to the first size is repeated in each task that needs it. One up to the second is the
# result of a task, so it survives its worker. A larger one goes straight to a worker.
_REPEATED_LIMIT = 16 << 10
_JOURNALLED_LIMIT = 256 << 10

_NUMBERS = frozenset({type(None), bool, int, float, complex})
_SHORT = 256
_FEW = 8
_CALL_TASK = Task.__call__


def in_order(graph: Graph, wanted: Iterable[Hashable], given: Iterable[Hashable] = ()) -> list[Any]:
    """The keys that the wanted ones need, depth first, each after its own dependencies."""
    order = []
    is_done = dict.fromkeys(given, True)
    path: list[tuple[Hashable, Any]] = [(None, iter(wanted))]
    while path:
        for key in path[-1][1]:
            if key not in is_done:
                if key not in graph:
                    raise KeyError(f"the Dask graph has no key {key!r}")
                is_done[key] = False
                path.append((key, iter(graph[key].dependencies)))
                break
            if not is_done[key]:
                raise RuntimeError(f"Cycle detected in the Dask graph, at {key!r}")
        else:
            key, _ = path.pop()
            is_done[key] = True
            order.append(key)
    return order[:-1]


def is_plain(value: Any) -> bool:
    """Whether it is small, and plain pickle is right for it. Most indices and axes are."""
    kind = type(value)
    if kind in _NUMBERS:
        return True
    if kind is slice:
        return {type(value.start), type(value.stop), type(value.step)} <= _NUMBERS
    if kind is tuple:
        return len(value) <= _FEW and all(map(is_plain, value))
    return kind is str and len(value) <= _SHORT


def _pickle_program(*parts: object) -> bytes:
    return pickle.dumps(parts, _pickling.PROTOCOL)


class Slot(int):
    """Tells a slot from a number that is an argument."""


class _Nested(NamedTuple):
    """A value that has futures in it. It travels as an argument, in which they are replaced."""

    value: object


class Resident(NamedTuple):
    """A value that cannot leave the client."""

    refusal: str | None  # if that is because it cannot be pickled


class Deferred:
    """The result of a call that the client makes."""


class NeedsClient(Exception):
    """Some of a node's calls cannot be made on a worker, or not yet."""


class Literal(NamedTuple):
    value: object  # so that its id stays its own
    form: bytes | Future[Any] | _Nested | Resident
    limit: int  # as harmless.limit_of() gives it
    does_io: bool


class Literals:
    """The functions and values in one graph. Each is pickled once, however many tasks use it."""

    def __init__(self, client: "Client", run: Callable[[list[object]], Future[Any]]) -> None:
        """`run` submits steps.run() with those arguments, for the tasks whose results are values."""
        self._client = client
        self._run = run
        self._known: dict[int, Literal] = {}  # by id

    def _convert(self, value: object) -> bytes | Future[Any] | _Nested | Resident:
        if type(value) is list and len(value) <= _FEW and all(map(is_plain, value)):
            return pickle.dumps(value, _pickling.PROTOCOL)
        has_futures = is_bound = False

        def inspect(inner: object, _: object) -> int | None:
            nonlocal has_futures, is_bound
            if type(inner) is Future:
                has_futures = True
            elif residents.is_bound(inner):
                is_bound = True
            else:
                return None
            return 0

        pickled, parts = _values.pickle_parts(value, inspect)
        if is_bound:
            return Resident(None)
        if has_futures:
            return _Nested(value)
        arrays = [part for part in parts if not isinstance(part, int)]
        size = len(pickled) + sum(array.size for array in arrays)
        if size > _JOURNALLED_LIMIT or any(array.is_on_gpu for array in arrays):
            return self._client._put_argument(value)
        pickled = _pickling.dumps(value) if arrays else pickled
        if len(pickled) <= _REPEATED_LIMIT:
            return pickled
        return self._run([_pickle_program([pickled], {}, 0, {})])

    def describe(self, value: object) -> Literal:
        """As find(), but nothing is kept of it."""
        try:
            form = self._convert(value)
        except _pickling.ERRORS as error:
            subject = f"the {type(value).__name__} in the Dask graph"
            form = Resident(str(_pickling.refusal(subject, error)))
        does_io = callable(value) and residents.does_io(value)
        return Literal(value, form, harmless.limit_of(value), does_io)

    def find(self, value: Any) -> Literal:
        literal = self._known.get(id(value))
        if literal is None:
            if type(value) is Future:
                return Literal(value, value, harmless.NO_LIMIT, False)
            if type(value) is Literal:
                return value
            if isinstance(value, Deferred):
                raise NeedsClient
            literal = self._known[id(value)] = self.describe(value)
        return literal

    def clear(self) -> None:
        self._known.clear()


class Walker(ABC):
    """Goes through the calls that a node comes to, each after those that give its arguments."""

    @abstractmethod
    def call(self, args: list[Any], kwargs: dict[str, Any]) -> object:
        """`args` starts with the function. Gives what stands for the result in later calls."""

    def _inline(self, task: Any, scope: Graph) -> object:
        """Dask would order a fused task's subgraph each time that it ran."""
        subgraph, result, names, *arguments = task.args
        inner = {
            name: self.evaluate(argument, scope)
            for name, argument in zip(names, arguments, strict=False)
        }
        for key in in_order(subgraph, [result], inner):
            inner[key] = self.evaluate(subgraph[key], inner)
        return inner[result]

    def evaluate(self, node: Any, scope: Graph) -> object:
        """Gives what call() has given, or a literal. `scope` has the same for each key."""
        if isinstance(node, TaskRef):
            return scope[node.key]
        if not isinstance(node, GraphNode):
            return node
        if type(node).__call__ is _CALL_TASK:
            if node.func is _execute_subgraph:
                return self._inline(node, scope)
            args = [node.func, *[self.evaluate(arg, scope) for arg in node.args]]
            kwargs = node.kwargs.copy()
            for name, arg in kwargs.items():
                if isinstance(arg, (TaskRef, GraphNode)):
                    kwargs[name] = self.evaluate(arg, scope)
            return self.call(args, kwargs)
        if type(node) is Alias:
            return scope[node.target]
        if type(node) is DataNode:
            return node.value
        keys = tuple(node.dependencies)
        return self.call([_call_node, node, keys, *[scope[key] for key in keys]], {})


class Program(Walker):
    """One task's steps and inputs, as they are gathered. It raises NeedsClient."""

    def __init__(self, literals: Literals) -> None:
        self._literals = literals
        self._steps: list[steps.Step] = []
        self._inputs: list[object] = []
        self._slots: dict[int, tuple[int, int]] = {}  # by the id of a future or a literal
        self._operands: list[object] = []  # those, so that their ids stay their own
        self._last_readers: dict[int, int | None] = {}
        self._read_count = 0
        self._writers: dict[int, list[int]] = {}  # as steps.run() has them

    @property
    def may_write(self) -> bool:
        return bool(self._writers)

    def _input(self, value: object) -> int:
        self._inputs.append(value)
        return steps.input_slot(len(self._inputs) - 1)

    def _slot_of(self, value: object) -> tuple[int, int]:
        """With the value's limit."""
        known = self._slots.get(id(value))
        if known is None:
            if type(value) is Future:
                known = self._input(value), harmless.NO_LIMIT
            else:
                _, form, limit, _ = self._literals.find(value)
                if type(form) is bytes:
                    known = len(self._steps), limit
                    self._steps.append(form)
                elif type(form) is Resident:
                    raise NeedsClient
                else:
                    known = self._input(form.value if type(form) is _Nested else form), limit
            self._slots[id(value)] = known
            self._operands.append(value)
        return known

    def _prepare_io(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        if residents.is_for_client(args, kwargs, (Slot, Future, Literal)):
            raise NeedsClient
        if getattr(args[0], "__name__", None) == "load_store_chunk":
            from treadle._dask import stores

            args[0] = stores.store_chunk

    def call(self, args: list[Any], kwargs: dict[str, Any]) -> Slot:
        count = len(args) - 1
        if type(args[0]) in (Slot, Future):
            may_write = True
        else:
            _, _, limit, does_io = self._literals.find(args[0])
            if does_io:
                self._prepare_io(args, kwargs)
            may_write = count > limit

        holes: list[steps.Hole] = []
        for position, value in enumerate(args):
            if type(value) is Slot:
                slot = int(value)
            elif position and is_plain(value):
                continue
            else:
                slot, limit = self._slot_of(value)
                may_write |= limit < 0
            holes.append((position, slot))
            args[position] = None
        for keyword, value in kwargs.items():
            may_write |= keyword in harmless.WRITING_KEYWORDS and value is not None
            if type(value) is Slot:
                slot = int(value)
            elif is_plain(value):
                continue
            else:
                slot, limit = self._slot_of(value)
                may_write |= count > limit  # a wrapper passes its arguments on
            holes.append((keyword, slot))
            kwargs[keyword] = None

        index = len(self._steps)
        for _, slot in holes:
            self._last_readers[slot] = index
        self._read_count += len(holes)
        if may_write:
            self._writers[index] = []
        self._steps.append((args, kwargs, holes))
        return Slot(index)

    def arguments(self, result: object, is_promised: bool) -> list[object]:
        """Of steps.run(). `is_promised` if the user has promised that nothing writes."""
        writers = {} if is_promised else self._writers
        has_shared_slots = self._read_count > len(self._last_readers)
        slot = int(result) if type(result) is Slot else self._slot_of(result)[0]
        self._last_readers[slot] = None
        if writers and has_shared_slots:
            writers = sharing.copies_for(self._steps, self._last_readers, writers)
        return [_pickle_program(self._steps, self._last_readers, slot, writers), *self._inputs]


def _call_node(node: Any, keys: Iterable[Hashable], *values: object) -> object:
    """For a kind of node that some other library has defined."""
    return node(dict(zip(keys, values, strict=True)))
