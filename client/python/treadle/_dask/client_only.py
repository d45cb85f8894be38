"""Recognises the values that cannot leave the client, and the calls that must be made there.

Some objects can be pickled although their copies would not reach the same data. A write to a copy
of an array, or of a file system in memory, would be silently lost. This module knows such objects,
and the functions with which Dask and xarray read and write. It imports none of their libraries.
"""

import sys
from functools import partial
from typing import Any

# The functions that read and write: all those in these modules, and these of dask.array.core.
_IO_MODULE_PREFIXES = "dask.bag.", "dask.bytes.", "dask.dataframe.io.", "xarray.backends."
_ARRAY_IO_FUNCTIONS = frozenset(
    {"getter", "getter_inline", "getter_nofancy", "load_chunk", "load_store_chunk"}
)

# The position of da.store()'s target in a call of each function that takes one. Position 0 is the
# function itself.
_TARGET_POSITIONS = {"load_chunk": 1, "load_store_chunk": 2}

# The Zarr stores that every process can write to, by the names of their classes.
ZARR_FOLDER_STORES = frozenset({"LocalStore", "DirectoryStore", "NestedDirectoryStore"})
_ZARR_SHARED_STORES = ZARR_FOLDER_STORES | {"FsspecStore", "FSStore", "ObjectStore"}


def does_io(function: Any) -> bool:
    """Whether this is one of the functions with which Dask or xarray reads or writes."""
    while isinstance(function, partial):
        function = function.func
    module = getattr(function, "__module__", None)
    if module == "dask.array.core":
        return getattr(function, "__name__", None) in _ARRAY_IO_FUNCTIONS
    if module == "dask.bag.core":  # this module's other functions call the user's
        return getattr(function, "__name__", None) == "_to_textfiles_chunk"
    return isinstance(module, str) and module.startswith(_IO_MODULE_PREFIXES)


def makes_container(function: object) -> bool:
    """Whether the function only gathers its arguments for another call, into a list or the like."""
    return getattr(function, "__module__", None) == "dask._task_spec"


def _is_instance(value: object, module: str, class_name: str) -> bool:
    """Does what isinstance() does, for a class whose module may not have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def is_tied_to_process(value: Any) -> bool:
    """Whether a copy of the object, in another process, would not reach the same data."""
    if not hasattr(type(value), "close") and not hasattr(type(value), "open"):
        return False  # a quick way out for most objects
    if _is_instance(value, "fsspec.spec", "AbstractFileSystem"):
        if _is_instance(value, "fsspec.archive", "AbstractArchiveFileSystem"):
            return getattr(value, "mode", "r") != "r"
        if _is_instance(value, "fsspec.implementations.memory", "MemoryFileSystem"):
            return True
        wrapped = vars(value).get("fs") or vars(value).get("sync_fs")
        return is_tied_to_process(wrapped)
    if _is_instance(value, "xarray.backends.file_manager", "CachingFileManager"):
        return value._mode in ("w", "a", "r+")
    if _is_instance(value, "zarr.storage", "ZipStore"):
        return not getattr(value, "read_only", False)
    return False


def _is_memory_url(value: object) -> bool:
    """Whether the value is the URL of an fsspec file, or an SQLite database, in memory."""
    if type(value) is not str:
        return False
    if value.startswith("sqlite"):
        return ":memory:" in value or "mode=memory" in value
    return value.startswith("memory://")


def is_zarr(value: object) -> bool:
    return type(value).__module__.startswith("zarr.")


def is_shared_target(target: Any) -> bool:
    """Whether writing to a copy of this target of da.store() is known to write to the target."""
    store: Any = getattr(target, "store", None) if is_zarr(target) else None
    if not is_zarr(store) or type(store).__name__ not in _ZARR_SHARED_STORES:
        return False
    wrapped = getattr(store, "store", None)  # an ObjectStore may wrap obstore's store in memory
    return type(wrapped).__name__ != "MemoryStore"


def store_target(args: list[Any]) -> object:
    """Returns the target of a call that da.store() has made, or None for any other call.

    `args` has the function, and then its positional arguments.
    """
    function = args[0]
    position = _TARGET_POSITIONS.get(getattr(function, "__name__", ""))
    if position is None or position >= len(args) or not does_io(function):
        return None
    return args[position]


def io_needs_client(
    args: list[Any], kwargs: dict[str, Any], result_types: tuple[type, ...]
) -> bool:
    """Whether a call that reads or writes might reach the wrong data if a worker made it.

    `args` has the function, and then its positional arguments. An argument of one of `result_types`
    stands for the result of another call. A target that is such a result is left to the workers.
    """
    target = store_target(args)
    if target is None:
        return any(map(_is_memory_url, (*args, *kwargs.values())))
    return not isinstance(target, result_types) and not is_shared_target(target)
