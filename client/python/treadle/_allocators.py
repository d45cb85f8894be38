"""Makes CuPy, PyTorch and RMM allocate GPU memory from the worker's pool, in an executor.

Their arrays then count against the worker's memory limit, and a result can be published with no
copy. Each library's allocator is replaced at the moment that a task imports the library.
"""

import ctypes
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from treadle._import_hooks import when_imported


class PoolAllocation:
    """Owns some memory of the pool, and frees it when this object is dropped."""

    __slots__ = ("_address", "_free", "__weakref__")

    def __init__(self, address: int, free: Callable[[int], None]) -> None:
        self._address = address
        self._free = free

    def __del__(self) -> None:
        self._free(self._address)


def _allocate(library: ctypes.CDLL, size: int, stream: int) -> int:
    address: int | None = library.treadle_executor_allocate(size, stream)
    if not address:
        raise MemoryError(f"the worker's pool has no {size} bytes to give, or no task is running")
    return address


def _install_in_cupy(cupy: Any, library: ctypes.CDLL) -> None:
    cuda = cupy.cuda

    def allocate(size: int) -> Any:
        address = _allocate(library, size, cuda.get_current_stream().ptr)
        owner = PoolAllocation(address, library.treadle_executor_free)
        return cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, 0), 0)

    cuda.set_allocator(allocate)


def _install_in_torch(torch: Any, library: ctypes.CDLL) -> None:
    memory = torch.cuda.memory
    memory.change_current_allocator(
        memory.CUDAPluggableAllocator(library._name, "treadle_torch_allocate", "treadle_torch_free")
    )


def _install_in_rmm(rmm: Any, library: ctypes.CDLL) -> None:
    def allocate(size: int, stream: Any) -> int:
        return _allocate(library, size, stream.__cuda_stream__()[1])

    def free(address: int, size: int, stream: Any) -> None:
        library.treadle_executor_free(address)

    rmm.mr.set_current_device_resource(rmm.mr.CallbackMemoryResource(allocate, free))


_INSTALLERS = {"cupy": _install_in_cupy, "torch": _install_in_torch, "rmm": _install_in_rmm}


def parse_names(names: Iterable[str]) -> tuple[str, ...]:
    """Checks a client's `allocators`, which is one name or several, and returns it as a tuple."""
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        if name not in _INSTALLERS:
            raise ValueError(f"allocators are among {', '.join(_INSTALLERS)}, and {name!r} is not")
    return names


def install(names: Iterable[str], library: ctypes.CDLL) -> None:
    """Arranges for the libraries with these names to use the pool, without importing them."""
    for name in names:
        when_imported(name, partial(_INSTALLERS[name], library=library))
