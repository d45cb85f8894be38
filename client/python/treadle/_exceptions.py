"""A task's exception, on its way from its executor to the client.

It is taken apart, and each argument and attribute is pickled by itself. So one that is too large, or
that either side cannot pickle or load, costs only itself.
"""

import io
import pickle
import reprlib
import traceback
from contextlib import suppress
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from treadle import _pickling
from treadle._errors import RemoteTraceback, TaskError

_DETAIL_LIMIT = 64 << 10
_TRACEBACK_LIMIT = 24 << 10
_MESSAGE_LIMIT = 900

# The bytes that one value may take. Each is tried in turn, until the whole exception fits.
_VALUE_LIMITS = _DETAIL_LIMIT, 8 << 10, 1 << 10, 128

_HEAP_TYPE = 1 << 9  # among a class's flags: it is not built in


class _Value(NamedTuple):
    pickled: bytes  # empty if it cannot travel
    summary: str


class _Parts(NamedTuple):
    kind: type[BaseException]
    whole: bytes  # its pickle, if its class has a way of its own to make one
    args: list[_Value]
    attributes: dict[str, _Value]
    members: "list[_Parts] | None"  # if it is a group


class Omitted(str):
    """Stands for an exception's argument or attribute that could not travel, and describes it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _fields_of(kind: type) -> dict[str, Any]:
    """The descriptors of what it keeps outside its __dict__: slots, and the likes of errno."""
    return {
        name: field
        for base in reversed(kind.__mro__[:-2])  # the last two are BaseException and object
        for name, field in vars(base).items()
        if isinstance(field, (MemberDescriptorType, GetSetDescriptorType))
        and not name.startswith("__")
        and name != "args"
    }


def _built_in_base(kind: Any) -> Any:
    while kind.__flags__ & _HEAP_TYPE:
        kind = kind.__base__
    return kind


def _is_group(kind: type) -> bool:
    return bool(_built_in_base(kind).__name__ == "BaseExceptionGroup")


# ---- In the executor ----


def _shorten(text: str, limit: int) -> bytes:
    encoded = text.encode(errors="backslashreplace").replace(b"\0", b"\\0")
    if len(encoded) <= limit:
        return encoded
    return encoded[: limit // 2] + b" [...] " + encoded[-limit // 2 :]


class _BoundedFile(io.BytesIO):
    """Stops a pickler as soon as it has written too much."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise OverflowError
        return super().write(data)


def _pickle_within(value: object, limit: int) -> bytes:
    file = _BoundedFile(limit)
    try:
        _pickling.Pickler(file, _pickling.PROTOCOL).dump(value)
    except Exception:
        return b""
    return file.getvalue()


def _summarize(value: object) -> str:
    writer = reprlib.Repr()
    writer.maxother = writer.maxstring = 80
    return writer.repr(value)


def _pack(value: object, limit: int) -> _Value:
    pickled = _pickle_within(value, limit)
    if not pickled and isinstance(value, (str, bytes)):
        text: Any = value
        gap = " [...] " if isinstance(value, str) else b" [...] "
        pickled = _pickle_within(text[: limit // 12] + gap + text[-limit // 12 :], limit)
    is_sure = pickled and type(value) in _pickling.ATOMS
    return _Value(pickled, "" if is_sure else _summarize(value))


def _take_apart(error: Any, limit: int) -> _Parts:
    kind = type(error)
    attributes = dict(vars(error))
    for name, field in _fields_of(kind).items():
        with suppress(AttributeError):
            value = field.__get__(error)
            # To OSError, a file name of None is not the same as none.
            if value is not None or field.__objclass__.__flags__ & _HEAP_TYPE:
                attributes[name] = value
    args, members = error.args, None
    if _is_group(kind):
        args = args[:1]
        everyone = attributes.pop("exceptions")
        members = [_take_apart(member, limit) for member in everyone[: limit // 4]]
        if len(members) < len(everyone):
            note = f"Only the first {len(members)} of its {len(everyone)} members could travel."
            attributes["__notes__"] = [*attributes.get("__notes__", ()), note]

    base = _built_in_base(kind)
    has_own_way = kind.__reduce__ is not base.__reduce__ or base.__module__ != "builtins"
    return _Parts(
        kind,
        _pickle_within(error, limit) if has_own_way else b"",
        [_pack(value, limit) for value in args],
        {name: _pack(value, limit) for name, value in attributes.items()},
        members,
    )


def _pickle_exception(error: BaseException, summary: str, room: int) -> bytes:
    """The most faithful form that fits, or else nothing."""
    for limit in _VALUE_LIMITS:
        with suppress(Exception):
            if pickled := _pickle_within(_take_apart(error, limit), room):
                return pickled
    return _pickle_within(_Parts(type(error), b"", [_Value(b"", summary)], {}, None), room)


def describe(error: BaseException) -> tuple[bytes, bytes]:
    """The message and the detail of a task's failure."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    text = _shorten("".join(report.format()), _TRACEBACK_LIMIT)
    message = _shorten("".join(report.format_exception_only()).strip(), _MESSAGE_LIMIT)

    # A SystemExit or a KeyboardInterrupt is not for the client's program to obey.
    pickled = b""
    if isinstance(error, Exception):
        summary = _shorten(str(report), _MESSAGE_LIMIT).decode(errors="replace")
        pickled = _pickle_exception(error, summary, _DETAIL_LIMIT - len(text) - 1)
    return message, text + b"\0" + pickled


# ---- In the client ----


def _unpack(value: _Value) -> Any:
    try:
        return pickle.loads(value.pickled)
    except Exception:
        return Omitted(value.summary)


def _create(parts: _Parts) -> BaseException:
    """Pickle would call its __init__ with its `args`, which many do not expect."""
    kind, args = parts.kind, tuple(map(_unpack, parts.args))
    if parts.members is not None:
        args = *args, [_put_together(member) for member in parts.members]
    error: Any = None
    with suppress(Exception):
        error = pickle.loads(parts.whole)
    if type(error) is not kind:
        error = _built_in_base(kind).__new__(kind, *(args if _is_group(kind) else ()))
    object.__setattr__(error, "args", args)
    created: BaseException = error
    return created


def _put_together(parts: _Parts) -> BaseException:
    error = _create(parts)
    fields = _fields_of(parts.kind)
    for name, packed in parts.attributes.items():
        value = _unpack(packed)
        if name in fields:
            with suppress(AttributeError, TypeError):  # it is read-only, or of one type
                fields[name].__set__(error, value)
        elif type(value) is not Omitted or name not in vars(error):
            vars(error)[name] = value
    return error


def revive(message: str, detail: bytes, origin: str) -> Exception:
    """The exception that `describe` has described, or a TaskError if its type is unknown here."""
    text, _, pickled = detail.partition(b"\0")
    error: Any
    try:
        error = _put_together(pickle.loads(pickled))
    except Exception:
        error = TaskError(message)
    cause = RemoteTraceback(f"in {origin}\n{text.decode(errors='replace').rstrip()}")
    object.__setattr__(error, "__cause__", cause)  # it may be a frozen dataclass
    revived: Exception = error
    return revived
