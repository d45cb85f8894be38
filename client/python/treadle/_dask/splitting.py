"""Splits a node between the client and the workers, if only the client can make some of its calls.

A call that writes to an open HDF5 file, for example, must be made in the client, but the calls that
compute the chunk for it should still run on workers. So each call of such a node is recorded as a
Call, and is then placed. A *local* call waits in a queue until the client makes it. A *remote* call
is fused with the remote calls that read its result, and they become one task.

The client makes its calls while it is submitting the graph. The workers run ahead of it only by a
*window* of a few chunks each, so that finished chunks do not pile up in the cluster.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from treadle import _lock
from treadle._dask import client_only, steps
from treadle._dask.literals import ClientOnly, Deferred, Literal, Literals, is_plain
from treadle._dask.translation import Graph, NodeWalker, TaskBuilder
from treadle._future import Future
from treadle._waiting import wait

if TYPE_CHECKING:
    from treadle._client import Client

T = TypeVar("T")

# Submits the task that a builder has gathered, given what stands for the task's result.
TaskSubmitter = Callable[[TaskBuilder, object], Future[Any]]

_WINDOW_PER_WORKER = 4
_SMALLEST_WINDOW = 8
_LARGEST_WINDOW = 128


class Call(Deferred):
    """One call of a node that is being split.

    Its *operands* are its function and arguments. Any of them may be a future or an earlier Call.
    """

    def __init__(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.args = args  # the function, and then its positional arguments
        self.kwargs = kwargs
        self.reader_count = 0  # how many operands of the node's other calls are this call
        self.is_local = False
        self.is_done = False  # whether it has been made, if local, or submitted, if remote
        self.outcome: Any = None  # once done: the value of a local call, or a future
        self.returned_target = False  # whether that value is the target that da.store() wrote to
        self.fused: list[Call] = []  # the earlier remote calls that are to share its task, in order

    def operands(self) -> Iterator[Any]:
        yield from self.args
        yield from self.kwargs.values()

    def is_ready(self) -> bool:
        """Whether all the calls and futures among its operands are done."""
        return all(
            operand.is_done if type(operand) is Call else operand.done()
            for operand in self.operands()
            if type(operand) in (Call, Future)
        )

    def replace_operands(self, replace: Callable[[Any], object]) -> None:
        self.args = [replace(value) for value in self.args]
        self.kwargs = {name: replace(value) for name, value in self.kwargs.items()}

    def finish(self, outcome: object) -> None:
        """Marks the call as done, and drops its operands so that they can be freed."""
        self.args, self.kwargs, self.fused = [], {}, []
        self.outcome = outcome
        self.is_done = True


def _is_local_call(value: Any) -> bool:
    return type(value) is Call and value.is_local


def _is_remote_call(value: Any) -> bool:
    return type(value) is Call and not value.is_local


def _future_if_submitted(operand: Any) -> object:
    return operand.outcome if _is_remote_call(operand) and operand.is_done else operand


def _raise_if_failed(ended: Future[Any]) -> None:
    if ended.status != "finished":
        ended.result()


def _first_done(futures: Iterable[Future[Any]]) -> Future[Any] | None:
    return next((future for future in futures if future.done()), None)


class _CallRecorder(NodeWalker):
    """Lists the calls of a node, each after the calls that it reads."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def visit_call(self, args: list[Any], kwargs: dict[str, Any]) -> Call:
        call = Call(args, kwargs)
        for operand in call.operands():
            if type(operand) is Call:
                operand.reader_count += 1
        self.calls.append(call)
        return call


class Splitter:
    """Splits the nodes of one graph, and makes their local calls."""

    def __init__(
        self, client: "Client", literals: Literals, watched: Sequence[Future[Any]]
    ) -> None:
        """`watched` has other tasks whose failure is to end the graph. The caller may add to it."""
        self._client = client
        self._literals = literals
        self._queue: deque[Call] = deque()  # the local calls that have yet to be made, oldest first
        # The tasks that end split nodes. They hold what the client has uploaded for them.
        self._final_tasks: deque[Future[Any]] = deque()
        self._watched = watched
        self._wait_numbers = count()

    @cached_property
    def _window(self) -> int:
        """The most calls that may be in `_queue`, and the most tasks in `_final_tasks`."""
        wanted = _WINDOW_PER_WORKER * len(self._client.workers())
        return min(max(wanted, _SMALLEST_WINDOW), _LARGEST_WINDOW)

    # ---- Local calls ----

    def _wait_until(self, condition: Callable[[], T | None], *awaited: Future[Any]) -> T:
        """Calls `condition` whenever a task ends, until it returns a true value, and returns that.

        The tasks are the `awaited` ones and those in the window. If any of them fails, this raises.
        """
        futures = {*awaited, *self._final_tasks}
        for call in self._queue:
            futures.update(operand for operand in call.operands() if type(operand) is Future)
        if self._watched:
            # There may be very many watched tasks, so each wait checks only one, in rotation.
            futures.add(self._watched[next(self._wait_numbers) % len(self._watched)])
        while True:
            ended = {future for future in futures if future.done()}
            for future in ended:
                _raise_if_failed(future)
            futures -= ended
            if outcome := condition():
                return outcome
            wait(futures, return_when=FIRST_COMPLETED)

    def _value_of(self, operand: Any) -> object:
        """Returns the value of a local call's operand, which may have to be made or fetched."""
        if type(operand) is Call:
            self._run_local(operand)
            operand = operand.outcome
        if type(operand) is Future:
            if not operand.done():
                self._wait_until(operand.done, operand)
            return operand.result()
        return operand.value if type(operand) is Literal else operand

    def _run_local(self, call: Call) -> None:
        """Makes a local call, unless it has been made already."""
        if call.is_done:
            return
        call.replace_operands(self._value_of)
        with ExitStack() as held_locks:
            # A SerializableLock among the operands would exclude only this process's threads.
            for operand in call.operands():
                if lock := _lock.cluster_lock_for(operand, self._client):
                    held_locks.enter_context(lock)
            value = steps.list_if_generator(call.args[0](*call.args[1:], **call.kwargs))
        call.returned_target = value is not None and value is client_only.store_target(call.args)
        call.finish(value)
        self._queue.remove(call)

    def _first_ready(self) -> Call | None:
        """Returns a queued call that can be made now.

        Always waiting for the oldest would let one slow chunk hold up all the workers.
        """
        return next((call for call in self._queue if call.is_ready()), None)

    def _catch_up(self, queue_limit: int) -> None:
        """Makes calls until at most `queue_limit` are queued, and keeps the tasks in the window."""
        while len(self._queue) > queue_limit:
            self._run_local(self._wait_until(self._first_ready))
        while len(self._final_tasks) > self._window:
            ended = self._wait_until(partial(_first_done, self._final_tasks))
            _raise_if_failed(ended)
            self._final_tasks.remove(ended)

    def finish(self) -> None:
        """Makes all the local calls that are still queued."""
        if self._queue:
            self._catch_up(queue_limit=0)

    def operand_for_workers(self, operand: Any) -> Any:
        """Returns an operand in a form that a TaskBuilder takes. A local call is made first."""
        if not _is_local_call(operand):
            return operand
        self._run_local(operand)
        if operand.returned_target or type(operand.outcome) is Future or is_plain(operand.outcome):
            return operand.outcome
        literal = self._literals.make(operand.outcome)
        if type(literal.form) is Future:
            operand.outcome = literal.form  # the cluster has the value, so the client drops its own
        return literal

    # ---- Remote calls ----

    def _submit_remote(self, last: Call, submit: TaskSubmitter) -> Future[Any]:
        """Submits a remote call, and the calls that are fused into it, as one task."""
        builder = TaskBuilder(self._literals)
        slots: dict[Call, object] = {}
        for call in *last.fused, last:
            call.replace_operands(lambda value: slots[value] if type(value) is Call else value)
            slots[call] = builder.visit_call(call.args, call.kwargs)
        result = slots[last]
        if last.reader_count > 0:
            # The value was meant for a fused step, and may be a lazy iterator.
            result = builder.visit_call([steps.exhausted, result], {})
        future = submit(builder, result)
        last.finish(future)
        return future

    # ---- Placing calls ----

    def _needs_client(self, call: Call) -> bool:
        """Whether a call must be local, judging by the operands that are not themselves Calls.

        Raises TypeError if the call is of the user's own function and an operand cannot be pickled,
        since the user would not expect that function to run in the client.
        """
        function = call.args[0]
        does_io = client_only.does_io(function)
        result_types = Call, Future, Literal
        if does_io and client_only.io_needs_client(call.args, call.kwargs, result_types):
            return True
        forms = [
            self._literals.find(operand).form
            for operand in call.operands()
            if type(operand) is not Call and not is_plain(operand)
        ]
        client_only_forms = [form for form in forms if type(form) is ClientOnly]
        if not does_io and not client_only.makes_container(function):
            for form in client_only_forms:
                if form.pickling_error:
                    raise TypeError(form.pickling_error)
        return bool(client_only_forms)

    def _place(self, call: Call, submit: TaskSubmitter) -> None:
        """Decides whether a call is local or remote. The calls that it reads have been placed."""

        def submit_if_remote(operand: Any) -> object:
            return self._submit_remote(operand, submit) if _is_remote_call(operand) else operand

        call.replace_operands(_future_if_submitted)
        call.is_local = self._needs_client(call)
        if not call.is_local and any(map(_is_local_call, call.operands())):
            # The results of those local calls may turn out to be unable to leave the client.
            call.replace_operands(self.operand_for_workers)
            call.is_local = self._needs_client(call)
        if call.is_local:
            call.replace_operands(submit_if_remote)
            self._queue.append(call)
            return
        for operand in call.operands():
            if type(operand) is Call:
                call.fused += *operand.fused, operand
                operand.fused = []
        if call.reader_count > 1:  # it gets a task of its own, so that it runs only once
            self._submit_remote(call, submit)

    def split(self, node: object, scope: Graph, submit: TaskSubmitter) -> object:
        """Starts a node, and returns what stands for its value: a future, a value or a local Call.

        `scope` has the same for each of its dependencies. This waits while the window is full.
        """
        recorder = _CallRecorder()
        result: Any = recorder.walk(node, scope)
        for call in recorder.calls:
            self._place(call, submit)
        if _is_remote_call(result):
            result = result.outcome if result.is_done else self._submit_remote(result, submit)
            self._final_tasks.append(result)
        self._catch_up(queue_limit=self._window)
        return result

    def clear(self) -> None:
        """Abandons the queued calls, and drops every future."""
        for call in self._queue:
            call.finish(None)
        self._queue.clear()
        self._final_tasks.clear()
