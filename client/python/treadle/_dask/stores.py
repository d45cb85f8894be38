"""Writes one chunk for da.store(), on a worker.

store_chunk() takes the place of Dask's load_store_chunk() in a task. It refuses a write that would
be lost, and takes a lock where two tasks could write to the same chunk of a Zarr array.
"""

import os
from typing import Any

from dask.array.core import fuse_slice, load_store_chunk

from treadle._dask.client_only import ZARR_FOLDER_STORES, is_shared_target, is_zarr
from treadle._errors import TreadleError
from treadle._lock import Lock

_ZARR_METADATA_FILES = "zarr.json", ".zarray"


def _is_in_memory(target: object) -> bool:
    if is_zarr(target):
        return type(getattr(target, "store", None)).__name__ in ("MemoryStore", "KVStore")
    if getattr(target, "_mmap", None) is not None:  # a np.memmap, which writes to its file
        return False
    return hasattr(target, "__array_interface__") or hasattr(target, "__cuda_array_interface__")


def _require_visible(array: Any) -> None:
    """Raises if a Zarr array is in a folder that this worker does not see.

    Zarr would otherwise create the folder, on a disk where nobody will look for the data.
    """
    store = array.store
    if type(store).__name__ in ZARR_FOLDER_STORES:
        folder = os.path.join(getattr(store, "root", None) or store.path, array.path)
        if not any(os.path.exists(os.path.join(folder, name)) for name in _ZARR_METADATA_FILES):
            raise TreadleError(
                f"this worker does not see the Zarr array in {folder}, so its writes would be "
                "lost; put the array on a file system that the client and the workers share"
            )


def _covers_whole_chunks(array: Any, index: object) -> bool:
    """Whether `index` selects only whole chunks of a Zarr array, or whole shards if it has any."""
    if not isinstance(index, tuple):
        return False
    chunk_shape = getattr(array, "shards", None) or array.chunks
    for selection, chunk_size, extent in zip(index, chunk_shape, array.shape, strict=False):
        if chunk_size <= 1:
            continue
        if not isinstance(selection, slice):
            return False
        start, stop, step = selection.indices(extent)
        starts_on_boundary = start % chunk_size == 0
        stops_on_boundary = stop % chunk_size == 0 or stop == extent
        if step != 1 or not starts_on_boundary or not stops_on_boundary:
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
    """Makes the checks, and then calls Dask's load_store_chunk(), whose parameters it has."""
    if is_shared_target(target):
        _require_visible(target)
        if region and index:
            selection = fuse_slice(region, index)
        else:
            selection = region or index
        # To write part of a chunk, Zarr reads the chunk and writes it back. Without a lock, that
        # could undo another task's write to the rest of the chunk.
        if not lock and not _covers_whole_chunks(target, selection):
            lock = Lock(f"zarr:{getattr(target, 'store_path', target.path)}")
    elif _is_in_memory(target) and not return_stored:
        raise TreadleError(
            f"the target of store() is a task's result, in memory ({type(target).__name__}), so "
            "each write would go to a copy of it; pass the target itself, and not a Delayed"
        )
    return load_store_chunk(chunk, target, index, region, lock, return_stored, **others)
