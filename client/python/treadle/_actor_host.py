"""The actor or generator that an executor holds, and the functions by which calls reach it.

An actor runs one call at a time, on the executor's own thread, unless it has asked for more. Its
calls then run in the background: on an event loop if it has `async` methods, and otherwise on
threads. Such a call is *suspended* once it has been started, and is resumed to write its result.
"""

import inspect
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import asyncio


class EndOfItems(BaseException):
    """The generator has no more items."""


class BackgroundCall(NamedTuple):
    """What call_method() returns in place of a result, if the call is to run in the background."""

    run: Callable[[], Any]


# Is given a call's result and None, or None and its exception. It returns once those have been used.
Finisher = Callable[[Any, BaseException | None], None]


def has_async_methods(cls: object) -> bool:
    members = (member for base in getattr(cls, "__mro__", ()) for member in vars(base).values())
    return any(inspect.iscoroutinefunction(getattr(each, "__func__", each)) for each in members)


class _Threads:
    """Runs functions in the order given, each on a thread that is free or new."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._free = threading.Semaphore(0)

    def start(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        if not self._free.acquire(blocking=False):
            threading.Thread(target=self._serve, name="treadle-calls", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._jobs.get()()
            self._free.release()


class _Host:
    def __init__(self) -> None:
        self.instance: Any = None
        self.is_concurrent = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._threads: _Threads | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # a loop refers to its tasks only weakly

    def await_result(self, awaitable: Any) -> Any:
        """Runs the actor's one loop, on this thread, until `awaitable` is done."""
        if self._loop is None:
            import asyncio

            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(awaitable)

    def construct(self, call: Callable[[], Any], is_async: bool, concurrency: int) -> None:
        """An `async` actor is made inside its loop, on which it may start tasks of its own."""

        async def call_in_loop() -> Any:
            return call()

        self.instance = self.await_result(call_in_loop()) if is_async else call()
        if inspect.iscoroutine(self.instance):
            self.instance = self.await_result(self.instance)
        self.is_concurrent = concurrency > 1
        if self.is_concurrent and self._loop is not None:
            threading.Thread(
                target=self._loop.run_forever, name="treadle-loop", daemon=True
            ).start()
        elif self.is_concurrent:
            self._threads = _Threads()

    def start(self, call: BackgroundCall, finish: Finisher) -> None:
        """Starts a call. Its `finish` blocks the loop, so no other call can change the result."""
        if self._threads is not None:
            self._threads.start(partial(_run_on_thread, call, finish))
        elif self._loop is not None:
            self._loop.call_soon_threadsafe(self._create_task, self._loop, call, finish)

    def _create_task(
        self, loop: "asyncio.AbstractEventLoop", call: BackgroundCall, finish: Finisher
    ) -> None:
        task = loop.create_task(_run_on_loop(call, finish))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        """Lets go of the instance. A generator runs its `finally` clauses."""
        instance, self.instance = self.instance, None
        if inspect.isgenerator(instance):
            instance.close()
        elif inspect.isasyncgen(instance):
            self.await_result(instance.aclose())


def _run_on_thread(call: BackgroundCall, finish: Finisher) -> None:
    try:
        result = call.run()
    except BaseException as error:
        finish(None, error)
    else:
        finish(result, None)


async def _run_on_loop(call: BackgroundCall, finish: Finisher) -> None:
    try:
        result = call.run()
        while inspect.isawaitable(result):
            result = await result
    except BaseException as error:
        finish(None, error)
    else:
        finish(result, None)


host = _Host()


# ---- The functions of calls ----


def call_method(name: str, /, *args: object, **kwargs: object) -> Any:
    method = getattr(host.instance, name)
    if host.is_concurrent:
        return BackgroundCall(partial(method, *args, **kwargs))
    return method(*args, **kwargs)


def next_item() -> Any:
    if not hasattr(host.instance, "__next__") and not hasattr(host.instance, "__anext__"):
        host.instance = iter(host.instance)
    try:
        if hasattr(host.instance, "__anext__"):
            return host.await_result(anext(host.instance))
        return next(host.instance)
    except (StopIteration, StopAsyncIteration):
        host.instance = iter(())
        raise EndOfItems from None
