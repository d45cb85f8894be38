"""Submits tasks whose function is a C plugin's, or a CUDA kernel, and not Python's.

Such a task takes no pickled call. Its positional arguments become its inputs, and its keyword
arguments become treadle_args.
"""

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
    """A C task function or a CUDA kernel, from Client.load() or Client.load_kernel().

    Pass it to submit() or map() in place of a Python function. Positional arguments are the task's
    inputs, such as futures and arrays. Keyword arguments are numbers, strings or bytes.

    Attributes:
        name: The function's name.
    """

    def __init__(self, client: "Client", pointer: int, name: str) -> None:
        self._client = client  # kept alive because it owns the treadle_function
        self._pointer = pointer  # the treadle_function
        self.name = name

    def __repr__(self) -> str:
        return f"<treadle.Function {self.name}>"


def _make_argument(name: str, value: object) -> Argument:
    c_name = _library.c_string(name)
    if isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise ValueError(f"the argument {name!r} does not fit in 64 bits")
        return Argument(c_name, Argument.INT, integer=int(value))
    if isinstance(value, Real):
        return Argument(c_name, Argument.FLOAT, real=float(value))
    if isinstance(value, str):
        return Argument(c_name, Argument.STRING, data=_library.c_string(value))
    if isinstance(value, bytes):
        return Argument(c_name, Argument.BYTES, data=value, size=len(value))
    raise TypeError(f"the argument {name!r} is not a number, str or bytes; inputs go by position")


def submit(
    client: "Client",
    model: _library.Task,
    function: Function,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> list[int]:
    """Submits a task that has the options of `model`, and returns a handle for each output."""
    arguments = [_make_argument(name, value) for name, value in kwargs.items()]
    # A C task refuses a broadcast array, so one that is given directly is expanded.
    inputs: list[Future[Any]] = [
        arg if isinstance(arg, Future) else client._put_argument(_arrays.expand_broadcast(arg))
        for arg in args
    ]
    task = _library.Task.from_buffer_copy(model)
    task.fn = function._pointer
    task.inputs = _library.c_array(c_void_p, [future._handle for future in inputs])
    task.input_count = len(inputs)
    task.args = _library.c_array(Argument, arguments)
    task.arg_count = len(arguments)

    session = client._session
    return session.call_for_handles(
        session.library.treadle_submit,
        session.pointer,
        byref(task),
        count=task.output_count * (task.ranks or 1),
    )
