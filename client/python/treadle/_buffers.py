"""A task's inputs and outputs, in its executor."""

import ctypes
import gc
import pickle
import weakref
from ctypes import byref, string_at
from typing import Any

from treadle import _arrays, _pickling, _values
from treadle._arrays import Form, Tag
from treadle._executor_library import Input
from treadle._ffi import address_of

# One type for all sizes, since ctypes is slow to make one.
_Memory = ctypes.c_char * (1 << 48)

# Garbage in cycles may be what keeps an input. After so many bytes, it is worth a full collection.
_KEPT_BYTES_PER_COLLECTION = 64 << 20


class _InputSource(_values.Source):
    def __init__(self, buffers: "Buffers", index: int, found: Input, is_private: bool) -> None:
        self.size = found.size
        self.is_read_only = not is_private
        self._buffers = buffers
        self._index = index
        self._address: int = found.data
        self._may_lend = found.is_in_pool and not is_private
        self._loan: Any = None

    def _borrow(self) -> Any:
        if self._loan is None:
            self._loan = _Memory.from_address(self._address)
            self._buffers.note_loan(self._index, self._loan, self.size)
        return self._loan

    def host(self, offset: int, size: int) -> memoryview:
        if self._may_lend and not self._buffers.has_gpu:
            return memoryview(self._borrow()).cast("B")[offset : offset + size]
        memory = _arrays.new_on_host(size)
        self._buffers.library.treadle_python_copy(address_of(memory), self._address + offset, size)
        return memory

    def gpu(self, form: Form, offset: int, size: int) -> Any:
        if not self._buffers.has_gpu or (form.tag == Tag.PLAIN and not _arrays.can_use_gpu(form)):
            return None
        if self._may_lend and size > 0:
            return _arrays.on_gpu(form, self._address + offset, size, self._borrow())
        array, address, _ = _arrays.new_on_gpu(form, size, None)
        self._buffers.library.treadle_python_copy(address, self._address + offset, size)
        return array


class Buffers:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.has_gpu: bool = library.treadle_python_has_gpu()
        self.loans: list[tuple[int, weakref.ref[Any], int]] = []  # index, memory, size
        self._found = Input()
        self._kept_bytes = 0

    def note_loan(self, index: int, memory: object, size: int) -> None:
        self.loans.append((index, weakref.ref(memory), size))

    def read(self, index: int, is_private: bool) -> Any:
        found = self._found
        self.library.treadle_python_input(index, byref(found))
        layout = found.layout[0] if found.layout else None
        if layout and layout.tag == Tag.PICKLE and not found.is_in_pool:
            return pickle.loads(string_at(found.data, found.size))
        source = _InputSource(self, index, found, is_private)
        return _values.decode(source, layout and _arrays.form_of(layout))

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

    def settle_loans(self) -> None:
        """At a task's end: an input that something still refers to stays until that has gone."""
        loans, self.loans = self.loans, []
        kept_bytes = sum(size for _, memory, size in loans if memory() is not None)
        if kept_bytes == 0:
            return
        self._kept_bytes += kept_bytes
        is_due = self._kept_bytes > _KEPT_BYTES_PER_COLLECTION
        gc.collect(2 if is_due else 0)
        self._kept_bytes *= not is_due

        for index, reference, _ in loans:
            if (memory := reference()) is not None:
                self.library.treadle_python_keep_input(index)
                free = self.library.treadle_python_free
                weakref.finalize(memory, free, ctypes.addressof(memory))
