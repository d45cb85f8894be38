"""Encodes a Python value as one buffer, and decodes it again.

The tag in the buffer's layout says which encoding the buffer has:

- An array is its own bytes. The layout describes it, so a C task can read it too.
- A bytes object is also its own bytes.
- Any other value that contains no arrays is a pickle.
- A value that contains arrays is *in parts*. The arrays lie outside the pickle, each aligned, so
  that they can be used where they are:

      host arrays | pickle | table of the parts | trailer | GPU arrays

  The trailer holds the offsets of the pickle and the table. The layout covers the buffer only up to
  the end of the trailer, which is all that has to be read into host memory.

Saved values are in this format, so it must stay readable. Their pickles refer to _supplied, which
must keep its name, its parameters and its module.
"""

import io
import pickle
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from treadle import _arrays
from treadle._arrays import ArraySpec, Region, Tag, spec_of_bytes
from treadle._ffi import address_of
from treadle._pickling import ATOMS, PROTOCOL, Pickler

_HOST_ALIGNMENT = 64
_GPU_ALIGNMENT = 256
_TRAILER = struct.Struct("QQ")

# Marks the place of a part in a pickle. Pickle treats it as an out-of-band buffer, and on loading
# puts the next item of `buffers` in its place, whatever kind of object that is.
_PLACEHOLDER = pickle.PickleBuffer(bytearray())


def _round_up(size: int, alignment: int) -> int:
    return (size + alignment - 1) // alignment * alignment


def _supplied(value: Any, needs_gradient: bool) -> Any:
    """Finishes a part as it is unpickled, and returns it."""
    return value.requires_grad_() if needs_gradient else value


# ---- Encoding ----

# An object that is kept out of a pickle: either its memory, or its index among a task's inputs.
Part = Region | int

# A callback that is given each object being pickled, and the object's memory if it is an array. It
# returns the object's index among the task's inputs, or None if the object is not to be an input.
InputFinder = Callable[[object, Region | None], int | None]


class Encoded(NamedTuple):
    """A buffer that has yet to be written, as the regions that are to be copied into it."""

    spec: ArraySpec
    size: int
    regions: list[tuple[int, Region]]  # each after its offset in the buffer

    def pieces(self) -> Iterator[tuple[int, Region]]:
        """Yields the pieces of all the regions, each after its offset in the buffer."""
        for offset, region in self.regions:
            for piece in region.pieces():
                yield offset, piece
                offset += piece.size


def region_of_bytes(data: bytes | memoryview, spec: ArraySpec | None = None) -> Region:
    view = memoryview(data)
    return Region(spec, address_of(view), view.nbytes, view)


def from_region(region: Region) -> Encoded:
    """Returns the buffer that consists of this one region."""
    assert region.spec
    return Encoded(region.spec, region.size, [(0, region)])


class _PartsPickler(Pickler):
    """Writes a pickle that has placeholders for its parts, and lists the parts in `parts`."""

    def __init__(self, file: io.BytesIO, find_input: InputFinder | None) -> None:
        # The callback must not refer to `self`, since a cycle would keep the arrays alive.
        parts: list[Part] = []

        def take_buffer(buffer: pickle.PickleBuffer) -> None:
            if buffer is not _PLACEHOLDER:
                parts.append(region_of_bytes(buffer.raw()))

        super().__init__(file, PROTOCOL, take_buffer)
        self.parts = parts
        self._find_input = find_input

    def reducer_override(self, value: object) -> Any:
        region = _arrays.region_of(value)
        input_index = self._find_input(value, region) if self._find_input else None
        part = region if input_index is None else input_index
        if part is None:
            return super().reducer_override(value)
        self.parts.append(part)
        needs_gradient = region is not None and _arrays.needs_gradient(value)
        return _supplied, (_PLACEHOLDER, needs_gradient)


def _lay_out(pickled: bytes, parts: list[Part]) -> Encoded:
    """Arranges a value in parts, as the module's docstring shows.

    The table has an entry for each part: an input's index, or (spec, offset, size). The offset of a
    GPU array counts from the first GPU array.
    """
    table: list[object] = []
    host_regions: list[tuple[int, Region]] = []
    gpu_regions: list[tuple[int, Region]] = []
    host_size = gpu_size = 0
    for part in parts:
        if isinstance(part, int):
            table.append(part)
            continue
        if part.is_on_gpu:
            offset = _round_up(gpu_size, _GPU_ALIGNMENT)
            gpu_size = offset + part.size
            gpu_regions.append((offset, part))
        else:
            offset = _round_up(host_size, _HOST_ALIGNMENT)
            host_size = offset + part.size
            host_regions.append((offset, part))
        table.append((tuple(part.spec) if part.spec else None, offset, part.size))

    pickle_start = host_size
    table_start = pickle_start + len(pickled)
    tail = pickled + pickle.dumps(table, PROTOCOL) + _TRAILER.pack(pickle_start, table_start)
    host_regions.append((pickle_start, region_of_bytes(tail)))
    host_size += len(tail)

    gpu_start = _round_up(host_size, _GPU_ALIGNMENT) if gpu_regions else host_size
    regions = host_regions + [(gpu_start + offset, region) for offset, region in gpu_regions]
    return Encoded(spec_of_bytes(Tag.PARTS, host_size), gpu_start + gpu_size, regions)


def pickle_parts(value: object, find_input: InputFinder | None = None) -> tuple[bytes, list[Part]]:
    """Returns a pickle of the value, and the parts that were kept out of the pickle."""
    file = io.BytesIO()
    pickler = _PartsPickler(file, find_input)
    pickler.dump(value)
    return file.getvalue(), pickler.parts


def assemble(pickled: bytes, parts: list[Part]) -> bytes | Encoded:
    """Makes a buffer from the result of pickle_parts(). With no parts, it is just the pickle."""
    return _lay_out(pickled, parts) if parts else pickled


def encode(value: object) -> bytes | Encoded:
    """Encodes any value. If it returns bytes, they are a pickle that has no parts."""
    if type(value) is bytes:
        return from_region(region_of_bytes(value, spec_of_bytes(Tag.BYTES, len(value))))
    if type(value) in ATOMS:
        return pickle.dumps(value, PROTOCOL)
    region = _arrays.region_of(value)
    if region and region.spec:
        # A layout can express only DLPack's types, and cannot say that a tensor needs a gradient.
        has_dlpack_type = isinstance(region.spec.dtype, str)
        if has_dlpack_type and not _arrays.needs_gradient(value):
            return from_region(region)
    return assemble(*pickle_parts(value))


def fits_in_message(encoded: bytes | Encoded, limit: int) -> bool:
    """Whether the buffer has at most `limit` bytes, all of them in host memory."""
    if isinstance(encoded, bytes):
        return len(encoded) <= limit
    return encoded.size <= limit and not any(region.is_on_gpu for _, region in encoded.regions)


# ---- Decoding ----


class BufferReader(ABC):
    """Reads ranges of a buffer for decode(). There is a subclass for each place that one can be."""

    size: int
    is_read_only = False  # whether the NumPy arrays that are decoded from it must be read-only

    @abstractmethod
    def read_host(self, offset: int, size: int) -> memoryview:
        """Returns a range as writable host memory, which is the buffer's own or a copy."""

    def read_gpu(self, spec: ArraySpec, offset: int, size: int) -> Any:
        """Returns a range as a GPU array, or None if the array is to be in host memory instead."""
        return None


class MemoryReader(BufferReader):
    """Reads a buffer that is already in this process's host memory."""

    def __init__(self, memory: memoryview) -> None:
        self.size = len(memory)
        self._memory = memory

    def read_host(self, offset: int, size: int) -> memoryview:
        return self._memory[offset : offset + size]


def _read_array(reader: BufferReader, spec: ArraySpec, offset: int, size: int) -> Any:
    """Returns a range as an array. A C task's array becomes a memoryview if there is no NumPy."""
    if spec.is_on_gpu or spec.tag == Tag.PLAIN:
        array = reader.read_gpu(spec, offset, size)
        if array is not None:
            return array
    memory = reader.read_host(offset, size)
    if spec.tag == Tag.PLAIN and not find_spec("numpy"):
        return memory.toreadonly() if reader.is_read_only else memory
    return _arrays.wrap_host_memory(spec, memory, reader.is_read_only)


def decode_parts(reader: BufferReader, host_size: int, inputs: Sequence[object] = ()) -> Any:
    """Decodes a value in parts, whose trailer ends at `host_size`. It may refer to `inputs`."""
    memory = reader.read_host(0, host_size)
    pickle_start, table_start = _TRAILER.unpack(memory[-_TRAILER.size :])
    gpu_start = _round_up(host_size, _GPU_ALIGNMENT)

    parts = []
    for entry in pickle.loads(memory[table_start:]):
        if isinstance(entry, int):
            parts.append(inputs[entry])
            continue
        spec_fields, offset, size = entry
        spec = ArraySpec(*spec_fields) if spec_fields else None
        if spec and spec.is_on_gpu:
            parts.append(_read_array(reader, spec, gpu_start + offset, size))
            continue
        data = memory[offset : offset + size]
        if spec:
            parts.append(_arrays.wrap_host_memory(spec, data, reader.is_read_only))
        else:
            parts.append(data.toreadonly() if reader.is_read_only else data)
    return pickle.loads(memory[pickle_start:table_start], buffers=parts)


def decode(reader: BufferReader, spec: ArraySpec | None) -> Any:
    """Decodes any buffer. `spec` is None if it has no layout, and it is then an array of bytes."""
    spec = spec or spec_of_bytes(Tag.PLAIN, reader.size)
    if spec.tag == Tag.PICKLE:
        return pickle.loads(reader.read_host(0, reader.size))
    if spec.tag == Tag.BYTES:
        return bytes(reader.read_host(0, reader.size))
    if spec.tag == Tag.PARTS:
        return decode_parts(reader, host_size=spec.shape[0])
    return _read_array(reader, spec, 0, reader.size)
