"""The ctypes declarations of libtreadle-executor, the C half of a Python executor.

They mirror worker/executor/python.h, which documents each function. A change to that header needs
the same change here.
"""

import ctypes
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint64, c_void_p

from treadle import _ffi


class Input(ctypes.Structure):
    """struct treadle_executor_input"""

    _fields_ = [
        ("data", c_size_t),
        ("size", c_size_t),
        ("layout", POINTER(_ffi.Layout)),
        ("is_in_slab", c_bool),
        ("is_on_gpu", c_bool),
    ]


class Runtime(ctypes.Structure):
    """struct treadle_executor_runtime"""

    _fields_ = [
        ("interpreter", c_char_p),
        ("import_path", c_char_p),
        ("generation", c_uint64),
        ("hash_seed", c_uint64),
        ("owner", c_uint64),
    ]


class Role:
    """The values of enum launch_role, and the flag that may be added to them."""

    TASK = 0
    CONSTRUCTOR = 1
    CALL = 2
    RESUMED_CALL = 3
    RANK_FLAG = 4


# treadle_executor_task_fn: the callback that runs one task.
TaskRunner = ctypes.CFUNCTYPE(None, c_uint64, POINTER(c_char), c_size_t, c_size_t, c_size_t, c_int)

# treadle_executor_trim_fn: the callback that gives memory back.
Trimmer = ctypes.CFUNCTYPE(None, c_bool)

# treadle_executor_review_fn: the callback that is shown the processes that a task has left.
Reviewer = ctypes.CFUNCTYPE(None, POINTER(c_int), c_size_t)

_pointer, _text, _size = c_void_p, c_char_p, c_size_t

_SIGNATURES: _ffi.Signatures = {
    "treadle_executor_serve": (c_int, _text, TaskRunner, Trimmer, Reviewer),
    "treadle_executor_keep_process": (None, c_int, c_bool),
    "treadle_executor_worker_name": (_text,),
    "treadle_executor_has_gpu": (c_bool,),
    "treadle_executor_program": (_pointer, _pointer),
    "treadle_executor_closure": (_pointer, _pointer),
    "treadle_executor_restart_clock": (None,),
    "treadle_executor_input": (None, _size, _pointer),
    "treadle_executor_view_input": (_pointer, _size),
    "treadle_executor_copy_input": (_pointer, _pointer, _size),
    "treadle_executor_retain_input": (None, _size),
    "treadle_executor_output_value": (None, _size, _text, _size, c_uint64),
    "treadle_executor_output": (c_bool, _size, _size, _pointer),
    "treadle_executor_write_output": (None, _size, _size, _pointer, _size, c_bool),
    "treadle_executor_output_in_place": (c_bool, _size, _pointer, _size, _pointer),
    "treadle_executor_wait_for_device": (None,),
    "treadle_executor_copy": (None, _pointer, _pointer, _size),
    "treadle_executor_is_gpu_nearly_full": (c_bool,),
    "treadle_executor_fail": (c_bool, _text, _text, _size, c_bool, c_uint64),
    "treadle_executor_set_status": (None, c_int),
    "treadle_executor_parent": (_pointer,),
    "treadle_executor_runtime": (None, _pointer),
    "treadle_executor_variable": (_text, _size),
    "treadle_executor_attempt": (c_uint64,),
    "treadle_executor_suspend": (c_bool,),
    "treadle_executor_resume": (None, c_uint64),
    "treadle_executor_set_background_threads": (None, _pointer, _size),
    "treadle_executor_is_in_background": (c_bool,),
    "treadle_executor_allocate": (_pointer, _size, _pointer),
    "treadle_executor_free": (None, _pointer),
    "treadle_executor_drop_view": (None, _pointer, _size),
}


def load(path: str) -> ctypes.CDLL:
    """Loads the library from `path`, which the worker gives on the executor's command line."""
    return _ffi.load(path, _SIGNATURES)
