"""A task's arguments, on their way from the client to the executor.

Futures among them become the task's inputs, and so do large arrays. The last byte tells the form.
"""

import pickle
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from treadle import _pickling, _transfer, _values
from treadle._arrays import Flat
from treadle._future import Future
from treadle._pickling import ATOMS, PROTOCOL

if TYPE_CHECKING:
    from treadle._client import Client

# A pickle of the positional arguments, all atoms, with `...` for each input in turn.
_SIMPLE = ord(".")
# A value that is (args, kwargs, rider), as a pickle or in parts.
_PICKLE = b"p"
_PARTS = b"m"
# The last input is bytes in one of the other forms.
_ELSEWHERE = b"e"

# What is larger goes straight to a worker, and not through the scheduler and its journal.
_ARRAY_LIMIT = 64 << 10
_CALL_LIMIT = 512 << 10

_HEADER = struct.Struct("NN")
_WORD = struct.calcsize("P")
_PADDING = [bytes(-size % _WORD) for size in range(_WORD)]


class Packer:
    """Packs calls as treadle_python_submit() takes them. It must live until they are submitted."""

    __slots__ = ("_client", "_uploads")

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._uploads: dict[int, tuple[object, Future[Any]]] = {}  # by id

    def _upload(self, value: object) -> Future[Any]:
        if id(value) not in self._uploads:
            self._uploads[id(value)] = value, self._client._put(value)
        return self._uploads[id(value)][1]

    def _general(self, call: object, inputs: list[int]) -> bytes:
        def link(value: object, flat: Flat | None) -> int | None:
            if flat and (flat.size > _ARRAY_LIMIT or flat.is_on_gpu):
                value = self._upload(value)
            if not isinstance(value, Future):
                return None
            inputs.append(value._pointer)
            return len(inputs) - 1

        try:
            encoded = _values.assemble(*_values.pickle_parts(call, link))
        except _pickling.ERRORS as error:
            raise _pickling.refusal("the task's arguments", error) from error
        if isinstance(encoded, bytes):
            return encoded + _PICKLE
        return bytes(_transfer.join(self._client._session, encoded)) + _PARTS

    def pack(self, args: Sequence[Any], kwargs: Mapping[str, object], rider: bytes | None) -> bytes:
        inputs = []
        atoms = []
        for arg in args:
            if type(arg) is Future:
                inputs.append(arg._pointer)
                atoms.append(...)
            elif type(arg) in ATOMS:
                atoms.append(arg)
        if kwargs or rider or len(atoms) < len(args):
            inputs = []
            call = self._general((args, kwargs, rider), inputs)
        else:
            call = pickle.dumps(atoms, PROTOCOL)

        if len(call) > _CALL_LIMIT:
            inputs.append(self._upload(call)._pointer)
            call = _ELSEWHERE
        header = _HEADER.pack(len(inputs), len(call))
        if inputs:
            header += struct.pack(f"{len(inputs)}P", *inputs)
        return header + call + _PADDING[len(call) % _WORD]


def run(
    function: Callable[..., object] | None, call: bytes, inputs: list[Any], is_read_only: bool
) -> object:
    """In the executor. `function` is None if one rides with the call."""
    if call == _ELSEWHERE:
        call = inputs.pop()
    if call[-1] == _SIMPLE and function is not None:
        args = pickle.loads(call)
        if inputs:
            values = iter(inputs)
            args = [next(values) if arg is ... else arg for arg in args]
        return function(*args)

    if call.endswith(_PICKLE):
        args, kwargs, rider = pickle.loads(call)
    else:
        source = _values.HostSource(memoryview(bytearray(call))[:-1], is_read_only)
        args, kwargs, rider = _values.decode_parts(source, source.size, inputs)
    return (pickle.loads(rider) if function is None else function)(*args, **kwargs)
