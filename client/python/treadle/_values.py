"""A Python value as one buffer, and back.

An array is its own bytes, with a layout by which a C task can read it too. Anything else is a
pickle. If that refers to arrays, they lie around it, each aligned, so that they can be used in place:

    host arrays, the pickle, a table of the arrays, the table's offset; then GPU arrays

The layout then covers what comes before the GPU arrays, which is all that the host has to read.
"""

import io
import pickle
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from treadle import _arrays
from treadle._arrays import Flat, Form, Tag, form_of_bytes
from treadle._ffi import address_of
from treadle._pickling import ATOMS, PROTOCOL, Pickler

_HOST_ALIGNMENT = 64
_GPU_ALIGNMENT = 256
_TRAILER = struct.Struct("QQ")

# Stands in a pickle for an object that will be supplied to loads(), which takes any as a "buffer".
_GAP = pickle.PickleBuffer(bytearray())


def _round_up(size: int, grain: int) -> int:
    return -(-size // grain) * grain


def _supplied(value: Any, needs_gradient: bool) -> Any:
    return value.requires_grad_() if needs_gradient else value


# ---- Encoding ----

# Is asked about an object, and its memory if it is an array. Gives its place among a task's inputs,
# or None if it is to be pickled.
Linker = Callable[[object, Flat | None], int | None]


class Encoded(NamedTuple):
    form: Form
    size: int
    pieces: list[tuple[int, Flat]]  # each with its offset


def flat_bytes(data: bytes | memoryview, form: Form | None = None) -> Flat:
    view = memoryview(data)
    return Flat(form, address_of(view), view.nbytes, view)


class _Pickler(Pickler):
    def __init__(self, file: io.BytesIO, link: Linker | None) -> None:
        # Nothing here may refer to the pickler: a cycle would keep the arrays alive.
        parts: list[Flat | int] = []

        def take_buffer(buffer: pickle.PickleBuffer) -> None:
            if buffer is not _GAP:
                parts.append(flat_bytes(buffer.raw()))

        super().__init__(file, PROTOCOL, take_buffer)
        self.parts = parts
        self._link = link

    def reducer_override(self, value: object) -> Any:
        flat = _arrays.flatten(value)
        place = self._link(value, flat) if self._link else None
        part = flat if place is None else place
        if part is None:
            return super().reducer_override(value)
        self.parts.append(part)
        return _supplied, (_GAP, flat is not None and _arrays.needs_gradient(value))


def _arrange(pickled: bytes, parts: list[Flat | int]) -> Encoded:
    table: list[object] = []
    host: list[tuple[int, Flat]] = []
    gpu: list[tuple[int, Flat]] = []
    host_size = gpu_size = 0
    for part in parts:
        if isinstance(part, int):
            table.append(part)
            continue
        if part.is_on_gpu:
            offset = _round_up(gpu_size, _GPU_ALIGNMENT)
            gpu_size = offset + part.size
        else:
            offset = _round_up(host_size, _HOST_ALIGNMENT)
            host_size = offset + part.size
        (gpu if part.is_on_gpu else host).append((offset, part))
        table.append((part.form and tuple(part.form), offset, part.size))

    table_at = host_size + len(pickled)
    tail = pickled + pickle.dumps(table, PROTOCOL) + _TRAILER.pack(host_size, table_at)
    host.append((host_size, flat_bytes(tail)))
    host_size += len(tail)
    gpu_at = _round_up(host_size, _GPU_ALIGNMENT) if gpu else host_size
    pieces = host + [(gpu_at + offset, flat) for offset, flat in gpu]
    return Encoded(form_of_bytes(Tag.PARTS, host_size), gpu_at + gpu_size, pieces)


def pickle_parts(value: object, link: Linker | None = None) -> tuple[bytes, list[Flat | int]]:
    file = io.BytesIO()
    pickler = _Pickler(file, link)
    pickler.dump(value)
    return file.getvalue(), pickler.parts


def assemble(pickled: bytes, parts: list[Flat | int]) -> bytes | Encoded:
    return _arrange(pickled, parts) if parts else pickled


def encode(value: object) -> bytes | Encoded:
    """Bytes are a pickle that needs nothing else."""
    if type(value) is bytes:
        return whole(flat_bytes(value, form_of_bytes(Tag.BYTES, len(value))))
    if type(value) in ATOMS:
        return pickle.dumps(value, PROTOCOL)
    flat = _arrays.flatten(value)
    if (
        flat
        and flat.form
        and isinstance(flat.form.dtype, str)
        and not _arrays.needs_gradient(value)
    ):
        return whole(flat)
    return assemble(*pickle_parts(value))


def is_small(encoded: bytes | Encoded, limit: int) -> bool:
    """Whether it is within the limit, and all on the host."""
    if isinstance(encoded, bytes):
        return len(encoded) <= limit
    return encoded.size <= limit and not any(flat.is_on_gpu for _, flat in encoded.pieces)


def whole(flat: Flat) -> Encoded:
    assert flat.form
    return Encoded(flat.form, flat.size, [(0, flat)])


# ---- Decoding ----


class Source(ABC):
    """A buffer, wherever it is."""

    size: int
    is_read_only = False  # whether NumPy arrays in it are to be

    @abstractmethod
    def host(self, offset: int, size: int) -> memoryview:
        """Those bytes, or a copy. Either is writable."""

    def gpu(self, form: Form, offset: int, size: int) -> Any:
        """Those bytes as a GPU array, or None if they are to be on the host."""
        return None


class HostSource(Source):
    def __init__(self, memory: memoryview) -> None:
        self.size = len(memory)
        self._memory = memory

    def host(self, offset: int, size: int) -> memoryview:
        return self._memory[offset : offset + size]


def _array(source: Source, form: Form, offset: int, size: int) -> Any:
    array = source.gpu(form, offset, size) if form.is_on_gpu or form.tag == Tag.PLAIN else None
    if array is not None:
        return array
    memory = source.host(offset, size)
    if form.tag == Tag.PLAIN and not find_spec("numpy"):
        return memory.toreadonly() if source.is_read_only else memory
    return _arrays.on_host(form, memory, source.is_read_only)


def decode_parts(source: Source, host_size: int, inputs: Sequence[object] = ()) -> Any:
    memory = source.host(0, host_size)
    pickle_at, table_at = _TRAILER.unpack(memory[-_TRAILER.size :])
    gpu_at = _round_up(host_size, _GPU_ALIGNMENT)

    supplies = []
    for entry in pickle.loads(memory[table_at:]):
        if isinstance(entry, int):
            supplies.append(inputs[entry])
            continue
        fields, offset, size = entry
        form = fields and Form(*fields)
        part = memory[offset : offset + size]
        if not form:
            supplies.append(part.toreadonly() if source.is_read_only else part)
        elif form.is_on_gpu:
            supplies.append(_array(source, form, gpu_at + offset, size))
        else:
            supplies.append(_arrays.on_host(form, part, source.is_read_only))
    return pickle.loads(memory[pickle_at:table_at], buffers=supplies)


def decode(source: Source, form: Form | None) -> Any:
    """`form` is None for a buffer that has no layout."""
    form = form or form_of_bytes(Tag.PLAIN, source.size)
    if form.tag == Tag.PICKLE:
        return pickle.loads(source.host(0, source.size))
    if form.tag == Tag.BYTES:
        return bytes(source.host(0, source.size))
    if form.tag == Tag.PARTS:
        return decode_parts(source, form.shape[0])
    return _array(source, form, 0, source.size)
