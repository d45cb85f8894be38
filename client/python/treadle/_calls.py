"""A task's arguments, on their way from the client to the executor.

Futures among them become the task's inputs, and so do large arrays. The last byte tells the form.
"""

import hashlib
import pickle
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from treadle import _pickling, _transfer, _values
from treadle._arrays import Flat
from treadle._functions import Way
from treadle._future import Future
from treadle._pickling import ATOMS, PROTOCOL
from treadle._session import Session

# Besides those of _transfer.seal(), for (args, kwargs), there are these forms.
# A pickle of the positional arguments, all atoms, with `...` for each input in turn:
_SIMPLE = ord(".")
# The last input is bytes in one of the other forms:
_ELSEWHERE = b"e"

# After any form, a task whose definition has no closure has a rider, and then the rider's size.
_RIDER_SIZE = struct.Struct("I")

# What is larger goes straight to a worker, and not through the scheduler and its journal.
_ARRAY_LIMIT = 64 << 10
_CALL_LIMIT = 512 << 10

_HEADER = struct.Struct("NN")
_WORD = struct.calcsize("P")
_PADDING = [bytes(-size % _WORD) for size in range(_WORD)]


def _simple(args: Sequence[Any], inputs: list[int]) -> bytes | None:
    """None unless all the arguments are atoms and futures. Those are added to `inputs`."""
    atoms = []
    for arg in args:
        if type(arg) in ATOMS:
            atoms.append(arg)
        elif type(arg) is Future:
            inputs.append(arg._pointer)
            atoms.append(...)
        else:
            return None
    if len(inputs) > 1 and len(set(inputs)) < len(inputs):
        return None  # only a pickle can say that two arguments are one object
    return pickle.dumps(atoms, PROTOCOL)


def _frame(call: bytes, inputs: list[int]) -> bytes:
    header = _HEADER.pack(len(inputs), len(call))
    if inputs:
        header += struct.pack(f"{len(inputs)}P", *inputs)
    return header + call + _PADDING[len(call) % _WORD]


def pack_simple(args: Sequence[Any]) -> bytes | None:
    """As a Packer would, but quicker, for a task with no rider. None if the call needs a Packer."""
    inputs: list[int] = []
    call = _simple(args, inputs)
    return None if call is None or len(call) > _CALL_LIMIT else _frame(call, inputs)


class _Upload(NamedTuple):
    value: object  # so that its id stays its own
    future: int
    digest: bytes | None = None


def _digest_of(flat: Flat) -> bytes:
    digest = hashlib.sha256(repr(flat.form).encode())
    digest.update(flat.view())
    return digest.digest()


class Packer:
    """Packs calls as treadle_python_submit() takes them.

    An array that several calls have is uploaded once. With `is_lazy`, the program runs between the
    calls and may refill an array, so one that comes again is compared with what was uploaded.
    """

    __slots__ = (
        "_held",
        "has_uploaded",
        "_session",
        "_way",
        "_tail",
        "_is_lazy",
        "_now",
        "_before",
    )

    def __init__(self, session: Session, way: Way, is_lazy: bool = False) -> None:
        self._held: list[int] = []  # the calls' inputs, which must live until those are submitted
        self.has_uploaded = False
        self._session = session
        self._way = way
        self._tail = way.rider and way.rider + _RIDER_SIZE.pack(len(way.rider))
        self._is_lazy = is_lazy
        # By id: the uploads that are known to be up to date, and those of the call before.
        self._now: dict[int, _Upload] = {}
        self._before: dict[int, _Upload] = {}

    def let_go(self) -> None:
        """Once the calls so far have been submitted."""
        self._held.clear()
        self.has_uploaded = False

    def _put(self, value: object) -> int:
        self.has_uploaded = True
        return _transfer.put_value(self._session, value, keeps_copy=True)

    def _upload(self, array: object, flat: Flat) -> int:
        upload = self._now.get(id(array))
        if upload is None:
            upload = self._before.get(id(array))
            digest = _digest_of(flat) if upload and not flat.is_on_gpu else None
            if not (upload and digest and digest == upload.digest):
                upload = _Upload(array, self._put(array), digest)
            self._now[id(array)] = upload
        return upload.future

    def _general(self, call: object, inputs: list[int]) -> bytes:
        def link(value: object, flat: Flat | None) -> int | None:
            if flat and (flat.size > _ARRAY_LIMIT or flat.is_on_gpu):
                inputs.append(self._upload(value, flat))
            elif isinstance(value, Future):
                inputs.append(value._pointer)
            else:
                return None
            return len(inputs) - 1

        if self._is_lazy:
            self._before, self._now = self._now, {}
        try:
            encoded = _values.assemble(*_values.pickle_parts(call, link))
        except _pickling.ERRORS as error:
            raise _pickling.refusal("the task's arguments", error) from error
        return _transfer.seal(self._session, encoded)

    def pack(self, args: Sequence[Any], kwargs: Mapping[str, object]) -> bytes:
        inputs: list[int] = []
        call = None if kwargs else _simple(args, inputs)
        if call is None:
            inputs = []
            call = self._general((args, kwargs), inputs)
        if len(call) > _CALL_LIMIT:
            inputs.append(self._put(call))
            call = _ELSEWHERE
        if self._tail:
            call += self._tail
            inputs += filter(None, [self._way.upload])
        if inputs:
            self._held += inputs
        return _frame(call, inputs)


# ---- In the executor ----


def apply(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """Stands in for a function that travels among its own arguments."""
    return function(*args, **kwargs)


def split_rider(call: bytes) -> tuple[bytes, bytes]:
    """The call itself, and its rider."""
    end = len(call) - _RIDER_SIZE.size
    start = end - _RIDER_SIZE.unpack(call[end:])[0]
    return call[:start], call[start:end]


def run(function: Callable[..., object], call: bytes, inputs: list[Any]) -> object:
    if call == _ELSEWHERE:
        call = inputs.pop()
    if call[-1] == _SIMPLE:
        args = pickle.loads(call)
        if inputs:
            values = iter(inputs)
            args = [next(values) if arg is ... else arg for arg in args]
        return function(*args)
    args, kwargs = _transfer.unseal(call, inputs)
    return function(*args, **kwargs)
