"""Values on their way between the client's memory and the cluster."""

import ctypes
from ctypes import byref, c_void_p
from typing import Any

from treadle import _arrays, _library, _values
from treadle._arrays import Form, Tag
from treadle._ffi import address_of
from treadle._session import Deadline, Session, milliseconds
from treadle._values import Encoded


def join(session: Session, encoded: Encoded) -> memoryview:
    """The whole buffer, in host memory."""
    session.require_open()
    memory = memoryview(bytearray(encoded.size))
    base = address_of(memory)
    for offset, flat in encoded.pieces:
        if flat.is_on_gpu:
            copy = session.library.treadle_python_copy
            session.check(
                copy(session.pointer, base + offset, flat.address, flat.size, flat.stream)
            )
        else:
            ctypes.memmove(base + offset, flat.address, flat.size)
    return memory


def put(session: Session, encoded: bytes | Encoded, worker: str | None, replicas: int) -> int:
    """Gives a treadle_future."""
    if isinstance(encoded, bytes):
        form = _arrays.form_of_bytes(Tag.PICKLE, len(encoded))
        encoded = _values.whole(_values.flat_bytes(encoded, form))
    is_whole = len(encoded.pieces) == 1
    flat = encoded.pieces[0][1] if is_whole else _values.flat_bytes(join(session, encoded))
    options = _library.PutOptions(
        worker=None if worker is None else _library.text(worker),
        layout=ctypes.pointer(encoded.form.layout()),
        stream=flat.stream,
        replicas=replicas,
    )
    future = c_void_p()
    status = session.library.treadle_put_with(
        session.pointer, flat.address, flat.size, byref(options), byref(future)
    )
    session.check(status)
    return future.value or 0


class Remote(_values.Source):
    """A future's buffer. `device` is the client's: "auto", "cpu" or the index of a GPU."""

    def __init__(
        self, session: Session, future: int, size: int, device: str | int, deadline: Deadline
    ) -> None:
        self.size = size
        self._session = session
        self._future = future
        self._device = device
        self._deadline = deadline

    def _read(self, address: int, offset: int, size: int, stream: int) -> None:
        session = self._session
        options = _library.GetOptions(offset=offset, stream=stream)
        timeout = milliseconds(self._deadline.left())
        status = session.library.treadle_get_part(
            session.pointer, self._future, address, size, byref(options), timeout
        )
        session.check(status)

    def host(self, offset: int, size: int) -> memoryview:
        memory = _arrays.new_on_host(size)
        self._read(address_of(memory), offset, size, 0)
        return memory

    def gpu(self, form: Form, offset: int, size: int) -> Any:
        index = self._device if isinstance(self._device, int) else None
        is_wanted = index is not None or (self._device == "auto" and form.is_on_gpu)
        if not is_wanted or (index is None and not _arrays.can_use_gpu(form)):
            return None
        array, address, stream = _arrays.new_on_gpu(form, size, index)
        self._read(address, offset, size, stream)
        return array
