"""Packs a task's arguments in the client, and unpacks them in the executor.

The packed arguments are the task's *call*. Futures among the arguments become the task's inputs,
and so do large arrays, which are uploaded first. A call has one of three forms, which its last byte
tells:

- Simple. If all the arguments are positional, and are atoms or futures, the call is a plain pickle
  of their list, with `...` in the place of each future.
- General. The call is (args, kwargs) as _transfer.embed() writes it.
- Uploaded. A call that is too large for a message becomes an input, and only a mark is left.

If the task's closure is attached (see _functions), the closure and then its size follow the call.
"""

import hashlib
import pickle
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from treadle import _gpu_inputs, _pickling, _transfer, _values
from treadle._arrays import Region
from treadle._functions import FunctionRef
from treadle._future import Future
from treadle._handles import Actor
from treadle._pickling import ATOMS, PROTOCOL
from treadle._session import Session

_SIMPLE_MARK = ord(".")  # the byte with which every pickle ends
_UPLOADED_CALL = b"e"
_CLOSURE_SIZE = struct.Struct("I")

# An array or a call with more bytes than this goes straight to a worker, so that it does not pass
# through the scheduler and its journal.
_ARRAY_LIMIT = 64 << 10
_CALL_LIMIT = 512 << 10

_FRAME_HEADER = struct.Struct("NN")
_WORD_SIZE = struct.calcsize("P")
_PADDING = [bytes(-remainder % _WORD_SIZE) for remainder in range(_WORD_SIZE)]


# ---- In the client ----


def _pickle_simple(args: Sequence[Any], inputs: list[int]) -> bytes | None:
    """Returns a simple call, and adds its futures' handles to `inputs`.

    Returns None if the arguments need a general call. `inputs` is then of no use.
    """
    atoms = []
    for arg in args:
        if type(arg) in ATOMS:
            atoms.append(arg)
        elif type(arg) is Future:
            inputs.append(arg._handle)
            atoms.append(...)
        else:
            return None
    if len(inputs) > 1 and len(set(inputs)) < len(inputs):
        return None  # only a general call can say that two arguments are one object
    return pickle.dumps(atoms, PROTOCOL)


def _frame(call: bytes, inputs: list[int]) -> bytes:
    """Returns one task's entry in the `calls` that treadle_python_submit() takes."""
    header = _FRAME_HEADER.pack(len(inputs), len(call))
    if inputs:
        header += struct.pack(f"{len(inputs)}P", *inputs)
    return header + call + _PADDING[len(call) % _WORD_SIZE]


def pack_simple(args: Sequence[Any]) -> bytes | None:
    """Returns the frame of a simple call, or None if the arguments need a Packer.

    This is quicker than making a Packer, but is only for a task whose closure is not attached.
    """
    inputs: list[int] = []
    call = _pickle_simple(args, inputs)
    if call is None or len(call) > _CALL_LIMIT:
        return None
    return _frame(call, inputs)


class _Upload(NamedTuple):
    """An array among the arguments that has been uploaded."""

    array: object  # held so that no other object gets its id
    handle: int
    digest: bytes | None  # of its contents; None on a GPU, and until the array is seen again


def _digest_of(region: Region) -> bytes:
    digest = hashlib.sha256(repr(region.spec).encode())
    digest.update(region.view())
    return digest.digest()


class Packer:
    """Packs any number of calls of one function into frames for treadle_python_submit().

    An array that several of the calls share is uploaded once. `arrays_may_change` says that the
    program runs between the calls, as a generator does, and so may refill an array. An upload is
    then used again only by the very next call, and only if the array's digest has not changed.
    """

    __slots__ = (
        "has_uploaded",
        "_session",
        "_function",
        "_suffix",
        "_arrays_may_change",
        "_held_inputs",
        "_uploads",
        "_previous_uploads",
    )

    def __init__(
        self, session: Session, function: FunctionRef, arrays_may_change: bool = False
    ) -> None:
        self.has_uploaded = False  # since the last release_inputs()
        self._session = session
        self._function = function
        self._suffix = b""  # what follows each call
        if function.attached:
            self._suffix = function.attached + _CLOSURE_SIZE.pack(len(function.attached))
        self._arrays_may_change = arrays_may_change
        # A frame has only the addresses of its inputs, so these handles keep the futures alive.
        self._held_inputs: list[int] = []
        # The uploads that are known to be up to date, and the previous call's. The key is the
        # array's id, and whether it was uploaded in parts.
        self._uploads: dict[tuple[int, bool], _Upload] = {}
        self._previous_uploads: dict[tuple[int, bool], _Upload] = {}

    def release_inputs(self) -> None:
        """Drops the inputs of the frames packed so far. Call it once they have been submitted."""
        self._held_inputs.clear()
        self.has_uploaded = False

    def _put(self, value: object, in_parts: bool = False) -> int:
        self.has_uploaded = True
        if in_parts:
            encoded = _values.assemble(*_values.pickle_parts(value))
            return _transfer.put(self._session, encoded, keep_copy=True)
        return _transfer.put_value(self._session, value, keep_copy=True)

    def _upload_array(self, array: object, region: Region, is_argument: bool) -> int:
        """Returns the handle of an up-to-date upload of the array, which may be inside an argument.

        With `gpu_inputs`, an input that is a single array arrives on the GPU. That would break an
        object such as a data frame, so an array that is inside an argument is uploaded in parts.
        """
        in_parts = self._function.has_gpu_inputs and not (is_argument or region.is_on_gpu)
        key = id(array), in_parts
        upload = self._uploads.get(key)
        if upload is None:
            upload = self._previous_uploads.get(key)
            digest = _digest_of(region) if upload and not region.is_on_gpu else None
            if upload is None or digest is None or digest != upload.digest:
                upload = _Upload(array, self._put(array, in_parts), digest)
            self._uploads[key] = upload
        return upload.handle

    def pickle_general(
        self, args: Sequence[object], kwargs: Mapping[str, object], inputs: list[int]
    ) -> bytes:
        """Returns a general call, and adds the handles of its inputs to `inputs`."""
        argument_ids = {*map(id, args), *map(id, kwargs.values())}

        def find_input(value: object, region: Region | None) -> int | None:
            if region and (region.size > _ARRAY_LIMIT or region.is_on_gpu):
                inputs.append(self._upload_array(value, region, id(value) in argument_ids))
            elif isinstance(value, Future):
                inputs.append(value._handle)
            elif type(value) is Actor and value._reference.future.client._session is self._session:
                inputs.append(value._reference.future._handle)
            else:
                return None
            return len(inputs) - 1

        if self._arrays_may_change:
            self._previous_uploads, self._uploads = self._uploads, {}
        try:
            encoded = _values.assemble(*_values.pickle_parts((args, kwargs), find_input))
        except _pickling.ERRORS as error:
            raise _pickling.unpicklable_error("the task's arguments", error) from error
        return _transfer.embed(self._session, encoded)

    def pack(self, args: Sequence[Any], kwargs: Mapping[str, object]) -> bytes:
        """Returns the frame of one call. The packer must live until the frame is submitted."""
        inputs: list[int] = []
        call = None if kwargs else _pickle_simple(args, inputs)
        if call is None:
            inputs = []
            call = self.pickle_general(args, kwargs, inputs)
        if len(call) > _CALL_LIMIT:
            inputs.append(self._put(call))
            call = _UPLOADED_CALL
        if self._suffix:
            call += self._suffix
            if self._function.upload:
                inputs.append(self._function.upload)
        if inputs:
            self._held_inputs += inputs
        return _frame(call, inputs)


def bind_keywords(
    session: Session, function: object, kwargs: Mapping[str, object], has_gpu_inputs: bool
) -> tuple[Callable[..., object], list[int]]:
    """Copies a function and its keywords as they are now, for calls that are submitted later.

    Returns the function of those calls, and the handles of the inputs that must come before their
    own arguments.
    """
    inputs: list[int] = []
    embedded = Packer(session, FunctionRef(0, has_gpu_inputs)).pickle_general(
        [function], kwargs, inputs
    )
    return partial(_call_with_keywords, embedded, len(inputs)), inputs


# ---- In the executor ----


def _unbind_keywords(embedded: bytes, input_count: int, *args: object) -> tuple[Any, Any, Any]:
    """Returns the function that was given to bind_keywords(), and the call's args and kwargs."""
    [function], kwargs = _transfer.load_embedded(embedded, args[:input_count])
    return function, args[input_count:], kwargs


def _call_with_keywords(*bound_args: Any) -> object:
    function, args, kwargs = _unbind_keywords(*bound_args)
    return function(*args, **kwargs)


def apply_on_gpu(
    copy_as_gpu_array: Callable[[Region], object], function: Any, /, *args: object, **kwargs: object
) -> object:
    """Calls the function of a task that has the option `gpu_inputs`."""
    if type(function) is partial and function.func is _call_with_keywords:
        function, args, kwargs = _unbind_keywords(*function.args, *args)
    args, kwargs = _gpu_inputs.move_arrays((args, kwargs), copy_as_gpu_array)
    return function(*args, **kwargs)


def apply(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """The function of a task whose real function has to travel as its first argument."""
    return function(*args, **kwargs)


def split_off_closure(data: bytes) -> tuple[bytes, bytes]:
    """Returns a task's call, and the pickled closure that is attached to it."""
    end = len(data) - _CLOSURE_SIZE.size
    (size,) = _CLOSURE_SIZE.unpack(data[end:])
    start = end - size
    return data[:start], data[start:end]


def invoke(function: Callable[..., object], call: bytes, inputs: list[Any]) -> object:
    """Unpacks a call, with the values of the task's inputs in their places, and makes it."""
    if call == _UPLOADED_CALL:
        call = inputs.pop()
    if call[-1] == _SIMPLE_MARK:
        args = pickle.loads(call)
        if inputs:
            values = iter(inputs)
            args = [next(values) if arg is ... else arg for arg in args]
        return function(*args)
    args, kwargs = _transfer.load_embedded(call, inputs)
    return function(*args, **kwargs)
