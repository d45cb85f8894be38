"""Reads a task's inputs and writes its outputs, in its executor.

A task may write to its inputs, and no other task must see that. So in host memory it gets a
copy-on-write view of the worker's memory, or a copy if the input is small. On a GPU it gets a copy
that is allocated from the pool. An input that the task is known not to write to is read in place.
An input that lies on the wrong side of the bus is copied across.

A task may also keep an array beyond its own end, in executor_state() for example. So the memory
behind each such array is tracked as a *loan*. When the task ends, an input that is still in use is
kept in place until the last array that uses it has been dropped.
"""

import ctypes
import gc
import os
import pickle
import select
import time
import weakref
from ctypes import byref, string_at
from typing import Any, NamedTuple

from treadle import _arrays, _classes, _gpu_inputs, _handles, _pickling, _values
from treadle._allocators import PoolAllocation
from treadle._arrays import ArraySpec, Region, Tag
from treadle._definitions import FunctionOptions, Sharing
from treadle._executor_library import Input
from treadle._ffi import INLINE_LIMIT, address_of
from treadle._future import FutureInValueError
from treadle._timeouts import Deadline
from treadle._waiting import gather

# Memory at some address. One huge type serves for all sizes, since ctypes is slow to make a type.
_Memory = ctypes.c_char * (1 << 48)

_NO_INDEX = -1  # for memory that is not one of the task's inputs

# An input with fewer bytes than this is copied, which is quicker than mapping it.
_SMALLEST_VIEW = 256 << 10

# A loan may seem to be in use only because garbage in a cycle refers to it. A full collection finds
# that out, but is slow. So full collections take only this fraction of the executor's time, unless
# this many bytes of loans have outlived their tasks since the last one.
_COLLECTION_TIME_FRACTION = 0.1
_KEPT_BYTES_PER_COLLECTION = 64 << 20
_YOUNG_GENERATIONS = 0, 1  # these are cheap to collect


class _Loan(NamedTuple):
    """Memory that a task has been given, and may still refer to after it has ended."""

    owner: weakref.ref[Any]  # the object that every array over the memory keeps alive
    size: int
    input: tuple[int, int] | None  # the index and address of the input it maps; None for a copy


class _View:
    """Owns a copy-on-write mapping of an input, and unmaps it when this object is dropped."""

    __slots__ = ("_library", "_address", "_size")

    def __init__(self, library: ctypes.CDLL, address: int, size: int) -> None:
        self._library = library
        self._address = address
        self._size = size

    def __del__(self) -> None:
        self._library.treadle_executor_drop_view(self._address, self._size)


class _ForkedChildren:
    """Keeps inputs alive for the processes that tasks fork, which read the worker's own pages.

    Each child inherits the writing end of a pipe, which closes when the child exits or runs another
    program. The executor holds the mappings that the child inherited until then.
    """

    def __init__(self) -> None:
        # The mappings of inputs that exist at present, by id.
        self.mappings: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # The mappings that are held for each child, by the reading end of the child's pipe.
        self.held: dict[int, list[Any]] = {}
        self._writing_end: int | None = None  # open only during a fork
        os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork)

    def _before_fork(self) -> None:
        self.forget_ended()
        if mappings := list(self.mappings.values()):
            reading_end, self._writing_end = os.pipe()
            self.held[reading_end] = mappings

    def _after_fork(self) -> None:
        if self._writing_end is not None:
            os.close(self._writing_end)
        self._writing_end = None

    def forget_ended(self) -> None:
        """Drops the mappings that were held for children whose pipes have closed."""
        poll = select.poll()
        for reading_end in self.held:
            poll.register(reading_end)
        for reading_end, _ in poll.poll(0):
            del self.held[reading_end]
            os.close(reading_end)


class _InputReader(_values.BufferReader):
    """Reads one input of the running task. `may_share` says that the task will not write to it."""

    def __init__(self, buffers: "TaskBuffers", index: int, info: Input, may_share: bool) -> None:
        self.size = info.size
        self._buffers = buffers
        self._library = buffers.library
        self._index = index
        self._address: int = info.data
        self._is_in_slab: bool = info.is_in_slab
        self._is_on_gpu: bool = info.is_on_gpu
        self._is_read_in_place = may_share and self._is_in_slab
        self.is_read_only = self._is_read_in_place and not self._is_on_gpu
        self._mapping: Any = None

    def _map(self) -> Any:
        """Returns the whole input with no copy, or None if it has to be copied or is small."""
        if self._mapping is not None:
            return self._mapping
        if self._is_read_in_place:
            self._mapping = _Memory.from_address(self._address)
        elif self._is_in_slab and self.size >= _SMALLEST_VIEW:
            address = self._library.treadle_executor_view_input(self._index)
            if not address:
                return None
            self._mapping = _Memory.from_address(address)
            self._mapping.view = _View(self._library, address, self.size)
        else:
            return None
        loan = _Loan(weakref.ref(self._mapping), self.size, (self._index, self._address))
        self._buffers.loans.append(loan)
        self._buffers.children.mappings[id(self._mapping)] = self._mapping
        return self._mapping

    def read_host(self, offset: int, size: int) -> memoryview:
        mapping = None if self._is_on_gpu else self._map()
        if mapping is not None:
            return memoryview(mapping).cast("B")[offset : offset + size]
        copy = _arrays.allocate_on_host(size)
        copy_bytes = self._library.treadle_executor_copy if self._is_on_gpu else ctypes.memmove
        copy_bytes(address_of(copy), self._address + offset, size)
        # A large copy is tracked so that it gets collected. A bytearray allows no weak reference.
        if size >= _SMALLEST_VIEW and not isinstance(copy.obj, bytearray):
            self._buffers.loans.append(_Loan(weakref.ref(copy.obj), size, input=None))
        return copy

    def read_gpu(self, spec: ArraySpec, offset: int, size: int) -> Any:
        if not self._buffers.has_gpu:
            return None
        if spec.tag == Tag.PLAIN and not _arrays.can_use_gpu(spec):
            return None
        if size == 0:
            array, _, _ = _arrays.allocate_on_gpu(spec, size, gpu=None)
            return array
        if self._is_read_in_place and self._is_on_gpu:
            return _arrays.wrap_gpu_memory(spec, self._address + offset, size, self._map())
        address = self._library.treadle_executor_copy_input(self._address + offset, size)
        if not address:
            raise MemoryError(f"the worker's pool has no {size} bytes for a copy of an input")
        copy = PoolAllocation(address, self._library.treadle_executor_free)
        self._buffers.gpu_copies.append(copy)
        self._buffers.loans.append(_Loan(weakref.ref(copy), size, input=None))
        return _arrays.wrap_gpu_memory(spec, address, size, copy)


class TaskBuffers:
    """The inputs and outputs of whichever task is running. An executor has one of these."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.has_gpu: bool = library.treadle_executor_has_gpu()
        self.loans: list[_Loan] = []
        # The task may use its GPU copies on any stream, so none is freed before the task has ended.
        self.gpu_copies: list[PoolAllocation] = []
        self.children = _ForkedChildren()
        self._input_info = Input()  # filled anew for each input
        self._kept_bytes = 0  # of the loans that have outlived tasks since the last full collection
        self._next_collection_time = 0.0

    def read_input(self, index: int, sharing: int, gpu_input_tag: int | None = None) -> Any:
        """Returns the value of one input. The other parameters are as in FunctionOptions."""
        info = self._input_info
        self.library.treadle_executor_input(index, byref(info))
        layout = info.layout[0] if info.layout else None
        tag = layout.tag if layout else Tag.PLAIN
        if tag == Tag.PICKLE and info.size <= INLINE_LIMIT and not info.is_on_gpu:
            return pickle.loads(string_at(info.data, info.size))
        if tag == Tag.HANDLE:
            return _handles.attach(string_at(info.data, info.size))
        if tag in (Tag.PICKLE, Tag.BYTES):
            may_share = True  # decoding makes a copy, so the task never sees the memory
        elif tag == Tag.PARTS:
            may_share = sharing >= Sharing.ALL
        else:
            may_share = sharing >= Sharing.ARRAYS
        spec = _arrays.spec_of_layout(layout) if layout else _arrays.spec_of_bytes(tag, info.size)
        if gpu_input_tag is not None and _gpu_inputs.applies_to(spec):
            spec = spec._replace(tag=gpu_input_tag)
        return _values.decode(_InputReader(self, index, info, may_share), spec)

    def copy_as(self, tag: int, region: Region) -> Any:
        """Returns a copy of a host array, as if it had been an input that has that tag."""
        assert region.spec
        info = Input(data=region.address, size=region.size)
        reader = _InputReader(self, _NO_INDEX, info, may_share=False)
        return _values.decode(reader, region.spec._replace(tag=tag))

    def read_inputs(self, count: int, options: FunctionOptions) -> list[Any]:
        """Returns the values of the first `count` inputs."""
        _classes.current_source = _classes.FROM_INPUT
        try:
            sharing, tag = options.sharing, options.gpu_input_tag
            return [self.read_input(index, sharing, tag) for index in range(count)]
        finally:
            _classes.current_source = _classes.FROM_CALL

    def write_output(self, index: int, value: object) -> None:
        """Makes `value` one of the task's outputs."""
        library = self.library
        encoded = _encode_result(value)
        if isinstance(encoded, bytes):
            library.treadle_executor_output_value(index, encoded, len(encoded), Tag.PICKLE)
            return

        layout = byref(encoded.spec.layout())
        if encoded.spec.is_on_gpu:
            # A GPU array that the task has allocated from the pool can be the output as it is.
            [(_, region)] = encoded.regions
            if library.treadle_executor_output_in_place(index, region.address, region.size, layout):
                return
        if not library.treadle_executor_output(index, encoded.size, layout):
            return  # the library has failed the task for lack of room
        for offset, region in encoded.pieces():
            library.treadle_executor_write_output(
                index, offset, region.address, region.size, region.is_on_gpu
            )

    def _collect_garbage(self, loans: list[_Loan]) -> None:
        """Frees the loans that only garbage refers to, as far as that is worth the time."""
        in_use = _bytes_in_use(loans)
        for generation in _YOUNG_GENERATIONS:
            if in_use > 0:
                gc.collect(generation)
                in_use = _bytes_in_use(loans)
        if in_use == 0:
            return
        self._kept_bytes += in_use
        start = time.monotonic()
        if start >= self._next_collection_time or self._kept_bytes > _KEPT_BYTES_PER_COLLECTION:
            gc.collect()
            duration = time.monotonic() - start
            self._kept_bytes = 0
            self._next_collection_time = start + duration / _COLLECTION_TIME_FRACTION

    def end_loans(self) -> None:
        """Ends a task's loans. An input that is still in use stays in place until it is not."""
        self.gpu_copies.clear()
        loans, self.loans = self.loans, []
        if self.children.held:
            self.children.forget_ended()
        self._collect_garbage(loans)
        for loan in loans:
            owner = loan.owner()
            if loan.input and owner is not None:
                index, address = loan.input
                self.library.treadle_executor_retain_input(index)
                weakref.finalize(owner, self.library.treadle_executor_free, address)


def _encode_result(value: object, may_gather: bool = True) -> bytes | _values.Encoded:
    """A task that returns its subtasks' futures gets their values in their places."""
    try:
        return _values.encode(value)
    except _pickling.ERRORS as error:
        if not (may_gather and isinstance(error, FutureInValueError)):
            raise _pickling.unpicklable_error("the task's result", error) from None
    values = gather(value, skip_failures=False, deadline=Deadline(None))
    return _encode_result(values, may_gather=False)


def _bytes_in_use(loans: list[_Loan]) -> int:
    return sum(loan.size for loan in loans if loan.owner() is not None)
