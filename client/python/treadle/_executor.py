"""A Python executor: a child process of a worker, which runs one client's tasks, one at a time.

The worker starts an interpreter that imports this module and calls main(). The loop that talks to
the worker is in C, in libtreadle-executor, and it calls _Executor.run_task() for each task.

A task starts from what its client had at submit. It sees nothing that an earlier task has left in
its function, its classes, the current folder or Dask's configuration.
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
from contextlib import suppress
from ctypes import byref, c_size_t, string_at
from functools import lru_cache, partial
from types import CoroutineType
from typing import Any, NoReturn

from treadle import (
    _allocators,
    _caches,
    _calls,
    _classes,
    _exceptions,
    _executor_library,
    _full_gpu,
    _guards,
    _jax,
    _leftovers,
    _lock,
    _modules,
    _process,
    _ranks,
    _suspended,
    _task,
    _transfer,
)
from treadle._actor_host import BackgroundCall, EndOfItems, has_async_methods, host, next_item
from treadle._buffers import TaskBuffers
from treadle._dask import config as _dask_config
from treadle._definitions import (
    Closure,
    Heritage,
    Program,
    Sharing,
    python_version,
    unpickle_closure,
    unpickle_program,
)
from treadle._errors import Status, TaskError
from treadle._executor_library import Role
from treadle._expiring_cache import ExpiringCache
from treadle._future import Future

_ATTACHED_CLOSURES_KEPT = 64

# The worker adds its account of the GPU to such a message, and both must fit in one error.
_FULL_GPU_MESSAGE_LIMIT = 300
_LARGEST_SIZE = (1 << 63) - 1


class _CachedFunction:
    """Keeps the unpickled form of one function, for as long as no task has changed it."""

    __slots__ = ("digest", "has_been_loaded", "_function", "_guard", "_can_be_guarded")

    def __init__(self, digest: bytes = b"") -> None:
        self.digest = digest  # for an uploaded function, its key in _Executor._uploads
        self.has_been_loaded = False  # kept up only for an uploaded function
        self._function: Any = None
        self._guard: _guards.Guard | None = None
        self._can_be_guarded = True  # until an attempt has failed

    def get(self) -> Any:
        """Returns the function for a new task, or None if it has to be unpickled."""
        guard = self._guard
        if guard is not None and guard.classes:
            # Other functions and values carry the same classes, and may have refilled them.
            self.drop_if_changed()
            if self._guard is not None:
                _classes.mark_filled(guard.classes)
        return self._function

    def keep(self, function: object, is_small: bool) -> None:
        """Keeps a newly unpickled function, provided that a guard can see any change to it."""
        if self._can_be_guarded:
            guard = _guards.guard_function(function, is_small)
            if guard is not None:
                self._function, self._guard = function, guard
        self._can_be_guarded = self._guard is not None

    def drop_if_changed(self) -> None:
        if self._guard is not None and not self._guard.is_intact():
            self._function = self._guard = None


_LoadedClosure = tuple[Closure, _CachedFunction]


def _load_closure(pickled: bytes) -> _LoadedClosure:
    return unpickle_closure(pickled), _CachedFunction()


def _copy_from_library(getter: Callable[[object], int]) -> bytes:
    """Calls a C function that returns an address and stores a size, and copies those bytes."""
    size = c_size_t()
    address = getter(byref(size))
    return string_at(address, size.value)


def _enter_folder(folder: str | None) -> None:
    """Makes the client's folder the current one. None stands for a folder that has been deleted."""
    try:
        if os.getcwd() == folder:  # asking takes half as long as chdir() does
            return
    except FileNotFoundError:
        if folder is None:
            return
    if folder is None:
        # No relative path works in the client, so none may work here: enter a folder and delete it.
        with tempfile.TemporaryDirectory() as temporary:
            os.chdir(temporary)
        return
    try:
        os.chdir(folder)
    except OSError as error:
        raise TaskError(
            f"worker {_task.worker_name()} cannot enter {folder}, which was the client's folder at "
            f"submit: {error.strerror}. Submit from a folder that the workers have too, such as /"
        ) from None


def _check_version(program: Program) -> None:
    if program.python_version != python_version():
        raise RuntimeError(
            f"the client has {program.python_version}, but the worker runs tasks with "
            f"{python_version()} ({sys.executable}); the worker's setting 'python' names "
            "another interpreter"
        )


def _run_coroutine(coroutine: "CoroutineType[Any, Any, Any]") -> Any:
    import asyncio  # imported here because it takes longer to import than all of this package

    return asyncio.run(coroutine)


def _report_exit(error: BaseException | None) -> int:
    """Prints what Python prints when a script ends with `error`, and returns the exit status."""
    reason = error.code if isinstance(error, SystemExit) else error
    if reason is None:
        return 0
    if isinstance(reason, int):
        return reason
    if isinstance(reason, BaseException):
        traceback.print_exception(reason)
    else:
        print(reason, file=sys.stderr)
    return 1


def _exit_forked_child(error: BaseException | None) -> NoReturn:
    """Ends a process that a task has forked, once it has left the task's function.

    The child must not return to the loop, where it would publish a result as if it were the
    executor.
    """
    status = 0
    try:
        status = _report_exit(error)
        sys.stdout.flush()
    finally:
        os._exit(status & 0xFF)


class _Executor:
    """The state that an executor keeps from one task to the next."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._is_forked_child = False
        os.register_at_fork(after_in_child=self._note_fork)
        self._importer = _modules.Importer()
        self._callers_importer = _modules.Importer()
        self._pickled_program = b""  # the Program that was applied last
        self._buffers: TaskBuffers | None = None  # made once the worker has said what its device is
        self._pending_setup: bytes | None = None  # the pickled set-up hook, until it has succeeded
        self._background_threads = _allocators.BackgroundThreads(library)

        # A cache for each of the ways in which a function can travel, which _functions describes.
        self._definitions: dict[int, _LoadedClosure | None] = {}  # by id; None for a generic one
        self._load_attached_closure = lru_cache(_ATTACHED_CLOSURES_KEPT)(_load_closure)
        self._uploads: ExpiringCache[_CachedFunction] = ExpiringCache()  # by digest

    def _note_fork(self) -> None:
        self._is_forked_child = True

    # ---- Loading ----

    def _apply_program(self, program: Program) -> None:
        """Adopts the client's import path and modules. The first call also sets up the executor."""
        _check_version(program)
        sys.path[:0] = [path for path in program.import_path if path not in sys.path]
        self._importer.sources |= program.sources
        if self._buffers is None:
            sys.meta_path.insert(0, self._importer)
            _process.become_executor(
                self._library.treadle_executor_worker_name().decode(errors="replace"),
                self._library.treadle_executor_parent(),
            )
            self._buffers = TaskBuffers(self._library)
            self._pending_setup = program.setup
            if self._buffers.has_gpu:
                _allocators.install(program.allocators, self._library)
                _jax.set_defaults()

    def _admit_caller(self, program: Program) -> None:
        """Lets an actor import the modules of a caller's arguments, but only after its own.

        The caller may be another program, with other modules of the same names.
        """
        _check_version(program)
        sys.path += [path for path in program.import_path if path not in sys.path]
        self._callers_importer.sources |= program.sources
        if self._callers_importer not in sys.meta_path:
            sys.meta_path.append(self._callers_importer)

    def _bequeath(self, program: Program) -> None:
        """Notes what the subtasks of this executor's tasks need in order to share its executors."""
        runtime = _executor_library.Runtime()
        self._library.treadle_executor_runtime(byref(runtime))
        _process.heritage = Heritage(
            program,
            runtime.interpreter,
            runtime.import_path,
            runtime.generation,
            runtime.hash_seed,
            runtime.owner,
        )

    def _load_definition(self, role: int) -> _LoadedClosure | None:
        """Loads the running task's definition. Returns its closure, or None if it is generic."""
        pickled_program = _copy_from_library(self._library.treadle_executor_program)
        if pickled_program != self._pickled_program:
            program = unpickle_program(pickled_program)
            if role == Role.CALL:
                self._admit_caller(program)
            else:
                self._apply_program(program)
                self._bequeath(program)
            self._pickled_program = pickled_program
        importlib.invalidate_caches()  # the client may have written new modules meanwhile
        pickled_closure = _copy_from_library(self._library.treadle_executor_closure)
        return _load_closure(pickled_closure) if pickled_closure else None

    def _run_setup(self, pickled_hook: bytes) -> None:
        hook = pickle.loads(pickled_hook)
        with _classes.keeping_added_attributes(), _leftovers.keeping_new_processes():
            hook()
        self._pending_setup = None
        _task.class_watch.finish()
        _classes.task_classes.clear()

    # ---- Running ----

    def run_task(
        self,
        definition_id: int,
        args: Any,
        args_size: int,
        input_count: int,
        output_count: int,
        role: int,
    ) -> None:
        """Runs one task. The parameters are those of treadle_executor_task_fn."""
        cached = None
        will_run_again = False
        try:
            self._background_threads.update()
            is_rank = role & Role.RANK_FLAG
            if role or _classes.are_frozen:
                role = self._enter_role(role)
            if role == Role.RESUMED_CALL:
                with _suspended.resume(self._library) as (result, splits_result):
                    self._write_result(result, splits_result, output_count)
            elif role == Role.CALL and args_size == 0:
                self._write_result(next_item(), False, output_count)
            else:
                is_new_definition = definition_id not in self._definitions
                closure, cached, call = self._find_closure(definition_id, args[:args_size], role)
                self._call_function(
                    closure, cached, call, input_count, output_count, is_new_definition, role
                )
            if is_rank and role == Role.TASK:
                _ranks.leave()
        except BaseException as error:
            if self._is_forked_child:
                _exit_forked_child(error)
            will_run_again = not self._report_failure(error)
        # The frames and the exception that referred to the task's arrays have gone by now.
        result = None
        self._reset_after_task(cached, role)
        if will_run_again:
            gc.collect()  # the task lacked memory, some of which garbage may hold
        buffers = self._buffers
        if buffers is not None and (buffers.loans or buffers.children.held):
            buffers.end_loans()

    def _enter_role(self, role: int) -> int:
        """Does what a task needs that is not an ordinary one, or that follows a generator.

        Returns the role without its flag.
        """
        if role & Role.RANK_FLAG:
            _ranks.enter(self._library)
        role &= ~Role.RANK_FLAG
        _classes.are_frozen = role in (Role.CALL, Role.RESUMED_CALL)
        return role

    def _find_closure(
        self, definition_id: int, call: bytes, role: int
    ) -> tuple[Closure, _CachedFunction, bytes]:
        """Returns the task's closure, the cache for its function, and the rest of its call."""
        if definition_id not in self._definitions:
            self._definitions[definition_id] = self._load_definition(role)
        loaded = self._definitions[definition_id]
        if loaded is None:
            call, pickled_closure = _calls.split_off_closure(call)
            loaded = self._load_attached_closure(pickled_closure)
        closure, cached = loaded
        if role == Role.CONSTRUCTOR:  # it goes on changing its function after any guard has looked
            cached = _CachedFunction()
        elif closure.function is None:
            cached = self._uploads.take(closure.digest) or _CachedFunction(closure.digest)
        return closure, cached, call

    def _enter_context(self, closure: Closure) -> None:
        _enter_folder(closure.folder)
        if self._pending_setup:
            self._run_setup(self._pending_setup)
            _enter_folder(closure.folder)  # the hook may have left it
        _dask_config.apply(closure.dask_config)

    def _call_function(
        self,
        closure: Closure,
        cached: _CachedFunction,
        call: bytes,
        input_count: int,
        output_count: int,
        is_new_definition: bool,
        role: int,
    ) -> None:
        """Enters the task's context, calls its function, and writes its outputs."""
        buffers = self._buffers
        assert buffers
        if role != Role.CALL:  # an actor keeps its own
            self._enter_context(closure)

        function = cached.get()
        if closure.function is None:
            input_count -= 1  # the last input is the function
            if function is None:
                function = buffers.read_input(input_count, Sharing.NONE)
                # Making a guard takes as long as unpickling, so it waits for a second use.
                if cached.has_been_loaded:
                    cached.keep(function, is_small=False)
                cached.has_been_loaded = True
        elif function is None:
            function = _transfer.load_embedded(closure.function)
            cached.keep(function, is_small=True)
        if is_new_definition:
            self._library.treadle_executor_restart_clock()  # loading code is not the task's time

        options = closure.options
        is_async_actor = role == Role.CONSTRUCTOR and has_async_methods(function)
        inputs = buffers.read_inputs(input_count, options) if input_count else []
        if options.gpu_input_tag is not None:
            copy = partial(buffers.copy_as, options.gpu_input_tag)
            function = partial(_calls.apply_on_gpu, copy, function)
        if role == Role.CONSTRUCTOR:
            construct = partial(_calls.invoke, function, call, inputs)
            host.construct(construct, is_async_actor, options.concurrency)
            return

        result = _calls.invoke(function, call, inputs)
        if type(result) is CoroutineType:
            result = host.await_result(result) if role == Role.CALL else _run_coroutine(result)
        if type(result) is BackgroundCall:
            _suspended.suspend(self._library, result, options.splits_result)
        else:
            self._write_result(result, options.splits_result, output_count)

    def _write_result(self, result: Any, splits_result: bool, output_count: int) -> None:
        buffers = self._buffers
        assert buffers
        if self._is_forked_child:
            _exit_forked_child(None)
        if buffers.has_gpu:
            self._library.treadle_executor_wait_for_device()  # for the task's work on every stream
        if not splits_result:
            buffers.write_output(0, result)
            return
        results = list(result.result() if type(result) is Future else result)
        if len(results) != output_count:
            raise ValueError(f"the task returned {len(results)} values for {output_count} outputs")
        for index, value in enumerate(results):
            buffers.write_output(index, value)

    def _report_failure(self, error: BaseException) -> bool:
        """Fails the task. Returns False if it lacked memory, and so may run again instead."""
        library = self._library
        if type(error) is EndOfItems:
            library.treadle_executor_fail(b"the generator has no more items", b"", 0, False, 0)
            library.treadle_executor_set_status(Status.END)
            _lock.release_task_locks()
            return True
        # ctypes would discard an exception from here, and the task would succeed.
        wanted = None
        if library.treadle_executor_has_gpu():
            with suppress(BaseException):
                wanted = _full_gpu.wanted_bytes(error, library.treadle_executor_is_gpu_nearly_full)
        try:
            message, detail = _exceptions.pack(error)
        except BaseException:
            message, detail = type(error).__name__.encode(), b""

        is_gpu_full = wanted is not None
        if is_gpu_full and len(message) > _FULL_GPU_MESSAGE_LIMIT:
            message = message[:_FULL_GPU_MESSAGE_LIMIT].decode(errors="ignore").encode() + b" [...]"
        wanted = min(wanted or 0, _LARGEST_SIZE)
        if not library.treadle_executor_fail(message, detail, len(detail), is_gpu_full, wanted):
            return False
        with suppress(BaseException):
            if _ranks.is_loss_of_peer(error):
                library.treadle_executor_set_status(Status.UNREACHABLE)
        return True

    def _reset_after_task(self, cached: _CachedFunction | None, role: int) -> None:
        """Undoes what a task has left. `cached` is None if it failed before it had a closure."""
        if role == Role.TASK:  # an actor may hold a lock from one call to another
            _lock.release_task_locks()
        self._background_threads.update()
        if cached is not None:
            # Checking now, and not before the next task, frees at once what the task left there.
            cached.drop_if_changed()
            if cached.digest:
                self._uploads.put(cached.digest, cached)
        if _task.class_watch.is_watching:
            _task.class_watch.finish()
        if _classes.task_classes:
            _classes.task_classes.clear()

    def review_processes(self, pids: Any, count: int) -> None:
        """This is the treadle_executor_review_fn."""
        for pid in _leftovers.choose_kept(set(pids[:count])):
            self._library.treadle_executor_keep_process(pid, pid == _leftovers.fork_server())

    # ---- Giving memory back ----

    def trim(self, is_between_tasks: bool) -> None:
        """This is the treadle_executor_trim_fn."""
        if is_between_tasks and self._buffers is not None:
            self._buffers.children.forget_ended()
        gc.collect()
        if self._library.treadle_executor_has_gpu():
            _caches.empty(self._library, is_between_tasks)


def main() -> None:
    """Runs the executor. sys.argv has libtreadle-executor's path and the worker's process id."""
    library_path, worker_pid = sys.argv[1:]
    del sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # what a task printed should survive its crash
    _classes.current_source = _classes.FROM_CALL
    library = _executor_library.load(library_path)
    executor = _Executor(library)
    run_task = _executor_library.TaskRunner(executor.run_task)
    trim = _executor_library.Trimmer(executor.trim)
    review = _executor_library.Reviewer(executor.review_processes)
    status = library.treadle_executor_serve(worker_pid.encode(), run_task, trim, review)
    host.close()
    sys.exit(status)
