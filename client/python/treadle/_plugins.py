"""Tasks whose functions are C, or CUDA source."""

from collections.abc import Mapping, Sequence
from ctypes import byref, c_void_p
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from treadle import _arrays, _library
from treadle._future import Future
from treadle._library import Argument

if TYPE_CHECKING:
    from treadle._client import Client


class Function:
    """A plugin's function or a kernel, from Client.load() or Client.load_kernel().

    Submitted, it takes its inputs by position and its arguments by name.
    """

    def __init__(self, client: "Client", pointer: int, name: str) -> None:
        self._client = client  # which owns the treadle_function
        self._pointer = pointer
        self.name = name

    def __repr__(self) -> str:
        return f"<treadle.Function {self.name}>"


def _argument(name: str, value: object) -> Argument:
    key = _library.text(name)
    if isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise ValueError(f"the argument {name!r} does not fit in 64 bits")
        return Argument(key, Argument.INT, integer=int(value))
    if isinstance(value, Real):
        return Argument(key, Argument.FLOAT, real=float(value))
    if isinstance(value, str):
        return Argument(key, Argument.STRING, data=_library.text(value))
    if isinstance(value, bytes):
        return Argument(key, Argument.BYTES, data=value, size=len(value))
    raise TypeError(f"the argument {name!r} is not a number, str or bytes; inputs go by position")


def submit(
    client: "Client",
    model: _library.Task,
    function: Function,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> list[int]:
    """Gives a treadle_future for each output."""
    arguments = [_argument(name, value) for name, value in kwargs.items()]
    inputs: list[Future[Any]] = [
        arg if isinstance(arg, Future) else client._put_argument(_arrays.filled_in(arg))
        for arg in args
    ]
    task = _library.Task.from_buffer_copy(model)
    task.fn = function._pointer
    task.inputs = _library.array(c_void_p, [future._pointer for future in inputs])
    task.input_count = len(inputs)
    task.args = _library.array(Argument, arguments)
    task.arg_count = len(arguments)

    session = client._session
    submit = session.library.treadle_submit
    return session.adopt(submit, session.pointer, byref(task), count=task.output_count)
