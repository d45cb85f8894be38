"""Values on their way between the client's memory and the cluster."""

import ctypes
import pickle
from collections.abc import Sequence
from ctypes import byref
from typing import Any

from treadle import _arrays, _library, _pickling, _values
from treadle._arrays import Form, Tag
from treadle._ffi import address_of
from treadle._session import Deadline, Session, milliseconds
from treadle._values import Encoded

_PICKLE, _PARTS = b"p", b"m"


def _join(session: Session, encoded: Encoded) -> memoryview:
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


def joined(session: Session, encoded: bytes | Encoded) -> Encoded:
    """The same buffer, as one piece."""
    if isinstance(encoded, bytes):
        form = _arrays.form_of_bytes(Tag.PICKLE, len(encoded))
        return _values.whole(_values.flat_bytes(encoded, form))
    if len(encoded.pieces) == 1:
        return encoded
    return _values.whole(_values.flat_bytes(_join(session, encoded), encoded.form))


def put(
    session: Session,
    encoded: bytes | Encoded,
    worker: str | None = None,
    replicas: int = 0,
    keeps_copy: bool = False,
) -> int:
    """Gives a treadle_future. With `keeps_copy`, it is sent again if its worker is lost."""
    encoded = joined(session, encoded)
    flat = encoded.pieces[0][1]
    options = _library.PutOptions(
        worker=None if worker is None else _library.text(worker),
        layout=ctypes.pointer(encoded.form.layout()),
        stream=flat.stream,
        replicas=replicas,
        keep_copy=keeps_copy,
    )
    put_with = session.library.treadle_put_with
    return session.adopt(put_with, session.pointer, flat.address, flat.size, byref(options))[0]


def put_value(session: Session, value: object, **options: Any) -> int:
    """The options are those of put()."""
    try:
        encoded = _values.encode(value)
    except _pickling.ERRORS as error:
        raise _pickling.refusal(f"the {type(value).__name__}", error) from error
    return put(session, encoded, **options)


def seal(session: Session, encoded: bytes | Encoded) -> bytes:
    """A pickle, or a value in parts, as bytes that can ride in a message. The last tells which."""
    if isinstance(encoded, bytes):
        return encoded + _PICKLE
    return bytes(_join(session, encoded)) + _PARTS


def unseal(sealed: bytes, inputs: Sequence[object] = ()) -> Any:
    """A new copy of the value, whose arrays can be written to."""
    if sealed.endswith(_PICKLE):
        return pickle.loads(sealed)
    source = _values.HostSource(memoryview(bytearray(sealed))[:-1])
    return _values.decode_parts(source, source.size, inputs)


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
