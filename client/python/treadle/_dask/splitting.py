"""Runs in the client those calls of a graph whose file or array only the client has.

The rest of their nodes, such as what makes a chunk that is to be written, still runs on workers.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from treadle import _lock
from treadle._dask import residents, steps
from treadle._dask.translation import (
    Deferred,
    Graph,
    Literal,
    Literals,
    Program,
    Resident,
    Walker,
    is_plain,
)
from treadle._future import Future
from treadle._waiting import wait

if TYPE_CHECKING:
    from treadle._client import Client

T = TypeVar("T")

# Submits a program, for the value that it has given.
Submit = Callable[[Program, object], Future[Any]]

_WINDOW_PER_WORKER = 4
_WINDOW_LIMITS = 8, 128


class Call(Deferred):
    """Its operands may be earlier calls."""

    def __init__(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.args = args
        self.kwargs = kwargs
        self.reader_count = 0
        self.is_local = False
        self.is_done = False
        self.outcome: Any = None  # then a future, or if it is local its value
        self.is_target = False  # whether that value is what it has written to
        self.fused: list[Call] = []  # the earlier calls that are to share its task

    def operands(self) -> Iterator[Any]:
        yield from self.args
        yield from self.kwargs.values()

    def is_ready(self) -> bool:
        return all(
            operand.is_done if type(operand) is Call else operand.done()
            for operand in self.operands()
            if type(operand) in (Call, Future)
        )

    def replace_operands(self, replace: Callable[[Any], object]) -> None:
        self.args = [replace(value) for value in self.args]
        self.kwargs = {name: replace(value) for name, value in self.kwargs.items()}

    def finish(self, outcome: object) -> None:
        self.args, self.kwargs, self.fused = [], {}, []
        self.outcome, self.is_done = outcome, True


class _Recorder(Walker):
    def __init__(self) -> None:
        self.calls: list[Call] = []

    def call(self, args: list[Any], kwargs: dict[str, Any]) -> Call:
        call = Call(args, kwargs)
        for operand in call.operands():
            if type(operand) is Call:
                operand.reader_count += 1
        self.calls.append(call)
        return call


class Splitter:
    """Shares out one graph's calls. The workers run ahead of the client by a bounded window."""

    def __init__(
        self, client: "Client", literals: Literals, watched: Sequence[Future[Any]]
    ) -> None:
        """`watched` may grow. It has other tasks whose failure ends the graph."""
        self._client = client
        self._literals = literals
        self._waiting: deque[Call] = deque()  # the client's calls, oldest first
        self._readers: deque[Future[Any]] = deque()  # the tasks that take what those have given
        self._watched = watched
        self._turns = count()

    @cached_property
    def _window(self) -> int:
        least, most = _WINDOW_LIMITS
        return min(max(_WINDOW_PER_WORKER * len(self._client.workers()), least), most)

    # ---- The client's share ----

    def _wait_until(self, condition: Callable[[], T | None], *others: Future[Any]) -> T:
        """Gives what `condition` does, but raises as soon as any task of the window has failed."""
        watched = [self._watched[next(self._turns) % len(self._watched)]] if self._watched else []
        operands = (operand for call in self._waiting for operand in call.operands())
        futures = {*others, *watched, *self._readers, *(o for o in operands if type(o) is Future)}
        while True:
            ended = {future for future in futures if future.done()}
            for future in ended:
                _check(future)
            futures -= ended
            if outcome := condition():
                return outcome
            wait(futures, return_when=FIRST_COMPLETED)

    def _fetch(self, operand: Any) -> object:
        if type(operand) is Call:
            self._run(operand)
            operand = operand.outcome
        if type(operand) is Future:
            if not operand.done():
                self._wait_until(operand.done, operand)
            return operand.result()
        return operand.value if type(operand) is Literal else operand

    def _run(self, call: Call) -> None:
        if call.is_done:
            return
        call.replace_operands(self._fetch)
        with ExitStack() as stack:
            for operand in call.operands():
                if lock := _lock.counterpart(operand, self._client):
                    stack.enter_context(lock)
            value = steps.concrete(call.args[0](*call.args[1:], **call.kwargs))
        call.is_target = value is not None and value is residents.target_in(call.args)
        call.finish(value)
        self._waiting.remove(call)

    def _first_ready(self) -> Call | None:
        """Not simply the oldest, since one slow chunk would then hold up all the workers."""
        return next((call for call in self._waiting if call.is_ready()), None)

    def _catch_up(self, allowance: int) -> None:
        while len(self._waiting) > allowance:
            self._run(self._wait_until(self._first_ready))
        while len(self._readers) > self._window:
            reader = self._wait_until(partial(_first_done, self._readers))
            _check(reader)
            self._readers.remove(reader)

    def finish(self) -> None:
        """Makes the calls that are still waiting."""
        if self._waiting:
            self._catch_up(0)

    def for_workers(self, operand: Any) -> Any:
        """What stands for it in a program. A chunk that is uploaded is not kept here as well."""
        if type(operand) is not Call or not operand.is_local:
            return operand
        self._run(operand)
        if operand.is_target or type(operand.outcome) is Future or is_plain(operand.outcome):
            return operand.outcome
        literal = self._literals.describe(operand.outcome)
        if type(literal.form) is Future:
            operand.outcome = literal.form
        return literal

    # ---- The workers' share ----

    def _send(self, last: Call, submit: Submit) -> Future[Any]:
        program = Program(self._literals)
        slots: dict[Call, object] = {}
        for call in *last.fused, last:
            call.replace_operands(lambda value: slots[value] if type(value) is Call else value)
            slots[call] = program.call(call.args, call.kwargs)
        result = slots[last]
        if last.reader_count:
            result = program.call([steps.exhausted, result], {})
        future = submit(program, result)
        last.finish(future)
        return future

    # ---- Whose a call is ----

    def _needs_client(self, call: Call) -> bool:
        """As far as is known without the results of the client's earlier calls."""
        function = call.args[0]
        does_io = residents.does_io(function)
        if does_io and residents.is_for_client(call.args, call.kwargs, (Call, Future, Literal)):
            return True
        known = (v for v in call.operands() if type(v) is not Call and not is_plain(v))
        found = [form for v in known if type(form := self._literals.find(v).form) is Resident]
        # The user's own function does not move to the client for want of a pickle.
        if not does_io and not residents.makes_container(function):
            for resident in found:
                if resident.refusal:
                    raise TypeError(resident.refusal)
        return bool(found)

    def _place(self, call: Call, submit: Submit) -> None:
        def sent(operand: Any) -> object:
            is_remote = type(operand) is Call and not operand.is_local
            return self._send(operand, submit) if is_remote else operand

        call.replace_operands(
            lambda v: v.outcome if type(v) is Call and v.is_done and not v.is_local else v
        )
        call.is_local = self._needs_client(call)
        if not call.is_local and any(type(v) is Call and v.is_local for v in call.operands()):
            call.replace_operands(self.for_workers)
            call.is_local = self._needs_client(call)
        if call.is_local:
            call.replace_operands(sent)
            self._waiting.append(call)
            return
        for operand in call.operands():
            if type(operand) is Call:
                call.fused += *operand.fused, operand
                operand.fused = []
        if call.reader_count > 1:  # so that it runs once, wherever its readers do
            self._send(call, submit)

    def split(self, node: object, scope: Graph, submit: Submit) -> object:
        """Gives a future, a literal, or a Call of the client's."""
        recorder = _Recorder()
        result = recorder.evaluate(node, scope)
        for call in recorder.calls:
            self._place(call, submit)
        if type(result) is Call and not result.is_local:
            result = result.outcome if result.is_done else self._send(result, submit)
            self._readers.append(result)
        self._catch_up(self._window)
        return result

    def clear(self) -> None:
        for call in self._waiting:
            call.finish(None)
        self._waiting.clear()
        self._readers.clear()


def _check(future: Future[Any]) -> None:
    """Of one that has ended."""
    if future.status != "finished":
        future.result()


def _first_done(futures: Iterable[Future[Any]]) -> Future[Any] | None:
    return next((future for future in futures if future.done()), None)
