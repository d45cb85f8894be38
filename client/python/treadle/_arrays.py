"""Converts NumPy, CuPy and PyTorch arrays to plain memory, and back.

region_of() takes an array apart into a Region: contiguous memory, with an ArraySpec that says how
to read it. wrap_host_memory() and wrap_gpu_memory() build an array over such memory, with no copy.

Arrays are recognised by the names of their types, so no library is imported until one of its arrays
has to be built.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from treadle._ffi import Layout


class Tag:
    """The values of a layout's `tag`, which says what Python value a buffer stands for.

    Saved values contain these numbers, so they must never change.
    """

    PLAIN = 0  # an array from a C task
    PICKLE = 1
    BYTES = 2
    PARTS = 3  # a pickle, together with the arrays that it refers to
    NUMPY = 4
    CUPY = 5
    TORCH_CPU = 6
    TORCH_GPU = 7
    HANDLE = 8  # an actor's


# DLPack's codes for the kinds of element. A layout uses the same codes.
_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL = 0, 1, 2, 4, 5, 6

# The code and the bits of each type that DLPack has, under the name that the libraries give it.
_DLPACK_TYPES = {
    **{f"int{bits}": (_INT, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (_UINT, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (_FLOAT, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (_COMPLEX, bits) for bits in (64, 128)},
    "bfloat16": (_BFLOAT, 16),
    "bool": (_BOOL, 8),
}
_DLPACK_NAMES = {code_and_bits: name for name, code_and_bits in _DLPACK_TYPES.items()}
_CODES_OF_NUMPY_KINDS = {"i": _INT, "u": _UINT, "f": _FLOAT, "c": _COMPLEX, "b": _BOOL}

# A broadcast array of up to this many bytes is expanded, so that a task can write to it. A larger
# one keeps its zero strides, and so stays small.
_LARGEST_EXPANDED = 64 << 10

# Host memory of up to this many bytes is allocated as a bytearray, even if NumPy is loaded.
_LARGEST_BYTEARRAY = 4096

_LARGEST_PIECE = 64 << 20


def _broadcast_axes(shape: Sequence[int], strides: Sequence[int]) -> list[bool]:
    """Returns, for each axis, whether the array repeats the same memory along it."""
    return [stride == 0 and extent > 1 for extent, stride in zip(shape, strides, strict=True)]


class ArraySpec(NamedTuple):
    """How to read some bytes as an array. It is the Python form of a treadle_layout.

    Saved values contain these fields as a plain tuple, so their order must never change.
    """

    tag: int
    dtype: Any  # the type's name if DLPack has the type, or else the library's own dtype object
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None for row-major order

    @property
    def is_on_gpu(self) -> bool:
        return self.tag in (Tag.CUPY, Tag.TORCH_GPU)

    @property
    def is_broadcast(self) -> bool:
        """Whether several of the array's elements share the same memory."""
        return self.strides is not None and any(_broadcast_axes(self.shape, self.strides))

    def layout(self) -> Layout:
        """Returns the treadle_layout. The element type must be one that DLPack has."""
        int_per_axis = ctypes.c_int64 * len(self.shape)
        code, bits = _DLPACK_TYPES[self.dtype]
        return Layout(
            code=code,
            bits=bits,
            ndim=len(self.shape),
            shape=int_per_axis(*self.shape) if self.shape else None,
            strides=int_per_axis(*self.strides) if self.strides else None,
            tag=self.tag,
        )


def spec_of_bytes(tag: int, size: int) -> ArraySpec:
    return ArraySpec(tag, "uint8", (size,), None)


def spec_of_layout(layout: Layout) -> ArraySpec:
    """Converts a treadle_layout. If its elements are vectors, their lanes become a last axis."""
    dtype = _DLPACK_NAMES.get((layout.code, layout.bits))
    if dtype is None:
        raise TypeError(f"Python has no type for DLPack's {layout.code} of {layout.bits} bits")
    shape = tuple(layout.shape[: layout.ndim])
    strides = tuple(layout.strides[: layout.ndim]) if layout.strides else None
    if layout.lanes > 1:
        shape += (layout.lanes,)
        if strides:
            strides = (*(stride * layout.lanes for stride in strides), 1)
    return ArraySpec(layout.tag, dtype, shape, strides)


# ---- From arrays to memory ----


class Region(NamedTuple):
    """Contiguous host or GPU memory, which stays valid while `owner` lives.

    A view that fills most of the GPU leaves no room for a contiguous copy. Its region then has no
    address: `owner` is the view, and pieces() copies a little of it at a time with `copy_piece`.
    """

    spec: ArraySpec | None  # None for raw bytes, such as a buffer that an object gave to pickle
    address: int
    size: int
    owner: object
    stream: int = 0  # the CUDA stream whose work must end before the memory is read
    copy_piece: "Callable[[Any], Region] | None" = None

    def view(self) -> memoryview:
        """Returns a view of a region in host memory. The view does not keep `owner` alive."""
        return memoryview((ctypes.c_char * self.size).from_address(self.address))

    @property
    def is_on_gpu(self) -> bool:
        return self.spec is not None and self.spec.is_on_gpu

    def pieces(self) -> "Iterable[Region]":
        """Returns the region's memory, in order, as regions that each have an address."""
        return map(self.copy_piece, _split(self.owner)) if self.copy_piece else (self,)


def _split(array: Any) -> Iterator[Any]:
    """Yields small views of an array, whose elements follow one another in row-major order."""
    if array.nbytes <= _LARGEST_PIECE:
        yield array
        return
    axis = next(axis for axis, extent in enumerate(array.shape) if extent > 1)
    middle = array.shape[axis] // 2
    for half in slice(middle), slice(middle, None):
        yield from _split(array[(slice(None),) * axis + (half,)])


def _column_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1]
    for extent in shape[:-1]:
        strides.append(strides[-1] * extent)
    return tuple(strides)


def _undo_broadcast(array: Any, strides: Sequence[int]) -> tuple[Any, tuple[int, ...] | None]:
    """Reduces a large broadcast array to the elements that it repeats.

    Returns those elements, and the strides that will repeat them once they have been copied into
    row-major order. For any other array, returns the array itself and None.
    """
    axes = _broadcast_axes(array.shape, strides)
    if not any(axes) or array.nbytes <= _LARGEST_EXPANDED:
        return array, None
    distinct = array[tuple(slice(1) if is_broadcast else slice(None) for is_broadcast in axes)]
    row_major_strides = reversed(_column_major_strides(distinct.shape[::-1]))
    return distinct, tuple(
        0 if is_broadcast else stride
        for is_broadcast, stride in zip(axes, row_major_strides, strict=True)
    )


def _describe(array: Any, tag: int) -> tuple[Any, ArraySpec]:
    """Returns the elements to store of a NumPy or CuPy array, and how to read them once stored.

    They are stored in row-major order, unless the array is in column-major order.
    """
    shape, strides = array.shape, None
    if not array.flags.c_contiguous:
        if array.flags.f_contiguous:
            strides = _column_major_strides(shape)
            array = array.T
        else:
            array, strides = _undo_broadcast(array, array.strides)
    dtype = array.dtype
    if dtype.isnative and dtype.metadata is None:
        code = _CODES_OF_NUMPY_KINDS.get(dtype.kind, -1)
        dtype = _DLPACK_NAMES.get((code, 8 * dtype.itemsize), dtype)
    return array, ArraySpec(tag, dtype, shape, strides)


def _region_of_numpy(array: Any) -> Region | None:
    if array.dtype.hasobject or array.dtype.itemsize == 0:
        return None
    array, spec = _describe(array, Tag.NUMPY)
    if not array.flags.c_contiguous:
        array = array.copy(order="C")
    return Region(spec, array.ctypes.data, array.nbytes, array)


def _row_major_cupy(spec: ArraySpec, array: Any) -> Region:
    with array.device:
        if not array.flags.c_contiguous:
            array = array.copy(order="C")
        stream = sys.modules["cupy"].cuda.get_current_stream().ptr
    return Region(spec, array.data.ptr, array.nbytes, array, stream)


def _region_of_cupy(array: Any) -> Region:
    array, spec = _describe(array, Tag.CUPY)
    try:
        return _row_major_cupy(spec, array)
    except MemoryError:
        return Region(spec, 0, array.nbytes, array, copy_piece=partial(_row_major_cupy, spec))


def _row_major_torch(spec: ArraySpec, tensor: Any) -> Region:
    cuda = sys.modules["torch"].cuda
    tensor = tensor.resolve_conj().resolve_neg().contiguous()
    stream = cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return Region(spec, tensor.data_ptr(), tensor.nbytes, tensor, stream)


def _region_of_torch(tensor: Any) -> Region | None:
    torch = sys.modules["torch"]
    is_dense = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
    if not is_dense or not (tensor.is_cpu or tensor.is_cuda):
        return None
    shape = tuple(tensor.shape)
    tensor, strides = _undo_broadcast(tensor.detach(), tensor.stride())
    type_name = str(tensor.dtype).removeprefix("torch.")
    spec = ArraySpec(
        tag=Tag.TORCH_GPU if tensor.is_cuda else Tag.TORCH_CPU,
        dtype=type_name if type_name in _DLPACK_TYPES else tensor.dtype,
        shape=shape,
        strides=strides,
    )
    try:
        return _row_major_torch(spec, tensor)
    except (MemoryError, torch.cuda.OutOfMemoryError):
        if not tensor.is_cuda:
            raise
        return Region(spec, 0, tensor.nbytes, tensor, copy_piece=partial(_row_major_torch, spec))


# How to find the region of an array, by the module and name of the array's type.
_ARRAY_TYPES = {
    ("numpy", "ndarray"): _region_of_numpy,
    ("cupy", "ndarray"): _region_of_cupy,
    ("torch", "Tensor"): _region_of_torch,
}


def region_of(value: object) -> Region | None:
    """Returns the memory of an array, or None for a value that has to be pickled.

    Arrays of objects, sparse tensors and the like are pickled by their libraries. So is an instance
    of a subclass, though its pickle may contain a plain array.
    """
    cls = type(value)
    find_region = _ARRAY_TYPES.get((cls.__module__, cls.__name__))
    return find_region(value) if find_region else None


def is_host_array(value: Any) -> bool:
    """Whether the value is a NumPy array or a CPU tensor, and not of a subclass."""
    cls = type(value)
    name = cls.__module__, cls.__name__
    return name == ("numpy", "ndarray") or (name == ("torch", "Tensor") and value.is_cpu)


def expand_broadcast(value: Any) -> Any:
    """Returns a full copy of a broadcast array, and any other value as it is."""
    cls = type(value)
    if (cls.__module__, cls.__name__) not in _ARRAY_TYPES:
        return value
    is_tensor = cls.__module__ == "torch"
    strides = value.stride() if is_tensor else value.strides
    if not any(_broadcast_axes(value.shape, strides)):
        return value
    return value.contiguous() if is_tensor else value.copy()


def needs_gradient(array: object) -> bool:
    return bool(getattr(array, "requires_grad", False))


# ---- From memory to arrays ----


def _needs_torch(spec: ArraySpec) -> bool:
    """Whether the array is to be a tensor. Of the three libraries, only PyTorch has bfloat16."""
    if spec.tag in (Tag.TORCH_CPU, Tag.TORCH_GPU):
        return True
    return isinstance(spec.dtype, str) and spec.dtype == "bfloat16"


def _torch_dtype(spec: ArraySpec) -> Any:
    if isinstance(spec.dtype, str):
        return getattr(import_module("torch"), spec.dtype)
    return spec.dtype


def _byte_strides(spec: ArraySpec, dtype: Any) -> tuple[int, ...] | None:
    if spec.strides is None:
        return None
    return tuple(stride * dtype.itemsize for stride in spec.strides)


def _view_as_tensor(spec: ArraySpec, data: Any) -> Any:
    """Returns the tensor that `spec` describes, as a view of `data`, a flat tensor of bytes."""
    dtype = _torch_dtype(spec)
    if 0 in spec.shape:
        return data.new_empty(spec.shape, dtype=dtype)
    usable_size = len(data) // dtype.itemsize * dtype.itemsize
    elements = data[:usable_size].view(dtype)
    if spec.strides:
        return elements.as_strided(spec.shape, spec.strides).detach()
    count = import_module("torch").Size(spec.shape).numel()
    return elements[:count].view(spec.shape).detach()


def _view_as_cupy(spec: ArraySpec, pointer: Any) -> Any:
    cupy = import_module("cupy")
    dtype = cupy.dtype(spec.dtype)
    return cupy.ndarray(spec.shape, dtype, pointer, _byte_strides(spec, dtype))


def wrap_host_memory(spec: ArraySpec, memory: memoryview, is_read_only: bool) -> Any:
    """Returns a NumPy array or a CPU tensor over `memory`.

    `is_read_only` has no effect on a tensor, because PyTorch has no read-only tensors.
    """
    if _needs_torch(spec):
        torch = import_module("torch")
        if not memory:
            return torch.empty(spec.shape, dtype=_torch_dtype(spec))
        return _view_as_tensor(spec, torch.frombuffer(memory, dtype=torch.uint8))
    numpy = import_module("numpy")
    dtype = numpy.dtype(spec.dtype)
    if is_read_only or spec.is_broadcast:  # NumPy's own broadcast arrays are read-only too
        memory = memory.toreadonly()
    # Unlike ndarray(), frombuffer() keeps the view, so nobody can make the array writable again.
    data = numpy.frombuffer(memory, "uint8")
    return numpy.ndarray(spec.shape, dtype, data, 0, _byte_strides(spec, dtype))


class _GpuBytes:
    """GPU memory in a form that PyTorch can wrap. The tensor keeps this, and so `owner`, alive."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {
            "version": 2,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, False),
        }


def wrap_gpu_memory(spec: ArraySpec, address: int, size: int, owner: object) -> Any:
    """Returns a CuPy array or a tensor over memory of GPU 0. The array keeps `owner` alive."""
    if _needs_torch(spec):
        data = import_module("torch").as_tensor(_GpuBytes(address, size, owner), device="cuda")
        return _view_as_tensor(spec, data)
    cuda = import_module("cupy").cuda
    return _view_as_cupy(spec, cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, 0), 0))


def allocate_on_gpu(spec: ArraySpec, size: int, gpu: int | None) -> tuple[Any, int, int]:
    """Returns an uninitialised GPU array, its address, and the stream on which to fill it.

    `gpu` is a GPU's index, or None for the library's current GPU.
    """
    if _needs_torch(spec):
        torch = import_module("torch")
        data = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", gpu))
        stream = torch.cuda.current_stream(data.device).cuda_stream
        return _view_as_tensor(spec, data), data.data_ptr(), stream
    cuda = import_module("cupy").cuda
    with cuda.Device(gpu):
        pointer = cuda.alloc(size)
        return _view_as_cupy(spec, pointer), pointer.ptr, cuda.get_current_stream().ptr


def can_use_gpu(spec: ArraySpec) -> bool:
    """Whether the library for such an array can be imported here, and finds a GPU."""
    try:
        return bool(import_module("torch.cuda" if _needs_torch(spec) else "cupy").is_available())
    except (ImportError, RuntimeError):  # CuPy raises RuntimeError if there is no driver
        return False


def allocate_on_host(size: int) -> memoryview:
    """Returns writable host memory.

    NumPy allocates it if NumPy is loaded, since NumPy does not clear memory and uses huge pages.
    """
    numpy = sys.modules.get("numpy")
    if numpy and size > _LARGEST_BYTEARRAY:
        return memoryview(numpy.empty(size, "uint8"))
    return memoryview(bytearray(size))
