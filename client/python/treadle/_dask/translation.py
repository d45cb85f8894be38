"""Translates a node of a Dask graph into the steps that `steps` runs.

A node is a tree of calls, and a fused node has a whole subgraph in it. NodeWalker visits those
calls in an order in which they can be made. TaskBuilder is the walker that turns each call into a
step, and notes on the way which steps may write to their arguments.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from dask._task_spec import Alias, DataNode, GraphNode, Task, TaskRef, _execute_subgraph

from treadle._dask import aliasing, client_only, read_only, steps
from treadle._dask.literals import ClientOnly, HasFutures, Literal, Literals, NeedsClient, is_plain
from treadle._future import Future

Graph = Mapping[Hashable, Any]

# A node whose class has this __call__ simply calls its `func`. Dask's List and Dict do too.
_TASK_CALL = Task.__call__


def in_order(graph: Graph, wanted: Iterable[Hashable], given: Iterable[Hashable] = ()) -> list[Any]:
    """Returns the `wanted` keys and all that they need, depth first, each after its dependencies.

    The keys in `given` already have values, and are left out.
    """
    order = []
    is_done = dict.fromkeys(given, True)  # False for a key that is on the path
    # Each key that is being visited, with the dependencies that it has left. The first is a dummy.
    path: list[tuple[Hashable, Iterator[Hashable]]] = [(None, iter(wanted))]
    while path:
        _, dependencies = path[-1]
        for key in dependencies:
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
    return order[:-1]  # without the dummy


def _call_node(node: Any, keys: Iterable[Hashable], *values: object) -> object:
    """Runs a node of a class that another library has defined, given its dependencies' values."""
    return node(dict(zip(keys, values, strict=True)))


class NodeWalker(ABC):
    """Visits the calls in a node, each after the calls that give its arguments."""

    @abstractmethod
    def visit_call(self, args: list[Any], kwargs: dict[str, Any]) -> object:
        """Handles one call, and returns an object that stands for its result in later calls.

        `args` has the function, and then its positional arguments. The method may change `args` and
        `kwargs`.
        """

    def _walk_fused(self, task: Any, scope: Graph) -> object:
        """Walks a fused task's subgraph here, which saves Dask from sorting it at every run."""
        subgraph, result_key, parameter_keys, *arguments = task.args
        inner_scope = {
            key: self.walk(argument, scope)
            for key, argument in zip(parameter_keys, arguments, strict=False)
        }
        for key in in_order(subgraph, [result_key], given=inner_scope):
            inner_scope[key] = self.walk(subgraph[key], inner_scope)
        return inner_scope[result_key]

    def walk(self, node: Any, scope: Graph) -> object:
        """Visits a node's calls, and returns its value, or what stands for its value.

        `scope` has, for each key that the node depends on, the value or what stands for it.
        """
        if isinstance(node, TaskRef):
            return scope[node.key]
        if not isinstance(node, GraphNode):
            return node
        if type(node).__call__ is _TASK_CALL:
            if node.func is _execute_subgraph:
                return self._walk_fused(node, scope)
            args = [node.func, *[self.walk(arg, scope) for arg in node.args]]
            kwargs = node.kwargs.copy()
            for name, arg in kwargs.items():
                if isinstance(arg, (TaskRef, GraphNode)):
                    kwargs[name] = self.walk(arg, scope)
            return self.visit_call(args, kwargs)
        if type(node) is Alias:
            return scope[node.target]
        if type(node) is DataNode:
            return node.value
        keys = tuple(node.dependencies)
        return self.visit_call([_call_node, node, keys, *[scope[key] for key in keys]], {})


class Slot(int):
    """The number of a step's slot. The class tells it from an int that is an ordinary argument."""


class TaskBuilder(NodeWalker):
    """Gathers the steps and the inputs of one task.

    Its methods raise NeedsClient on meeting a call or a value that cannot go to a worker.
    """

    def __init__(self, literals: Literals) -> None:
        self._literals = literals
        self._steps: list[steps.Step] = []
        self._inputs: list[object] = []
        # By the id of each future and literal in use: its slot, and its argument limit.
        self._slots: dict[int, tuple[int, int]] = {}
        self._held: list[object] = []  # those objects, held so that no others get their ids
        self._last_readers: steps.LastReaders = {}
        self._hole_count = 0
        self._writers: steps.Writers = {}  # its lists stay empty; `aliasing` finds the copies

    @property
    def may_write(self) -> bool:
        """Whether any of the steps may write to an argument."""
        return bool(self._writers)

    def _add_input(self, value: object) -> int:
        self._inputs.append(value)
        return steps.input_slot(len(self._inputs) - 1)

    def _slot_and_limit(self, value: object) -> tuple[int, int]:
        """Returns the slot and the argument limit of a future or a literal.

        The first time, the value becomes an input of the task, or a step that unpickles it.
        """
        known = self._slots.get(id(value))
        if known is not None:
            return known
        if type(value) is Future:
            slot, limit = self._add_input(value), read_only.NO_LIMIT
        else:
            literal = self._literals.find(value)
            form, limit = literal.form, literal.argument_limit
            if type(form) is bytes:
                slot = len(self._steps)
                self._steps.append(form)
            elif type(form) is ClientOnly:
                raise NeedsClient
            else:
                slot = self._add_input(form.value if type(form) is HasFutures else form)
        known = self._slots[id(value)] = slot, limit
        self._held.append(value)
        return known

    def _prepare_io(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        """Checks that a worker can make a call that reads or writes, and makes a store safe."""
        if client_only.io_needs_client(args, kwargs, result_types=(Slot, Future, Literal)):
            raise NeedsClient
        if getattr(args[0], "__name__", None) == "load_store_chunk":
            from treadle._dask import stores  # imported here because it needs dask.array and NumPy

            args[0] = stores.store_chunk

    def visit_call(self, args: list[Any], kwargs: dict[str, Any]) -> Slot:
        """Adds a step for the call, with a hole for each operand that is not plain."""
        argument_count = len(args) - 1
        if type(args[0]) in (Slot, Future):
            may_write = True  # the function is itself a result, so nothing is known about it
        else:
            function = self._literals.find(args[0])
            if function.does_io:
                self._prepare_io(args, kwargs)
            may_write = argument_count > function.argument_limit

        holes: list[steps.Hole] = []
        for position, value in enumerate(args):
            if type(value) is Slot:
                slot = int(value)
            elif position > 0 and is_plain(value):
                continue
            else:
                slot, limit = self._slot_and_limit(value)
                if limit < 0:  # the argument is, or contains, a function that may write
                    may_write = True
            holes.append((position, slot))
            args[position] = None
        for keyword, value in kwargs.items():
            if keyword in read_only.WRITING_KEYWORDS and value is not None:
                may_write = True
            if type(value) is Slot:
                slot = int(value)
            elif is_plain(value):
                continue
            else:
                slot, limit = self._slot_and_limit(value)
                # A function that is given by keyword may be called with the call's own arguments.
                if argument_count > limit:
                    may_write = True
            holes.append((keyword, slot))
            kwargs[keyword] = None

        index = len(self._steps)
        for _, slot in holes:
            self._last_readers[slot] = index
        self._hole_count += len(holes)
        if may_write:
            self._writers[index] = []
        self._steps.append((args, kwargs, holes))
        return Slot(index)

    def finish(self, result: object, assume_no_writes: bool) -> list[object]:
        """Returns the arguments of steps.run() for a task whose value is `result`.

        `assume_no_writes` says that the user has promised that no function writes to an argument.
        """
        writers = {} if assume_no_writes else self._writers
        has_slot_read_twice = self._hole_count > len(self._last_readers)
        if type(result) is Slot:
            result_slot = int(result)
        else:
            result_slot, _ = self._slot_and_limit(result)
        self._last_readers[result_slot] = None
        if writers and has_slot_read_twice:
            writers = aliasing.copies_needed(self._steps, self._last_readers, writers)
        pickled = steps.pickle_steps(self._steps, self._last_readers, result_slot, writers)
        return [pickled, *self._inputs]
