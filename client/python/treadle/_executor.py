"""A Python executor: a child of a worker, which runs one client's tasks.

The loop is the C executor's, from libtreadle-executor, which calls back here for each task. Each
task starts from what its client had at submit, and from nothing that an earlier task has left in
its function, its classes, its folder or Dask's configuration.
"""

import ctypes
import gc
import importlib
import io
import os
import pickle
import sys
import tempfile
import traceback
from collections.abc import Callable
from ctypes import byref, c_size_t, string_at
from functools import lru_cache
from typing import Any, NoReturn

from treadle import (
    _allocators,
    _calls,
    _classes,
    _exceptions,
    _executor_library,
    _lock,
    _modules,
    _snapshots,
    _task,
    _transfer,
)
from treadle._buffers import Buffers
from treadle._dask import config as _dask_config
from treadle._errors import TaskError
from treadle._functions import Closure, Program, Sharing, python_version, unpickle_closure
from treadle._recent import Recent

_RIDERS_KEPT = 64


class _Function:
    """An unpickled function, for as long as no task has changed it."""

    __slots__ = ("_unpickled", "_guard", "_is_guardable")

    def __init__(self) -> None:
        self._unpickled: Any = None
        self._guard: _snapshots.Guard | None = None
        self._is_guardable = True

    def get(self) -> Any:
        """None if it has to be unpickled."""
        guard = self._guard
        if guard is not None and guard.classes:  # other functions and values have the same ones
            self.drop_if_changed()
            if self._guard is not None:
                _classes.settle(guard.classes)
        return self._unpickled

    def keep(self, function: object, is_small: bool) -> None:
        if self._is_guardable and (guard := _snapshots.guard(function, is_small)):
            self._unpickled, self._guard = function, guard
        self._is_guardable = self._guard is not None

    def drop_if_changed(self) -> None:
        """After a task, so that what it has left there is freed at once."""
        if self._guard is not None and not self._guard.is_intact():
            self._unpickled = self._guard = None


def _load_closure(pickled: bytes) -> tuple[Closure, _Function]:
    return unpickle_closure(pickled), _Function()


def _enter_folder(folder: str | None) -> None:
    try:
        if os.getcwd() == folder:  # which takes half the time of chdir()
            return
    except FileNotFoundError:
        if folder is None:
            return
    if folder is None:  # the client's has been deleted, so no relative path may work here either
        with tempfile.TemporaryDirectory() as doomed:
            os.chdir(doomed)
        return
    try:
        os.chdir(folder)
    except OSError as error:
        raise TaskError(
            f"worker {_task.worker_name()} cannot enter {folder}, which was the client's folder at "
            f"submit: {error.strerror}. Submit from a folder that the workers have too, such as /"
        ) from None


def _leave_child(error: BaseException | None) -> NoReturn:
    """Ends a task's forked child, as the end of a script would."""
    status = 0
    try:
        code = error.code if isinstance(error, SystemExit) else error
        if isinstance(code, BaseException):
            traceback.print_exception(code)
        elif code is not None and not isinstance(code, int):
            print(code, file=sys.stderr)
        status = code if isinstance(code, int) else int(code is not None)
        sys.stdout.flush()
    finally:
        os._exit(status & 0xFF)


class _Executor:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._is_forked = False  # this process is only a task's child
        os.register_at_fork(after_in_child=self._note_fork)
        self._importer = _modules.Importer()
        # None for a definition whose closure rides with each task.
        self._definitions: dict[int, tuple[Closure, _Function] | None] = {}
        self._find_rider = lru_cache(_RIDERS_KEPT)(_load_closure)
        self._uploads: Recent[_Function] = Recent()  # by their digests
        self._program = b""
        self._buffers: Buffers | None = None  # made once the worker has named its device
        self._setup: bytes | None = None  # until it has succeeded
        self._running: _Function | None = None
        self._digest = b""  # of the running task's function, if that is an upload

    def _note_fork(self) -> None:
        self._is_forked = True

    # ---- Loading ----

    def _fetch(self, getter: Callable[[object], int]) -> bytes:
        size = c_size_t()
        return string_at(getter(byref(size)), size.value)

    def _adopt(self, program: Program) -> None:
        if program.python_version != python_version():
            raise RuntimeError(
                f"the client has {program.python_version}, but the worker runs tasks with "
                f"{python_version()} ({sys.executable}); the worker's setting 'python' names "
                "another interpreter"
            )
        sys.path[:0] = [path for path in program.import_path if path not in sys.path]
        self._importer.sources |= program.sources
        if self._buffers is None:
            sys.meta_path.insert(0, self._importer)
            _task.become_executor(self._library.treadle_python_worker().decode(errors="replace"))
            self._buffers = Buffers(self._library)
            self._setup = program.setup
            if self._buffers.has_gpu:
                _allocators.switch(program.allocators, self._library)

    def _load_definition(self) -> tuple[Closure, _Function] | None:
        program = self._fetch(self._library.treadle_python_program)
        if program != self._program:
            self._adopt(Program(*pickle.loads(program)))
            self._program = program
        importlib.invalidate_caches()
        closure = self._fetch(self._library.treadle_python_closure)
        return _load_closure(closure) if closure else None

    def _set_up(self, hook: bytes) -> None:
        function = pickle.loads(hook)
        with _classes.keeping_additions():
            function()
        self._setup = None
        _task.class_watch.end()
        _classes.settled.clear()

    def _find_upload(self, buffers: Buffers, index: int, digest: bytes) -> Any:
        """A guard takes as long to make as the function, so only one that comes again gets it."""
        known = self._uploads.take(digest)
        function = known and known.get()
        if function is None:
            function = buffers.read(index, Sharing.NONE)
            if known:
                known.keep(function, is_small=False)
        self._running = known or _Function()
        return function

    # ---- Running ----

    def _attempt(self, number: int, call: bytes, input_count: int, output_count: int) -> None:
        is_first = number not in self._definitions
        if is_first:
            self._definitions[number] = self._load_definition()
        found = self._definitions[number]
        if found is None:
            call, rider = _calls.split_rider(call)
            found = self._find_rider(rider)
        ((_, sharing, splits_result), folder, dask_config, sealed, digest), kept = found
        buffers = self._buffers
        assert buffers

        _enter_folder(folder)
        if self._setup:
            self._set_up(self._setup)
            _enter_folder(folder)
        _dask_config.apply(dask_config)
        if sealed is None:
            input_count -= 1
            function, self._digest = self._find_upload(buffers, input_count, digest), digest
        else:
            self._running = kept
            if (function := kept.get()) is None:
                kept.keep(function := _transfer.unseal(sealed), is_small=True)
        if is_first:
            self._library.treadle_python_restart_clock()

        inputs = buffers.read_inputs(input_count, sharing) if input_count else []
        result: Any = _calls.run(function, call, inputs)
        if self._is_forked:
            _leave_child(None)
        if buffers.has_gpu:
            self._library.treadle_python_wait()
        if not splits_result:
            buffers.write(0, result)
            return
        results = list(result)
        if len(results) != output_count:
            raise ValueError(f"the task returned {len(results)} values for {output_count} outputs")
        for index, value in enumerate(results):
            buffers.write(index, value)

    def run(self, number: int, call: Any, size: int, input_count: int, output_count: int) -> None:
        """By its end, nothing of ours refers to the task's arrays."""
        has_starved = False
        try:
            self._attempt(number, call[:size], input_count, output_count)
        except BaseException as error:
            if self._is_forked:
                _leave_child(error)
            has_starved = not self._fail(error)
        self._end_task()
        if has_starved:
            gc.collect()
        buffers = self._buffers
        if buffers is not None and (buffers.loans or buffers.children.kept):
            buffers.settle_loans()

    def _end_task(self) -> None:
        _lock.end_task()
        function, self._running = self._running, None
        if function is not None:
            function.drop_if_changed()
            if self._digest:
                self._uploads.keep(self._digest, function)
                self._digest = b""
        if _task.class_watch.is_on:
            _task.class_watch.end()
        if _classes.settled:
            _classes.settled.clear()

    def _fail(self, error: BaseException) -> bool:
        try:
            message, detail = _exceptions.describe(error)
        except BaseException:  # if it got past, ctypes would drop it and the task would succeed
            message, detail = type(error).__name__.encode(), b""
        return bool(self._library.treadle_python_fail(message, detail, len(detail)))


def main() -> None:
    """Its arguments are libtreadle-executor's path, and the worker's process id."""
    library_path, worker = sys.argv[1:]
    del sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # what a task printed should survive its crash
    _classes.source = _classes.FROM_CALL
    library = _executor_library.load(library_path)
    run = _executor_library.TaskRunner(_Executor(library).run)
    sys.exit(library.treadle_python_serve(worker.encode(), run))
