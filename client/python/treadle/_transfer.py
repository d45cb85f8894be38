"""Moves encoded values between the client's memory and the cluster.

A value goes to the cluster in one of two ways. put() uploads it as a buffer of its own, which has a
future. embed() turns it into bytes that travel inside a message, as a task's arguments do.
RemoteReader fetches a future's buffer.
"""

import ctypes
import pickle
from collections.abc import Sequence
from ctypes import byref
from typing import Any

from treadle import _arrays, _library, _pickling, _values
from treadle._arrays import ArraySpec, Tag
from treadle._ffi import address_of
from treadle._session import Session
from treadle._timeouts import Deadline, milliseconds
from treadle._values import Encoded

# The last byte of an embedded value, which says whether it is a plain pickle or is in parts.
_PICKLE_MARK, _PARTS_MARK = b"p", b"m"


def _copy_to_host(session: Session, encoded: Encoded) -> memoryview:
    """Copies all the regions of a buffer to their places in new host memory, and returns that."""
    session.require_open()
    memory = memoryview(bytearray(encoded.size))
    base = address_of(memory)
    for offset, region in encoded.pieces():
        if region.is_on_gpu:
            status = session.library.treadle_python_copy(
                session.pointer, base + offset, region.address, region.size, region.stream
            )
            session.check(status)
        else:
            ctypes.memmove(base + offset, region.address, region.size)
    return memory


def as_one_region(session: Session, encoded: bytes | Encoded) -> Encoded:
    """Returns the same buffer as a single region. That takes a copy if it has several pieces."""
    if isinstance(encoded, bytes):
        spec = _arrays.spec_of_bytes(Tag.PICKLE, len(encoded))
        return _values.from_region(_values.region_of_bytes(encoded, spec))
    if len(encoded.regions) == 1 and not encoded.regions[0][1].copy_piece:
        return encoded
    memory = _copy_to_host(session, encoded)
    return _values.from_region(_values.region_of_bytes(memory, encoded.spec))


def put(
    session: Session,
    encoded: bytes | Encoded,
    worker: str | None = None,
    replicas: int = 0,
    keep_copy: bool = False,
) -> int:
    """Uploads a buffer, and returns the handle of its future.

    The options are those of treadle_put_options. With `keep_copy`, the C library keeps a copy of
    the buffer, and sends it again if the worker that holds it is lost.
    """
    encoded = as_one_region(session, encoded)
    [(_, region)] = encoded.regions
    options = _library.PutOptions(
        worker=None if worker is None else _library.c_string(worker),
        layout=ctypes.pointer(encoded.spec.layout()),
        stream=region.stream,
        replicas=replicas,
        keep_copy=keep_copy,
    )
    return session.call_for_handles(
        session.library.treadle_put_with,
        session.pointer,
        region.address,
        region.size,
        byref(options),
    )[0]


def put_value(session: Session, value: object, **options: Any) -> int:
    """Encodes a value and uploads it with put(), which takes the `options`."""
    try:
        encoded = _values.encode(value)
    except _pickling.ERRORS as error:
        raise _pickling.unpicklable_error(f"the {type(value).__name__}", error) from error
    return put(session, encoded, **options)


def embed(session: Session, encoded: bytes | Encoded) -> bytes:
    """Turns a pickle, or a value in parts, into bytes that can travel inside a message."""
    if isinstance(encoded, bytes):
        return encoded + _PICKLE_MARK
    return bytes(_copy_to_host(session, encoded)) + _PARTS_MARK


def load_embedded(embedded: bytes, inputs: Sequence[object] = ()) -> Any:
    """Decodes what embed() has made. Each call returns a new copy, whose arrays are writable."""
    if embedded.endswith(_PICKLE_MARK):
        return pickle.loads(embedded)  # pickle ignores the mark, which comes after its own end
    reader = _values.MemoryReader(memoryview(bytearray(embedded))[:-1])
    return _values.decode_parts(reader, reader.size, inputs)


class RemoteReader(_values.BufferReader):
    """Fetches ranges of a finished future's buffer from the cluster.

    `device` is where the client wants arrays: "auto", "cpu" or the index of a GPU.
    """

    def __init__(
        self, session: Session, handle: int, size: int, device: str | int, deadline: Deadline
    ) -> None:
        self.size = size
        self._session = session
        self._handle = handle
        self._device = device
        self._deadline = deadline

    def _fetch_into(self, address: int, offset: int, size: int, stream: int = 0) -> None:
        session = self._session
        options = _library.GetOptions(offset=offset, stream=stream)
        timeout = milliseconds(self._deadline.remaining())
        status = session.library.treadle_get_part(
            session.pointer, self._handle, address, size, byref(options), timeout
        )
        session.check(status)

    def read_host(self, offset: int, size: int) -> memoryview:
        memory = _arrays.allocate_on_host(size)
        self._fetch_into(address_of(memory), offset, size)
        return memory

    def read_gpu(self, spec: ArraySpec, offset: int, size: int) -> Any:
        gpu: int | None
        if isinstance(self._device, int):
            gpu = self._device
        elif self._device == "auto" and spec.is_on_gpu and _arrays.can_use_gpu(spec):
            gpu = None  # the current one
        else:
            return None
        array, address, stream = _arrays.allocate_on_gpu(spec, size, gpu)
        self._fetch_into(address, offset, size, stream)
        return array
