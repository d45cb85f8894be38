"""A stand-in for the parts of CuPy that Treadle uses.

It works with the stand-in CUDA driver, whose GPU memory is really host memory, so NumPy can use it.
"""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

import numpy
from numpy import dtype

__all__ = ["cuda", "dtype", "full", "is_available", "ndarray"]


class ndarray(numpy.ndarray):
    device = nullcontext()

    def __new__(cls, shape, dtype, pointer, strides=None):
        memory = (ctypes.c_char * (1 << 40)).from_address(pointer.ptr)
        memory.owner = pointer
        return super().__new__(cls, shape, dtype, memory, 0, strides)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


def full(count, value, kind):
    array = ndarray(count, kind, cuda.alloc(count * dtype(kind).itemsize))
    array.fill(value)
    return array


def is_available():
    return True


cuda = SimpleNamespace(
    UnownedMemory=lambda ptr, size, owner, device: SimpleNamespace(ptr=ptr, owner=owner),
    MemoryPointer=lambda memory, offset: SimpleNamespace(ptr=memory.ptr + offset, memory=memory),
    Device=lambda index: nullcontext(),
    get_current_stream=lambda: SimpleNamespace(ptr=0),
    set_allocator=lambda allocator: setattr(cuda, "alloc", allocator),
)
