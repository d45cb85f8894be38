"""What the bindings of the client's library and of the executor's share."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

# The result's type, and then the parameters'.
Signatures = Mapping[str, tuple[Any, ...]]

INLINE_LIMIT = 1024


def load(path: str, signatures: Signatures) -> ctypes.CDLL:
    """Its functions release the GIL."""
    library = ctypes.CDLL(path)
    for name, (result, *parameters) in signatures.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = parameters
    return library


class Growable(ctypes.Structure):
    """A struct of the C API that starts with its own size."""

    _fields_ = [("struct_size", c_size_t)]

    def __init__(self, **fields: object) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


class Layout(Growable):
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
    """Of contiguous memory, even if that is read-only."""
    view = (ctypes.c_void_p * 16)()  # a Py_buffer, which starts with the address
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(memory), view, 0)
    address = view[0] or 0
    ctypes.pythonapi.PyBuffer_Release(view)
    return address
