"""Stream: the iterator that imap() returns.

Three threads work on a stream. Its *feeder* reads the source and submits a task for each item,
while the window has room. That is a thread of its own, so that a source which blocks holds back no
result. The client's callback thread puts the tasks that have ended in line, and the program's
thread takes them from there.

The threads share no lock, since the garbage collector may close a stream on any thread and Ctrl-C
may interrupt any line. They use SimpleQueues, single operations on a dict, and counts that only one
thread writes.
"""

import contextvars
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from treadle._future import Future
from treadle._options import Options
from treadle._waiting import POLL_SECONDS
from treadle._window import Window, capacity_for

if TYPE_CHECKING:
    from typing_extensions import Self

    from treadle._client import Client

# What submitting one task returns: a future, or a list of futures with the option `outputs`.
R = TypeVar("R")
Submit = Callable[[Sequence[object]], Any]

_SURVEY_SECONDS = 0.5  # how often the feeder asks which workers there are
_SURVEY_COST_RATIO = 50  # it asks a large cluster less often, to spend only 1/50 of its time on it

# On a feeder's thread, `flow` is the _Flow that it feeds.
_feeding = threading.local()


def _futures_of(task: Any) -> list[Future[Any]]:
    return task if type(task) is list else [task]


class _Flow:
    """All of a stream's state. The threads refer only to this, so the Stream can be dropped."""

    def __init__(self, client: "Client", options: Options, ordered: bool, limit: int | None):
        self._client = client
        self._options = options
        self._ordered = ordered
        self._limit = limit  # the window that the program has chosen, if it has
        self._window = Window()
        self._tasks: dict[int, Any] = {}  # by index, those that are submitted and not yet yielded
        self._line: queue.SimpleQueue[int | None] = queue.SimpleQueue()  # None only ends a wait
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # for the feeder
        self._is_closed = False

        # The feeder writes these.
        self._submitted_count = 0
        self._next_survey = 0.0
        self._error: BaseException | None = None
        self._is_fed = False  # whether the last task has been submitted

        # The callback thread writes these.
        self._ended_count = 0
        self._next_in_line = 0
        self._early: dict[int, int] = {}  # by index, the sizes of results that await their turn
        self._early_bytes = 0

    # ---- The feeder's thread ----

    def _survey_if_due(self) -> None:
        start = time.monotonic()
        if start >= self._next_survey:
            self._window.capacity = capacity_for(self._client.workers(), self._options)
            cost = time.monotonic() - start
            self._next_survey = start + max(_SURVEY_SECONDS, cost * _SURVEY_COST_RATIO)

    def _has_room(self) -> bool:
        if self._limit is not None:
            return len(self._tasks) < self._limit
        self._survey_if_due()
        if len(self._tasks) < self._window.size():
            return True
        if not self._early or not self._line.empty():
            return False
        unfinished = self._submitted_count - self._ended_count
        return self._window.may_pass_straggler(unfinished, len(self._early), self._early_bytes)

    def _wait_for_room(self) -> bool:
        """Returns False if the stream has been closed."""
        while not self._is_closed and not self._has_room():
            # Workers that join matter only while some task could use them.
            is_busy = self._submitted_count > self._ended_count
            with suppress(queue.Empty):
                self._wakeups.get(timeout=_SURVEY_SECONDS if is_busy else None)
        return not self._is_closed

    def _submit_next(self, submit: Submit, calls: Iterator[Sequence[object]]) -> bool:
        """Returns False if there is no more to submit. The item is dropped as this returns."""
        args = next(calls, None)
        if args is None or self._is_closed:
            return False
        index = self._submitted_count
        task = self._tasks[index] = submit(args)
        self._submitted_count += 1
        del args
        first, *others = _futures_of(task)
        first.add_done_callback(partial(self._on_ended, index, others))
        return True

    def feed(self, submit: Submit, calls: Iterator[Sequence[object]]) -> None:
        _feeding.flow = self
        try:
            while self._wait_for_room() and self._submit_next(submit, calls):
                pass
        except BaseException as error:
            if not self._is_closed:  # the traceback would keep the source alive
                self._error = error
        self._is_fed = True
        self._line.put(None)
        if self._is_closed:
            self.close()  # again, for a task that was being submitted the first time

    # ---- The callback thread ----

    def _on_ended(self, index: int, others: list[Future[Any]], first: Future[Any]) -> None:
        for future in others:
            future._wait(None)  # a task's outputs end together
        size = sum(future._describe().size for future in (first, *others))
        if size:  # a failure says nothing about the size of results
            self._window.note_result(size)
        self._ended_count += 1
        if self._ordered:
            self._line_up_in_order(index, size)
        else:
            self._line.put(index)
        self._wake_feeder()

    def _line_up_in_order(self, index: int, size: int) -> None:
        self._early[index] = size
        self._early_bytes += size
        while self._next_in_line in self._early:
            self._early_bytes -= self._early.pop(self._next_in_line)
            self._line.put(self._next_in_line)
            self._next_in_line += 1

    # ---- The program's threads ----

    def _wake_feeder(self) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)

    def take(self) -> Any:
        """Waits for the next task in line, and returns it. Returns None at the end."""
        self._client._session.require_own_process()
        downstream = getattr(_feeding, "flow", None)
        while not self._is_closed:
            if downstream and downstream._is_closed:
                raise GeneratorExit  # so that its feeder lets go of this stream
            if self._is_fed and not self._tasks:
                self._raise_any_error()
                break
            try:
                index = self._line.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if index is not None and (task := self._tasks.pop(index, None)) is not None:
                self._window.note_read()
                self._wake_feeder()
                return task
        return None

    def _raise_any_error(self) -> None:
        error, self._error = self._error, None
        if isinstance(error, StopIteration):  # it would silently end the program's loop
            raise RuntimeError("submitting a task has raised StopIteration") from error
        if error is not None:
            try:
                raise error
            finally:
                del error  # or the error and this frame would keep each other alive

    def close(self) -> None:
        """Cancels the tasks that have not been yielded. It never waits."""
        self._is_closed = True
        self._wake_feeder()
        self._line.put(None)
        session = self._client._session
        with suppress(KeyError):
            while True:
                _, task = self._tasks.popitem()  # the last first, so that none starts in a gap
                session.library.treadle_cancel(session.pointer, _futures_of(task)[0]._handle)


class Stream(Generic[R]):
    """An iterator of futures that have ended. It comes from Client.imap(), which describes it.

    It can be used in a `with` statement, which closes it.
    """

    def __init__(
        self,
        client: "Client",
        submit: Submit,
        iterables: Sequence[Iterable[object]],
        options: Options,
        ordered: bool,
        window: int | None,
    ) -> None:
        if window is not None and (not isinstance(window, Integral) or window < 1):
            raise ValueError(f"window is a whole number of tasks, at least 1, not {window!r}")
        calls = map(lambda *args: args, *iterables)  # zip() would keep the last items alive
        self._flow = _Flow(client, options, ordered, window)
        feeder = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._flow.feed, submit, calls),
            name="treadle-imap",
            daemon=True,
        )
        self._unstarted = [feeder]  # of several threads that call next(), only one can pop it
        weakref.finalize(self, self._flow.close)

    def __iter__(self) -> "Self":
        return self

    def __next__(self) -> R:
        try:
            if self._unstarted:
                with suppress(IndexError):
                    self._unstarted.pop().start()
            task: R | None = self._flow.take()
        except KeyboardInterrupt:
            self.close()
            raise
        if task is None:
            raise StopIteration
        return task

    def close(self) -> None:
        """Ends the iteration, and cancels the tasks whose futures have not been yielded.

        It does not wait. The iterables are dropped, which closes any stream among them that the
        program does not refer to.
        """
        self._unstarted.clear()
        self._flow.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a stream cannot be sent to a task; pass it to imap(), or make it a list")
