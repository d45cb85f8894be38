"""Turns the nodes of a Dask graph into steps."""

import pickle
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dask._task_spec import Alias, DataNode, GraphNode, Task, TaskRef, _execute_subgraph

from treadle import _pickling, _values
from treadle._dask import steps
from treadle._future import Future
from treadle._submitter import Submitter

if TYPE_CHECKING:
    from treadle._client import Client

Graph = Mapping[Hashable, Any]

# A value up to the first size is repeated in each task that needs it. One up to the second is the
# result of a task, so it survives its worker. A larger one goes straight to a worker.
_REPEATED_LIMIT = 16 << 10
_JOURNALLED_LIMIT = 256 << 10

_NUMBERS = frozenset({type(None), bool, int, float, complex})
_SHORT = 256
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


def _is_plain(value: Any) -> bool:
    """Whether it is small, and plain pickle is right for it. Most indices and axes are."""
    kind = type(value)
    if kind in _NUMBERS:
        return True
    if kind is slice:
        return {type(value.start), type(value.stop), type(value.step)} <= _NUMBERS
    if kind is tuple:
        return len(value) <= 8 and all(map(_is_plain, value))
    return kind is str and len(value) <= _SHORT


class Slot(int):
    """Tells a slot from a number that is an argument."""


class _Nested(NamedTuple):
    """A value that has futures in it. It travels as an argument, in which they are replaced."""

    value: object


class Literals:
    """The functions and values in one graph. Each is pickled once, however many tasks use it."""

    def __init__(self, client: "Client", keeper: Submitter[Future[Any]]) -> None:
        """`keeper` submits the tasks whose results are values."""
        self._client = client
        self._keeper = keeper
        self._known: dict[int, tuple[object, bytes | Future[Any] | _Nested]] = {}  # by id

    def _convert(self, value: object) -> bytes | Future[Any] | _Nested:
        has_futures = False

        def note_future(inner: object, _: object) -> int | None:
            nonlocal has_futures
            has_futures |= type(inner) is Future
            return 0 if type(inner) is Future else None

        pickled, parts = _values.pickle_parts(value, note_future)
        if has_futures:
            return _Nested(value)
        arrays = [part for part in parts if not isinstance(part, int)]
        size = len(pickled) + sum(array.size for array in arrays)
        if size > _JOURNALLED_LIMIT or any(array.is_on_gpu for array in arrays):
            return self._client._put(value)
        pickled = _pickling.dumps(value) if arrays else pickled
        if len(pickled) <= _REPEATED_LIMIT:
            return pickled
        return self._keeper.submit(pickle.loads, pickled)

    def find(self, value: object) -> bytes | Future[Any] | _Nested:
        if type(value) is Future:
            return value
        known = self._known.get(id(value))
        if known is None:
            try:
                known = self._known[id(value)] = value, self._convert(value)
            except _pickling.ERRORS as error:
                subject = f"the {type(value).__name__} in the Dask graph"
                raise _pickling.refusal(subject, error) from error
        return known[1]


class Program:
    """One task's steps and inputs, as they are gathered."""

    __slots__ = ("_literals", "_steps", "_inputs", "_slots", "_last_readers")

    def __init__(self, literals: Literals) -> None:
        self._literals = literals
        self._steps: list[steps.Step] = []
        self._inputs: list[object] = []
        self._slots: dict[int, Slot] = {}  # by the id of a literal
        self._last_readers: dict[int, int | None] = {}

    def _add(self, step: steps.Step) -> Slot:
        self._steps.append(step)
        return Slot(len(self._steps) - 1)

    def _slot_of(self, value: object) -> Slot:
        if type(value) is Slot:
            return value
        slot = self._slots.get(id(value))
        if slot is None:
            found = self._literals.find(value)
            if isinstance(found, bytes):
                slot = self._add(found)
            else:
                slot = Slot(steps.input_slot(len(self._inputs)))
                self._inputs.append(found.value if isinstance(found, _Nested) else found)
            self._slots[id(value)] = slot
        return slot

    def _call(self, args: list[Any], kwargs: dict[str, Any]) -> Slot:
        holes: list[steps.Hole] = []
        for position, value in enumerate(args):
            if not _is_plain(value):
                holes.append((position, int(self._slot_of(value))))
                args[position] = None
        for keyword, value in kwargs.items():
            if not _is_plain(value):
                holes.append((keyword, int(self._slot_of(value))))
                kwargs[keyword] = None
        for _, slot in holes:
            self._last_readers[slot] = len(self._steps)
        return self._add((args, kwargs, holes))

    def _inline(self, task: Any, scope: Graph) -> object:
        """Dask would order a fused task's subgraph each time that it ran."""
        subgraph, result, names, *arguments = task.args
        inner = {
            name: self._evaluate(argument, scope)
            for name, argument in zip(names, arguments, strict=False)
        }
        for key in in_order(subgraph, [result], inner):
            inner[key] = self._evaluate(subgraph[key], inner)
        return inner[result]

    def _evaluate(self, node: Any, scope: Graph) -> object:
        """Gives a Slot, or a literal. `scope` has the same for each key."""
        if isinstance(node, TaskRef):
            return scope[node.key]
        if not isinstance(node, GraphNode):
            return node
        if type(node).__call__ is _CALL_TASK:
            if node.func is _execute_subgraph:
                return self._inline(node, scope)
            args = [node.func, *[self._evaluate(arg, scope) for arg in node.args]]
            kwargs = {name: self._evaluate(arg, scope) for name, arg in node.kwargs.items()}
            return self._call(args, kwargs)
        if type(node) is Alias:
            return scope[node.target]
        if type(node) is DataNode:
            return node.value
        keys = tuple(node.dependencies)
        return self._call([_call_node, node, keys, *[scope[key] for key in keys]], {})

    def arguments_for(self, node: object, scope: Graph) -> list[object]:
        """Of steps.run()."""
        result = int(self._slot_of(self._evaluate(node, scope)))
        self._last_readers[result] = None
        program = pickle.dumps((self._steps, self._last_readers, result), _pickling.PROTOCOL)
        return [program, *self._inputs]


def _call_node(node: Any, keys: Iterable[Hashable], *values: object) -> object:
    """For a kind of node that some other library has defined."""
    return node(dict(zip(keys, values, strict=True)))
