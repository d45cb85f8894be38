"""NumPy, CuPy and PyTorch arrays as plain memory, and back.

None of the libraries is imported until one of its arrays arrives.
"""

import ctypes
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from treadle._ffi import Layout


class Tag:
    """What a buffer stands for: the `tag` of its layout. Named buffers keep these numbers."""

    PLAIN = 0  # a C task's array
    PICKLE = 1
    BYTES = 2
    PARTS = 3  # a pickle, and the arrays that it refers to
    NUMPY = 4
    CUPY = 5
    TORCH_CPU = 6
    TORCH_GPU = 7


# The element types that DLPack has, by the name that all three libraries give them.
_DLPACK_TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
}
_TYPE_NAMES = {numbers: name for name, numbers in _DLPACK_TYPES.items()}
# A broadcast array that looks larger than this travels as it is. A smaller one is filled in, so
# that it can be written to.
_LARGEST_FILLED = 64 << 10

_NUMPY_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


def _repeats(shape: Sequence[int], strides: Sequence[int]) -> list[bool]:
    return [stride == 0 and extent > 1 for extent, stride in zip(shape, strides, strict=True)]


class Form(NamedTuple):
    """How bytes make an array."""

    tag: int
    dtype: Any  # the name of a type that DLPack has, or else the library's own dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None for row-major

    @property
    def is_on_gpu(self) -> bool:
        return self.tag in (Tag.CUPY, Tag.TORCH_GPU)

    @property
    def is_broadcast(self) -> bool:
        """Whether some of its elements are the same memory."""
        return self.strides is not None and any(_repeats(self.shape, self.strides))

    def layout(self) -> Layout:
        extents = ctypes.c_int64 * len(self.shape)
        code, bits = _DLPACK_TYPES[self.dtype]
        return Layout(
            code=code,
            bits=bits,
            ndim=len(self.shape),
            shape=extents(*self.shape) if self.shape else None,
            strides=extents(*self.strides) if self.strides else None,
            tag=self.tag,
        )


def form_of_bytes(tag: int, size: int) -> Form:
    return Form(tag, "uint8", (size,), None)


def form_of(layout: Layout) -> Form:
    dtype = _TYPE_NAMES.get((layout.code, layout.bits))
    if dtype is None:
        raise TypeError(f"Python has no type for DLPack's {layout.code} of {layout.bits} bits")
    shape = tuple(layout.shape[: layout.ndim])
    strides = tuple(layout.strides[: layout.ndim]) if layout.strides else None
    if layout.lanes > 1:
        shape += (layout.lanes,)
        strides = strides and (*(stride * layout.lanes for stride in strides), 1)
    return Form(layout.tag, dtype, shape, strides)


# ---- Taking arrays apart ----


class Flat(NamedTuple):
    """Contiguous memory, which is valid while `owner` lives."""

    form: Form | None  # None for a buffer that some object has handed to pickle
    address: int
    size: int
    owner: object
    stream: int = 0  # whose work comes first

    def view(self) -> memoryview:
        """Of host memory. It does not keep the owner alive."""
        return memoryview((ctypes.c_char * self.size).from_address(self.address))

    @property
    def is_on_gpu(self) -> bool:
        return self.form is not None and self.form.is_on_gpu


def _column_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1]
    for extent in shape[:-1]:
        strides.append(strides[-1] * extent)
    return tuple(strides)


def _without_repeats(array: Any, strides: Sequence[int]) -> tuple[Any, tuple[int, ...] | None]:
    """Of a large broadcast array, the elements that it repeats, and the strides that will repeat
    them once they are in row-major order. Of any other, the array and None."""
    repeats = _repeats(array.shape, strides)
    if not any(repeats) or array.nbytes <= _LARGEST_FILLED:
        return array, None
    core = array[tuple(slice(1 if repeat else None) for repeat in repeats)]
    row_strides = reversed(_column_strides(core.shape[::-1]))
    return core, tuple(
        0 if repeat else stride for repeat, stride in zip(repeats, row_strides, strict=True)
    )


def _dense(array: Any, tag: int) -> tuple[Any, Form]:
    """Of NumPy or CuPy. Column-major order is kept, and so are a large array's repeats."""
    shape, strides = array.shape, None
    if not array.flags.c_contiguous:
        if array.flags.f_contiguous:
            strides = _column_strides(shape)
        else:
            array, strides = _without_repeats(array, array.strides)
            array = array.copy(order="C")
    dtype = array.dtype
    if dtype.isnative and dtype.metadata is None:
        dtype = _TYPE_NAMES.get((_NUMPY_KINDS.get(dtype.kind, -1), 8 * dtype.itemsize), dtype)
    return array, Form(tag, dtype, shape, strides)


def _flatten_numpy(array: Any) -> Flat | None:
    if array.dtype.hasobject or array.dtype.itemsize == 0:
        return None
    array, form = _dense(array, Tag.NUMPY)
    return Flat(form, array.ctypes.data, array.nbytes, array)


def _flatten_cupy(array: Any) -> Flat:
    with array.device:
        array, form = _dense(array, Tag.CUPY)
        stream = sys.modules["cupy"].cuda.get_current_stream().ptr
    return Flat(form, array.data.ptr, array.nbytes, array, stream)


def _flatten_torch(tensor: Any) -> Flat | None:
    """PyTorch pickles unusual tensors itself."""
    torch = sys.modules["torch"]
    is_usual = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
    if not is_usual or not (tensor.is_cpu or tensor.is_cuda):
        return None
    shape = tuple(tensor.shape)
    tensor, strides = _without_repeats(tensor.detach(), tensor.stride())
    tensor = tensor.resolve_conj().resolve_neg().contiguous()
    name = str(tensor.dtype).removeprefix("torch.")
    form = Form(
        Tag.TORCH_GPU if tensor.is_cuda else Tag.TORCH_CPU,
        name if name in _DLPACK_TYPES else tensor.dtype,
        shape,
        strides,
    )
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return Flat(form, tensor.data_ptr(), tensor.nbytes, tensor, stream)


_FLATTENERS = {
    ("numpy", "ndarray"): _flatten_numpy,
    ("cupy", "ndarray"): _flatten_cupy,
    ("torch", "Tensor"): _flatten_torch,
}


def flatten(value: object) -> Flat | None:
    """None unless it is an array. A subclass's instance is not, though it may hold one."""
    kind = type(value)
    flattener = _FLATTENERS.get((kind.__module__, kind.__name__))
    return flattener(value) if flattener else None


def filled_in(value: Any) -> Any:
    """The value or, if it is a broadcast array, a copy that has each of its elements."""
    kind = type(value)
    if (kind.__module__, kind.__name__) not in _FLATTENERS:
        return value
    is_tensor = kind.__module__ == "torch"
    if not any(_repeats(value.shape, value.stride() if is_tensor else value.strides)):
        return value
    return value.contiguous() if is_tensor else value.copy()


def needs_gradient(array: object) -> bool:
    return bool(getattr(array, "requires_grad", False))


# ---- Putting them together ----


def _torch_dtype(form: Form) -> Any:
    return (
        getattr(import_module("torch"), form.dtype) if isinstance(form.dtype, str) else form.dtype
    )


def _byte_strides(form: Form, dtype: Any) -> tuple[int, ...] | None:
    return form.strides and tuple(stride * dtype.itemsize for stride in form.strides)


def _shape_tensor(form: Form, data: Any) -> Any:
    dtype = _torch_dtype(form)
    if 0 in form.shape:
        return data.new_empty(form.shape, dtype=dtype)
    elements = data[: len(data) // dtype.itemsize * dtype.itemsize].view(dtype)
    if form.strides:
        return elements.as_strided(form.shape, form.strides).detach()
    count = import_module("torch").Size(form.shape).numel()
    return elements[:count].view(form.shape).detach()


def _is_torch(form: Form) -> bool:
    return form.tag in (Tag.TORCH_CPU, Tag.TORCH_GPU) or (
        isinstance(form.dtype, str) and form.dtype == "bfloat16"
    )


def on_host(form: Form, memory: memoryview, is_read_only: bool) -> Any:
    """A NumPy array or a CPU tensor that uses `memory`. PyTorch has nothing read-only."""
    if _is_torch(form):
        torch = import_module("torch")
        if not memory:
            return torch.empty(form.shape, dtype=_torch_dtype(form))
        return _shape_tensor(form, torch.frombuffer(memory, dtype=torch.uint8))
    numpy = import_module("numpy")
    dtype = numpy.dtype(form.dtype)
    is_read_only = is_read_only or form.is_broadcast  # as NumPy makes them
    # Unlike ndarray(), frombuffer() keeps the view, so nobody can make the array writable again.
    data = numpy.frombuffer(memory.toreadonly() if is_read_only else memory, "uint8")
    return numpy.ndarray(form.shape, dtype, data, 0, _byte_strides(form, dtype))


def _shape_cupy(form: Form, pointer: Any) -> Any:
    cupy = import_module("cupy")
    dtype = cupy.dtype(form.dtype)
    return cupy.ndarray(form.shape, dtype, pointer, _byte_strides(form, dtype))


class _Borrowed:
    def __init__(self, address: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {
            "version": 2,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, False),
        }


def on_gpu(form: Form, address: int, size: int, owner: object) -> Any:
    """An array that uses memory of GPU 0, and refers to `owner` for as long as it does."""
    if _is_torch(form):
        torch = import_module("torch")
        return _shape_tensor(form, torch.as_tensor(_Borrowed(address, size, owner), device="cuda"))
    cuda = import_module("cupy").cuda
    return _shape_cupy(form, cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, 0), 0))


def new_on_gpu(form: Form, size: int, index: int | None) -> tuple[Any, int, int]:
    """An array to be filled, its address, and its stream. `index` is None for the current GPU."""
    if _is_torch(form):
        torch = import_module("torch")
        data = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", index))
        stream = torch.cuda.current_stream(data.device).cuda_stream
        return _shape_tensor(form, data), data.data_ptr(), stream
    cuda = import_module("cupy").cuda
    with cuda.Device(index):
        pointer = cuda.alloc(size)
        return _shape_cupy(form, pointer), pointer.ptr, cuda.get_current_stream().ptr


def can_use_gpu(form: Form) -> bool:
    """Whether this process has the array's library, and that has a GPU."""
    try:
        return bool(import_module("torch.cuda" if _is_torch(form) else "cupy").is_available())
    except (ImportError, RuntimeError):  # CuPy raises the second if there is no driver
        return False


def new_on_host(size: int) -> memoryview:
    """NumPy's memory needs no clearing, and comes in huge pages."""
    numpy = sys.modules.get("numpy")
    return memoryview(numpy.empty(size, "uint8") if numpy and size > 4096 else bytearray(size))
