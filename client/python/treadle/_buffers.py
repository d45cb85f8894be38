"""A task's inputs and outputs, in its executor.

An input is the task's own to write to. On the host it is a copy-on-write view of the pool, or a copy
if it is small. On a GPU it is a copy in the pool. One that the task will not write to is simply lent.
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

from treadle import _arrays, _classes, _pickling, _values
from treadle._allocators import Piece
from treadle._arrays import Form, Tag
from treadle._executor_library import Input
from treadle._ffi import INLINE_LIMIT, address_of
from treadle._functions import Sharing

# One type for all sizes, since ctypes is slow to make one.
_Memory = ctypes.c_char * (1 << 48)

# Below this, a copy is quicker than a mapping.
_SMALLEST_VIEW = 256 << 10

# Garbage in cycles may be what keeps an input. A full collection is slow, so it gets only this part
# of the time, unless so many bytes have been kept since the last.
_COLLECTING_SHARE = 0.1
_KEPT_BYTES_PER_COLLECTION = 64 << 20


class _Loan(NamedTuple):
    """Memory that a task has been given, and that it may have stored somewhere."""

    owner: weakref.ref[Any]  # of all the arrays that use it
    size: int
    input: tuple[int, int] | None  # the index and address of the input that it needs, if any


class _View:
    """A copy-on-write mapping of an input, for as long as this lives."""

    __slots__ = ("_library", "_address", "_size")

    def __init__(self, library: ctypes.CDLL, address: int, size: int) -> None:
        self._library = library
        self._address = address
        self._size = size

    def __del__(self) -> None:
        self._library.treadle_python_drop_view(self._address, self._size)


class _Children:
    """Keeps inputs for the processes that tasks have forked, which see the pool's own pages.

    Each child inherits the writing end of a pipe, which closes when it exits or runs a program.
    """

    def __init__(self) -> None:
        self.mappings: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.kept: dict[int, list[Any]] = {}  # by the reading end
        self._writing_end: int | None = None
        os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork)

    def _before_fork(self) -> None:
        self.drop_ended()
        if mappings := list(self.mappings.values()):
            reading_end, self._writing_end = os.pipe()
            self.kept[reading_end] = mappings

    def _after_fork(self) -> None:
        if self._writing_end is not None:
            os.close(self._writing_end)
        self._writing_end = None

    def drop_ended(self) -> None:
        poll = select.poll()
        for reading_end in self.kept:
            poll.register(reading_end)
        for reading_end, _ in poll.poll(0):
            del self.kept[reading_end]
            os.close(reading_end)


class _InputSource(_values.Source):
    def __init__(self, buffers: "Buffers", index: int, found: Input, is_shared: bool) -> None:
        self.size = found.size
        self._buffers = buffers
        self._library = buffers.library
        self._index = index
        self._address: int = found.data
        self._is_in_pool: bool = found.is_in_pool
        self._is_lent = is_shared and self._is_in_pool
        self.is_read_only = self._is_lent and not buffers.has_gpu
        self._memory: Any = None

    def _map(self) -> Any:
        """All of the input, with no copy. None if that cannot be had, or is not worth it."""
        if self._memory is not None:
            return self._memory
        if self._is_lent:
            self._memory = _Memory.from_address(self._address)
        elif self._is_in_pool and self.size >= _SMALLEST_VIEW:
            if not (view := self._library.treadle_python_view_input(self._index)):
                return None
            self._memory = _Memory.from_address(view)
            self._memory.view = _View(self._library, view, self.size)
        else:
            return None
        loan = _Loan(weakref.ref(self._memory), self.size, (self._index, self._address))
        self._buffers.loans.append(loan)
        self._buffers.children.mappings[id(self._memory)] = self._memory
        return self._memory

    def host(self, offset: int, size: int) -> memoryview:
        if not self._buffers.has_gpu and (whole := self._map()) is not None:
            return memoryview(whole).cast("B")[offset : offset + size]
        memory = _arrays.new_on_host(size)
        self._library.treadle_python_copy(address_of(memory), self._address + offset, size)
        if size >= _SMALLEST_VIEW and not isinstance(memory.obj, bytearray):
            self._buffers.loans.append(_Loan(weakref.ref(memory.obj), size, None))
        return memory

    def gpu(self, form: Form, offset: int, size: int) -> Any:
        if not self._buffers.has_gpu or (form.tag == Tag.PLAIN and not _arrays.can_use_gpu(form)):
            return None
        if size == 0:
            return _arrays.new_on_gpu(form, size, None)[0]
        if self._is_lent:
            return _arrays.on_gpu(form, self._address + offset, size, self._map())
        address = self._library.treadle_python_copy_input(self._address + offset, size)
        if not address:
            raise MemoryError(f"the worker's pool has no {size} bytes for a copy of an input")
        piece = Piece(address, self._library.treadle_python_free)
        self._buffers.copies.append(piece)
        self._buffers.loans.append(_Loan(weakref.ref(piece), size, None))
        return _arrays.on_gpu(form, address, size, piece)


class Buffers:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.has_gpu: bool = library.treadle_python_has_gpu()
        self.loans: list[_Loan] = []
        # The task may use these on any stream, so none may serve again before it has ended.
        self.copies: list[Piece] = []
        self.children = _Children()
        self._found = Input()
        self._kept_bytes = 0
        self._next_collection = 0.0

    def read(self, index: int, sharing: int) -> Any:
        found = self._found
        self.library.treadle_python_input(index, byref(found))
        layout = found.layout[0] if found.layout else None
        tag = layout.tag if layout else Tag.PLAIN
        if tag == Tag.PICKLE and found.size <= INLINE_LIMIT and not found.is_in_pool:
            return pickle.loads(string_at(found.data, found.size))
        # Of a plain pickle, or of bytes, the task never sees the memory.
        is_shared = tag in (Tag.PICKLE, Tag.BYTES) or sharing >= (
            Sharing.ALL if tag == Tag.PARTS else Sharing.ARRAYS
        )
        source = _InputSource(self, index, found, is_shared)
        return _values.decode(source, layout and _arrays.form_of(layout))

    def read_inputs(self, count: int, sharing: int) -> list[Any]:
        _classes.source = _classes.FROM_INPUT
        try:
            return [self.read(index, sharing) for index in range(count)]
        finally:
            _classes.source = _classes.FROM_CALL

    def write(self, index: int, value: object) -> None:
        library = self.library
        try:
            encoded = _values.encode(value)
        except _pickling.ERRORS as error:
            raise _pickling.refusal("the task's result", error) from None
        if isinstance(encoded, bytes):
            library.treadle_python_output_value(index, encoded, len(encoded), Tag.PICKLE)
            return

        layout = byref(encoded.form.layout())
        first = encoded.pieces[0][1]
        if encoded.form.is_on_gpu and library.treadle_python_offer(
            index, first.address, first.size, layout
        ):
            return
        address = library.treadle_python_output(index, encoded.size, layout)
        for offset, flat in encoded.pieces if address else ():
            library.treadle_python_copy(address + offset, flat.address, flat.size)

    def _collect_garbage(self, loans: list[_Loan]) -> None:
        for generation in range(3):
            kept_bytes = sum(loan.size for loan in loans if loan.owner() is not None)
            if kept_bytes == 0:
                return
            if generation < 2:
                gc.collect(generation)
        self._kept_bytes += kept_bytes
        start = time.monotonic()
        if start >= self._next_collection or self._kept_bytes > _KEPT_BYTES_PER_COLLECTION:
            gc.collect()
            self._kept_bytes = 0
            self._next_collection = start + (time.monotonic() - start) / _COLLECTING_SHARE

    def settle_loans(self) -> None:
        """At a task's end: an input that something still refers to stays until that has gone."""
        self.copies.clear()
        loans, self.loans = self.loans, []
        if self.children.kept:
            self.children.drop_ended()
        self._collect_garbage(loans)
        for loan in loans:
            if loan.input and (owner := loan.owner()) is not None:
                index, address = loan.input
                self.library.treadle_python_keep_input(index)
                weakref.finalize(owner, self.library.treadle_python_free, address)
