"""da.store's targets: which of them a worker can write to, and how it does so."""

import os
from typing import Any

from dask.array.core import fuse_slice, load_store_chunk

from treadle._errors import TreadleError
from treadle._lock import Lock

_FOLDER_STORES = frozenset({"LocalStore", "DirectoryStore", "NestedDirectoryStore"})
_REMOTE_STORES = frozenset({"FsspecStore", "FSStore", "ObjectStore"})
_METADATA = "zarr.json", ".zarray"


def _is_zarr(value: object) -> bool:
    return type(value).__module__.startswith("zarr.")


def is_shared(target: Any) -> bool:
    """Whether it is known that what is written to a copy of it is written to it."""
    store: Any = getattr(target, "store", None) if _is_zarr(target) else None
    if not _is_zarr(store) or type(store).__name__ not in _FOLDER_STORES | _REMOTE_STORES:
        return False
    return type(getattr(store, "store", None)).__name__ != "MemoryStore"  # obstore's


def _is_in_memory(target: object) -> bool:
    if _is_zarr(target):
        return type(getattr(target, "store", None)).__name__ in ("MemoryStore", "KVStore")
    if getattr(target, "_mmap", None) is not None:
        return False
    return hasattr(target, "__array_interface__") or hasattr(target, "__cuda_array_interface__")


def _require_visible(array: Any) -> None:
    """Zarr would make the folder anew, on a disk where nobody will look for it."""
    store = array.store
    if type(store).__name__ in _FOLDER_STORES:
        folder = os.path.join(getattr(store, "root", None) or store.path, array.path)
        if not any(os.path.exists(os.path.join(folder, name)) for name in _METADATA):
            raise TreadleError(
                f"this worker does not see the Zarr array in {folder}, so its writes would be "
                "lost; put the array on a file system that the client and the workers share"
            )


def _covers_whole_chunks(array: Any, index: object) -> bool:
    if not isinstance(index, tuple):
        return False
    grains = getattr(array, "shards", None) or array.chunks
    for part, grain, extent in zip(index, grains, array.shape, strict=False):
        if not isinstance(part, slice):
            if grain == 1:
                continue
            return False
        start, stop, step = part.indices(extent)
        if grain > 1 and (step != 1 or start % grain or (stop % grain and stop != extent)):
            return False
    return True


def store_chunk(
    chunk: object,
    target: Any,
    index: Any,
    region: Any,
    lock: object,
    return_stored: bool,
    **others: Any,
) -> object:
    """Dask's load_store_chunk(), in a task."""
    if is_shared(target):
        _require_visible(target)
        place = fuse_slice(region, index) if region and index else region or index
        # Zarr reads a chunk to write a part of it, which would undo another task's write.
        if not lock and not _covers_whole_chunks(target, place):
            lock = Lock(f"zarr:{getattr(target, 'store_path', target.path)}")
    elif _is_in_memory(target) and not return_stored:
        raise TreadleError(
            f"the target of store() is a task's result, in memory ({type(target).__name__}), so "
            "each write would go to a copy of it; pass the target itself, and not a Delayed"
        )
    return load_store_chunk(chunk, target, index, region, lock, return_stored, **others)
