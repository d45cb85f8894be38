"""Puts the elements of a GPU array in row-major order in host memory.

A view that fills most of the GPU leaves no room for a contiguous copy beside it. The libraries make
such a copy even on the way to the host, so the view is brought over in pieces.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

_LARGEST_PIECE = 64 << 20


def copy_in_pieces(host: Any, array: Any, copy: Callable[[Any, Any], object]) -> None:
    """Calls copy(host_piece, array_piece) for small pieces. Each host piece is contiguous."""
    if array.nbytes <= _LARGEST_PIECE:
        copy(host, array)
        return
    axis = next(axis for axis, extent in enumerate(array.shape) if extent > 1)
    middle = array.shape[axis] // 2
    for half in slice(middle), slice(middle, None):
        index = (slice(None),) * axis + (half,)
        copy_in_pieces(host[index], array[index], copy)


def stage_cupy(array: Any) -> Any:
    """Returns a NumPy array."""
    host = import_module("numpy").empty(array.shape, array.dtype)
    copy_in_pieces(host, array, lambda to, piece: piece.get(out=to))
    return host


def stage_torch(tensor: Any) -> Any:
    """Returns a CPU tensor."""
    host = tensor.new_empty(tensor.shape, device="cpu")
    copy_in_pieces(host, tensor, lambda to, piece: to.copy_(piece))
    return host
