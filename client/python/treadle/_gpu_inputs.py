"""The option `gpu_inputs`, with which a task gets its host arrays as GPU arrays.

The worker copies an input that is a single array to the GPU ahead of the task, and the executor
then only has to read it as the right type. Other arrays are copied when the task starts.
"""

from collections.abc import Callable
from typing import Any

from treadle import _arrays
from treadle._arrays import ArraySpec, Region, Tag

# For each value of the option, the tag of the arrays that the task gets.
TAGS = {None: None, "cupy": Tag.CUPY, "torch": Tag.TORCH_GPU}

_HOST_TAGS = Tag.PLAIN, Tag.NUMPY, Tag.TORCH_CPU


def applies_to(spec: ArraySpec) -> bool:
    """Whether it is a host array of numbers. A GPU cannot hold strings or dates."""
    return spec.tag in _HOST_TAGS and isinstance(spec.dtype, str)


class _Mover:
    """Replaces the host arrays in a task's arguments. Objects that were identical remain so."""

    def __init__(self, copy_as_gpu_array: Callable[[Region], object]) -> None:
        self._copy_as_gpu_array = copy_as_gpu_array
        # By id: an object, which is held so that no other gets that id, and what replaces it.
        self._seen: dict[int, tuple[object, object]] = {}

    def move(self, value: Any) -> Any:
        """Returns what replaces the value. Lists and dicts are changed in place."""
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        moved = value
        if isinstance(value, list | dict):
            self._seen[id(value)] = value, value  # it may contain itself
            for key in value if isinstance(value, dict) else range(len(value)):
                if (item := self.move(value[key])) is not value[key]:
                    value[key] = item
        elif type(value) is tuple:
            moved = tuple(map(self.move, value))
        elif isinstance(value, tuple) and hasattr(value, "_make"):
            moved = value._make(map(self.move, value))
        else:
            region = _arrays.region_of(value) if _arrays.is_host_array(value) else None
            if not (region and region.spec and applies_to(region.spec)):
                return value
            if _arrays.needs_gradient(value):
                return value  # a copy would not collect the gradient
            moved = self._copy_as_gpu_array(region)
        self._seen[id(value)] = value, moved
        return moved


def move_arrays(value: Any, copy_as_gpu_array: Callable[[Region], object]) -> Any:
    """Returns the value with copies in place of the host arrays in its tuples, lists and dicts."""
    return _Mover(copy_as_gpu_array).move(value)
