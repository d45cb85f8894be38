"""Has array libraries allocate from the worker's pool, each from the moment that it is imported."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _Piece:
    """Of the pool, for as long as this lives."""

    __slots__ = ("_address", "_free")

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
        owner = _Piece(address, library.treadle_python_free)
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


class _Hook(MetaPathFinder, Loader):
    """Switches a library once it has been imported. That takes seconds, so it is left to tasks."""

    def __init__(self, name: str, library: ctypes.CDLL) -> None:
        self._name = name
        self._library = library
        self._is_finding = False
        self._loader: Any = None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            self._loader, spec.loader = spec.loader, self
        return spec

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _SWITCHES[self._name](module, self._library)


def switch(names: Iterable[str], library: ctypes.CDLL) -> None:
    for name in names:
        if name in sys.modules:
            _SWITCHES[name](sys.modules[name], library)
        else:
            sys.meta_path.insert(0, _Hook(name, library))
