"""A Python executor: a child of a worker, which runs one client's tasks.

The loop is the C executor's, from libtreadle-executor, which calls back here for each task.
"""

import ctypes
import gc
import importlib
import io
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_size_t, string_at
from typing import Any, NamedTuple

from treadle import _allocators, _calls, _errors, _executor_library, _task
from treadle._buffers import Buffers
from treadle._functions import Environment, Flavour, python_version


class _Loaded(NamedTuple):
    function: Callable[..., object] | None  # None if one rides with each task
    flavour: Flavour


class _Executor:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._functions: dict[int, _Loaded] = {}
        self._buffers: Buffers | None = None  # made once the worker has named its device
        self._is_set_up = False

    def _start(self, environment: Environment) -> Buffers:
        buffers = Buffers(self._library)
        _task.become_executor(self._library.treadle_python_worker().decode(errors="replace"))
        with suppress(OSError):  # this host may not have it
            os.chdir(environment.folder)
        if buffers.has_gpu:
            _allocators.switch(environment.allocators, self._library)
        return buffers

    def _load(self) -> _Loaded:
        size = c_size_t()
        code = self._library.treadle_python_code(byref(size))
        version, wishes, flavour, pickled = pickle.loads(string_at(code, size.value))
        if version != python_version():
            raise RuntimeError(
                f"the client has {version}, but the worker runs tasks with {python_version()} "
                f"({sys.executable}); the worker's setting 'python' names another interpreter"
            )
        environment = Environment(*wishes)
        sys.path[:0] = [path for path in environment.import_path if path not in sys.path]
        importlib.invalidate_caches()
        self._buffers = self._buffers or self._start(environment)
        if environment.setup and not self._is_set_up:
            pickle.loads(environment.setup)()
            self._is_set_up = True

        loaded = _Loaded(None if pickled is None else pickle.loads(pickled), Flavour(*flavour))
        self._library.treadle_python_restart_clock()
        return loaded

    def _attempt(self, number: int, call: bytes, input_count: int, output_count: int) -> None:
        loaded = self._functions.get(number)
        if loaded is None:
            loaded = self._functions[number] = self._load()
        function, (_, copies_inputs, splits_result) = loaded
        buffers = self._buffers
        assert buffers

        inputs = [buffers.read(i, copies_inputs) for i in range(input_count)] if input_count else []
        result: Any = _calls.run(function, call, inputs, not copies_inputs)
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

    def run(self, number: int, call: int, size: int, input_count: int, output_count: int) -> None:
        """By its end, nothing of ours refers to the task's arrays."""
        has_starved = False
        try:
            self._attempt(number, string_at(call, size), input_count, output_count)
        except BaseException as error:
            has_starved = not self._fail(error)
        if has_starved:
            gc.collect()
        if self._buffers and self._buffers.loans:
            self._buffers.settle_loans()

    def _fail(self, error: BaseException) -> bool:
        try:
            message, detail = _errors.describe(error)
        except BaseException:  # if it got past, ctypes would drop it and the task would succeed
            message, detail = type(error).__name__.encode(), b""
        return bool(self._library.treadle_python_fail(message, detail, len(detail)))


def main() -> None:
    """Its arguments are libtreadle-executor's path, and the worker's process id."""
    library_path, worker = sys.argv[1:]
    del sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # what a task printed should survive its crash
    library = _executor_library.load(library_path)
    run = _executor_library.TaskRunner(_Executor(library).run)
    sys.exit(library.treadle_python_serve(worker.encode(), run))
