"""Has array libraries allocate from the worker's pool, each from the moment that it is imported."""

import ctypes
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from treadle._imports import when_imported


class Piece:
    """Of the pool, for as long as this lives."""

    __slots__ = ("_address", "_free", "__weakref__")

    def __init__(self, address: int, free: Callable[[int], None]) -> None:
        self._address = address
        self._free = free

    def __del__(self) -> None:
        self._free(self._address)


def _allocate(library: ctypes.CDLL, size: int, stream: int) -> int:
    address: int | None = library.treadle_python_allocate(size, stream)
    if not address:
        raise MemoryError(f"the worker's pool has no {size} bytes to give, or no task is running")
    return address


def _switch_cupy(cupy: Any, library: ctypes.CDLL) -> None:
    cuda = cupy.cuda

    def allocate(size: int) -> Any:
        address = _allocate(library, size, cuda.get_current_stream().ptr)
        owner = Piece(address, library.treadle_python_free)
        return cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, 0), 0)

    cuda.set_allocator(allocate)


def _switch_torch(torch: Any, library: ctypes.CDLL) -> None:
    memory = torch.cuda.memory
    memory.change_current_allocator(
        memory.CUDAPluggableAllocator(library._name, "treadle_torch_allocate", "treadle_torch_free")
    )


def _switch_rmm(rmm: Any, library: ctypes.CDLL) -> None:
    def allocate(size: int, stream: Any) -> int:
        return _allocate(library, size, stream.__cuda_stream__()[1])

    def free(address: int, size: int, stream: Any) -> None:
        library.treadle_python_free(address)

    rmm.mr.set_current_device_resource(rmm.mr.CallbackMemoryResource(allocate, free))


_SWITCHES = {"cupy": _switch_cupy, "torch": _switch_torch, "rmm": _switch_rmm}


def check(names: Iterable[str]) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        if name not in _SWITCHES:
            raise ValueError(f"allocators are among {', '.join(_SWITCHES)}, and {name!r} is not")
    return names


def switch(names: Iterable[str], library: ctypes.CDLL) -> None:
    """Importing a library takes seconds, so that is left to the tasks that need it."""
    for name in names:
        when_imported(name, partial(_SWITCHES[name], library=library))
