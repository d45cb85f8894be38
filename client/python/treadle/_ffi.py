"""The ctypes helpers that the bindings of libtreadle and of libtreadle-executor both use."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

# For each C function by name, the type of its result followed by the types of its parameters.
Signatures = Mapping[str, tuple[Any, ...]]

# A value of up to this many bytes travels inside the scheduler's messages, and needs no fetch.
INLINE_LIMIT = 1024


def load(path: str, signatures: Signatures) -> ctypes.CDLL:
    """Loads a C library and declares its functions. They release the GIL while they run."""
    library = ctypes.CDLL(path)
    for name, (result, *parameters) in signatures.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = parameters
    return library


class SizedStruct(ctypes.Structure):
    """A struct of the C API whose first field is its own size, so that the API can add fields."""

    _fields_ = [("struct_size", c_size_t)]

    def __init__(self, **fields: object) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


class Layout(SizedStruct):
    """treadle_layout: the element type, shape and strides of the array in a buffer."""

    _fields_ = [
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("ndim", c_uint32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("tag", c_uint64),
    ]


def address_of(memory: memoryview) -> int:
    """Returns the address of contiguous memory. Unlike ctypes, it accepts read-only memory."""
    view = (ctypes.c_void_p * 16)()  # room for a Py_buffer, whose first field is the address
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(memory), view, 0)
    address = view[0] or 0
    ctypes.pythonapi.PyBuffer_Release(view)
    return address
