"""The ctypes declarations of libtreadle, the C library that does a client's work.

They mirror include/treadle/treadle.h and client/lib/python.h, which document each struct and
function. A change to either header needs the same change here.
"""

import ctypes
from collections.abc import Sequence
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_ulong,
    c_void_p,
)
from functools import cache
from typing import Any

from treadle import _ffi, _paths
from treadle._ffi import Layout, SizedStruct

FOREVER = -1  # TREADLE_FOREVER: the timeout of a wait that has no time limit


class Options(SizedStruct):
    """treadle_options"""

    _fields_ = [
        ("config", c_char_p),
        ("cluster_file", c_char_p),
        ("transport", c_char_p),
        ("connect_timeout", c_char_p),
        ("name", c_char_p),
        ("interface", c_char_p),
        ("parent", c_void_p),
    ]


class LoadOptions(SizedStruct):
    """treadle_load_options"""

    _fields_ = [("library_path", c_char_p)]


class Kernel(SizedStruct):
    """treadle_kernel"""

    _fields_ = [("path", c_char_p), ("source", c_char_p), ("entry", c_char_p)]


class Argument(ctypes.Structure):
    """treadle_arg"""

    INT, FLOAT, STRING, BYTES = range(1, 5)  # the values of `type`
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("integer", c_int64),
        ("real", c_double),
        ("data", c_char_p),
        ("size", c_size_t),
    ]


class Resource(ctypes.Structure):
    """treadle_resource"""

    _fields_ = [("name", c_char_p), ("amount", c_uint64)]


class Task(SizedStruct):
    """treadle_task"""

    _fields_ = [
        ("fn", c_void_p),
        ("inputs", POINTER(c_void_p)),
        ("input_count", c_size_t),
        ("args", POINTER(Argument)),
        ("arg_count", c_size_t),
        ("output_count", c_size_t),
        ("worker", c_char_p),
        ("workers", POINTER(c_char_p)),
        ("worker_count", c_size_t),
        ("priority", c_int32),
        ("device", c_int),
        ("memory", c_size_t),
        ("share", c_double),
        ("resources", POINTER(Resource)),
        ("resource_count", c_size_t),
        ("retries", c_size_t),
        ("time_limit_ms", c_int64),
        ("cancel_if_unwanted", c_uint64),
        ("cpus", c_size_t),
        ("host_memory", c_size_t),
        ("ranks", c_size_t),
        ("actor", c_void_p),
    ]


ONE_PER_WORKER = c_size_t(-1).value


class ActorOptions(SizedStruct):
    """treadle_actor_options"""

    _fields_ = [("name", c_char_p), ("instances", c_size_t), ("concurrency", c_size_t)]


class PutOptions(SizedStruct):
    """treadle_put_options"""

    _fields_ = [
        ("worker", c_char_p),
        ("layout", POINTER(Layout)),
        ("stream", c_void_p),
        ("replicas", c_size_t),
        ("keep_copy", c_uint64),
    ]


class GetOptions(SizedStruct):
    """treadle_get_options"""

    _fields_ = [("offset", c_size_t), ("stream", c_void_p)]


class Info(SizedStruct):
    """treadle_info"""

    _fields_ = [
        ("size", c_size_t),
        ("layout", POINTER(Layout)),
        ("failed_task", c_uint64),
        ("failed_function", c_char_p),
        ("failed_worker", c_char_p),
        ("message", c_char_p),
        ("failed_rank", c_size_t),
        ("failed_ranks", c_size_t),
    ]


class GpuMemory(SizedStruct):
    """treadle_gpu_memory"""

    _fields_ = [
        ("total_bytes", c_uint64),
        ("free_bytes", c_uint64),
        ("pool_bytes", c_uint64),
        ("is_attributed", c_int),
        ("context_bytes", c_uint64),
        ("executor_bytes", c_uint64),
        ("other_bytes", c_uint64),
        ("unattributed_bytes", c_uint64),
    ]


class Host(SizedStruct):
    """treadle_host_info"""

    _fields_ = [
        ("name", c_char_p),
        ("allocation", c_char_p),
        ("worker_count", c_uint64),
        ("cpus", c_uint64),
        ("held_cpus", c_uint64),
        ("memory", c_uint64),
        ("held_memory", c_uint64),
        ("disk_limit", c_uint64),
        ("disk_bytes", c_uint64),
    ]


class Worker(SizedStruct):
    """treadle_worker_info"""

    _fields_ = [
        ("name", c_char_p),
        ("device", c_char_p),
        ("address", c_char_p),
        ("is_gpu", c_int),
        ("memory_limit", c_uint64),
        ("pool_bytes", c_uint64),
        ("quarantined_bytes", c_uint64),
        ("buffer_count", c_uint64),
        ("buffer_bytes", c_uint64),
        ("task_count", c_uint64),
        ("peak_bytes", c_uint64),
        ("host_bytes", c_uint64),
        ("disk_bytes", c_uint64),
        ("problem", c_char_p),
        ("host", c_char_p),
        ("state", c_char_p),
        ("reason", c_char_p),
        ("ended_count", c_uint64),
        ("busy_ns", c_uint64),
        ("gpu_load", c_int),
        ("host_limit", c_uint64),
        ("warning", c_char_p),
        ("gpu_memory", POINTER(GpuMemory)),
        ("host_info", POINTER(Host)),
        ("cpus", c_uint64),
        ("concurrency", c_uint64),
        ("cpu_task_count", c_uint64),
        ("cpu_busy_ns", c_uint64),
        ("waiting_count", c_uint64),
    ]


class Link(SizedStruct):
    """treadle_link_info"""

    _fields_ = [
        ("source", c_char_p),
        ("target", c_char_p),
        ("transport", c_char_p),
        ("detail", c_char_p),
        ("is_slow", c_int),
    ]


class Name(SizedStruct):
    """treadle_name_info"""

    _fields_ = [("name", c_char_p), ("size", c_uint64)]


class Actor(SizedStruct):
    """treadle_actor_info"""

    _fields_ = [
        ("id", c_uint64),
        ("name", c_char_p),
        ("published_as", c_char_p),
        ("state", c_char_p),
        ("cause", c_char_p),
        ("worker", c_char_p),
        ("call_count", c_uint64),
        ("restarts_left", c_uint64),
        ("is_generator", c_int),
        ("if_drained", c_char_p),
    ]


class Cluster(SizedStruct):
    """treadle_cluster"""

    _fields_ = [
        ("worker_count", c_size_t),
        ("workers", POINTER(POINTER(Worker))),
        ("link_count", c_size_t),
        ("links", POINTER(POINTER(Link))),
        ("task_count", c_uint64),
        ("buffer_count", c_uint64),
        ("name_count", c_size_t),
        ("names", POINTER(POINTER(Name))),
        ("host_count", c_size_t),
        ("hosts", POINTER(POINTER(Host))),
        ("actor_count", c_size_t),
        ("actors", POINTER(POINTER(Actor))),
        ("group_count", c_size_t),
        ("groups", c_void_p),
    ]


class Definition(ctypes.Structure):
    """struct treadle_python_definition"""

    _fields_ = [
        ("name", c_char_p),
        ("interpreter", c_char_p),
        ("import_path", c_char_p),
        ("program", c_char_p),
        ("closure", c_char_p),
        ("program_size", c_size_t),
        ("closure_size", c_size_t),
        ("generation", c_uint64),
        ("hash_seed", c_uint64),
        ("owner", c_uint64),
        ("has_gpu_inputs", c_bool),
    ]


# The library calls this now and then during a wait, and gives up the wait once it returns true.
InterruptCheck = ctypes.CFUNCTYPE(c_bool)

_status, _pointer, _text, _size, _timeout = c_int, c_void_p, c_char_p, c_size_t, c_int64

_SIGNATURES: _ffi.Signatures = {
    "treadle_error": (_text,),
    "treadle_disconnect": (None, _pointer),
    "treadle_load_with": (_status, _pointer, _text, _text, _pointer, _pointer),
    "treadle_load_kernel": (_status, _pointer, _pointer, _pointer),
    "treadle_submit": (_status, _pointer, _pointer, _pointer),
    "treadle_wait_all": (_status, _pointer, _pointer, _size, _timeout),
    "treadle_wait_any": (_status, _pointer, _pointer, _size, _timeout, _pointer),
    "treadle_cancel": (_status, _pointer, _pointer),
    "treadle_explain": (_status, _pointer, _pointer, _text, _size, _timeout),
    "treadle_next_notice": (_status, _pointer, _text, _size, _timeout),
    "treadle_lock": (_status, _pointer, _text, _timeout, _pointer),
    "treadle_put_with": (_status, _pointer, _pointer, _size, _pointer, _pointer),
    "treadle_get_part": (_status, _pointer, _pointer, _pointer, _size, _pointer, _timeout),
    "treadle_describe": (_status, _pointer, _pointer, _pointer, _timeout),
    "treadle_id": (c_uint64, _pointer),
    "treadle_publish": (_status, _pointer, _pointer, _text, _timeout),
    "treadle_lookup": (_status, _pointer, _text, _pointer, _timeout),
    "treadle_unpublish": (_status, _pointer, _text, _timeout),
    "treadle_attach": (_status, _pointer, _text, _size, _pointer),
    "treadle_keep_actor": (_status, _pointer, _pointer),
    "treadle_next_item": (_status, _pointer, _timeout, _pointer),
    "treadle_generator_stop": (None, _pointer),
    "treadle_generator_free": (None, _pointer),
    "treadle_inspect": (_status, _pointer, _size, _timeout, _pointer),
    "treadle_cluster_free": (None, _pointer),
    "treadle_drain": (_status, _pointer, _text, _timeout),
    "treadle_python_connect": (_status, _pointer, c_ulong, InterruptCheck, _pointer),
    "treadle_python_hang_up": (None, _pointer),
    "treadle_python_define": (_status, _pointer, _pointer, _pointer),
    "treadle_python_submit": (_status, _pointer, _pointer, _pointer, _text, _size, _pointer),
    "treadle_python_is_nested": (c_bool, _pointer),
    "treadle_python_start_actor": (_status, *[_pointer] * 3, _text, _pointer, _pointer),
    "treadle_python_generate": (_status, *[_pointer] * 3, _text, _pointer, _size, _pointer),
    "treadle_python_peek": (c_int, _pointer, c_uint64, _timeout, _pointer),
    "treadle_python_peek_many": (_size, _pointer, _size, c_uint64, _timeout, _pointer),
    "treadle_python_detail": (_pointer, _pointer, _pointer),
    "treadle_python_watch": (None, _pointer),
    "treadle_python_take_ended": (_size, _pointer, _pointer, _size, _timeout),
    "treadle_python_parse_size": (_status, _text, _pointer),
    "treadle_python_copy": (_status, _pointer, _pointer, _pointer, _size, _pointer),
}


@cache
def load() -> ctypes.CDLL:
    """Returns the library, which the first call loads."""
    return _ffi.load(_paths.library(), _SIGNATURES)


@cache
def release_function() -> Any:
    """Returns a treadle_release() that keeps the GIL, so no thread can disconnect while it runs."""
    return ctypes.PYFUNCTYPE(None, _pointer, _pointer)(("treadle_release", load()))


def c_array(item_type: Any, items: Sequence[object]) -> Any:
    """Returns the items as a C array, or None, which ctypes passes as NULL, if there are none."""
    return (item_type * len(items))(*items) if items else None


def c_string(value: str) -> bytes:
    """Encodes a str for C. A NUL in it is refused, because C would ignore the rest."""
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {value!r}")
    if "\0" in value:
        raise ValueError(f"{value!r} contains a NUL")
    return value.encode(errors="surrogateescape")
