"""Knows what cannot leave the client, such as an open file, and which calls must come to it."""

import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

# Where the functions are that Dask and xarray read and write with.
_IO_MODULES = "dask.bag.", "dask.bytes.", "dask.dataframe.io.", "xarray.backends."
_ARRAY_IO = frozenset(
    {"getter", "getter_inline", "getter_nofancy", "load_chunk", "load_store_chunk"}
)
_TARGET_POSITIONS = {"load_chunk": 1, "load_store_chunk": 2}


def does_io(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    module = getattr(function, "__module__", None)
    if module == "dask.array.core":
        return getattr(function, "__name__", None) in _ARRAY_IO
    if module == "dask.bag.core":  # where the others call the user's functions
        return getattr(function, "__name__", None) == "_to_textfiles_chunk"
    return isinstance(module, str) and module.startswith(_IO_MODULES)


def makes_container(function: object) -> bool:
    """Whether it only gathers its arguments into a list, say, for another call."""
    return getattr(function, "__module__", None) == "dask._task_spec"


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_bound(value: Any) -> bool:
    """Whether it can be pickled, although its copy would not reach the same data."""
    if not hasattr(type(value), "close") and not hasattr(type(value), "open"):
        return False  # as for most objects, and quickly
    if _is_a(value, "fsspec.spec", "AbstractFileSystem"):
        if _is_a(value, "fsspec.archive", "AbstractArchiveFileSystem"):
            return getattr(value, "mode", "r") != "r"
        inner = vars(value).get("fs") or vars(value).get("sync_fs")
        return _is_a(value, "fsspec.implementations.memory", "MemoryFileSystem") or is_bound(inner)
    if _is_a(value, "xarray.backends.file_manager", "CachingFileManager"):
        return value._mode in ("w", "a", "r+")
    return _is_a(value, "zarr.storage", "ZipStore") and not getattr(value, "read_only", False)


def _names_memory(values: Iterable[object]) -> bool:
    return any(
        type(value) is str
        and (
            value.startswith("memory://")
            or (value.startswith("sqlite") and (":memory:" in value or "mode=memory" in value))
        )
        for value in values
    )


def target_in(args: list[Any]) -> object:
    """That of a call of da.store's, whose function comes first. Otherwise None."""
    position = _TARGET_POSITIONS.get(getattr(args[0], "__name__", ""), len(args))
    return args[position] if position < len(args) and does_io(args[0]) else None


def is_for_client(args: list[Any], kwargs: dict[str, Any], computed: tuple[type, ...]) -> bool:
    """Whether a call that does I/O could miss its data elsewhere. `computed` stand for results."""
    target = target_in(args)
    if target is None:
        return _names_memory((*args, *kwargs.values()))
    from treadle._dask import stores

    return not isinstance(target, computed) and not stores.is_shared(target)
