"""Walks the objects that a function carries with it when it is pickled.

A function that is pickled by value carries its defaults, its closure, the globals that it uses, and
in turn whatever those contain. The walk sorts these objects into three kinds:

- A *constant* cannot change, or is pickled by name: a number, a string, an importable function.
- A *holder* refers to other objects, its *parts*, in a way that this module knows how to list: a
  list, a dict, a function, a class of the script, an instance with only a __dict__.
- An *opaque* object is anything else, such as an array. The walk cannot see a change inside it.

_snapshots and _guards use the walk to find out whether a function has changed. The walk takes care
to run none of the user's code, such as a __getattr__, which could itself change something.
"""

import copyreg
import dis
import enum
import functools
import sys
import types
import typing
from collections.abc import Callable, Iterable
from itertools import chain
from operator import attrgetter, is_
from typing import Any

from treadle import _classes
from treadle._pickling import ATOMS, is_by_name, is_module_by_name, is_singleton

# Past this many objects, walking a function takes the client longer than pickling it.
_OBJECT_LIMIT = 2048

_CONSTANT_TYPES = ATOMS | {
    types.CodeType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(...),
    range,
}

# More constants: objects that never change, or that unpickle as the other process's own object, as
# a logger does. They are listed by the module of their type, or by that module and the type's name.
_CONSTANT_TYPE_MODULES = frozenset({"dataclasses", "datetime", "enum", "typing"})
_CONSTANT_TYPE_NAMES = frozenset(
    {
        ("_collections", "_tuplegetter"),
        ("collections", "_tuplegetter"),
        ("decimal", "Decimal"),
        ("logging", "Logger"),
        ("logging", "RootLogger"),
        ("numpy", "ufunc"),
        ("pathlib", "PosixPath"),
        ("re", "Pattern"),
        ("torch", "device"),
        ("torch", "dtype"),
    }
)

_CONTAINER_TYPES = frozenset({tuple, list, set, frozenset, dict})
_PICKLE_HOOKS = "__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"

_UNSET = object()  # stands for a global that is not defined, or for the contents of an empty cell
SEEN_BEFORE = object()  # in a fingerprint, marks a second reference to a holder


class _Ordinary:
    """The smallest kind of class. Any larger instance has state outside its __dict__."""


# ---- The parts of each type of holder ----


@functools.lru_cache(4096)
def global_names(code: types.CodeType) -> tuple[str, ...]:
    """Returns the names of the globals that the code uses, and that code nested in it uses."""
    instructions = dis.get_instructions(code)
    own = (each.argval for each in instructions if each.opname.endswith("_GLOBAL"))
    nested = (global_names(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return tuple(dict.fromkeys(chain(own, *nested)))


def function_parts(function: types.FunctionType, names: tuple[str, ...]) -> list[object]:
    """Returns the parts of a function. `names` is global_names() of its code."""
    parts = [
        function.__code__,
        function.__name__,
        function.__doc__,
        function.__defaults__,
        function.__kwdefaults__,
        function.__dict__ or None,
        function.__closure__,
        *function.__annotations__.values(),
    ]
    for name in names:
        parts.append(function.__globals__.get(name, _UNSET))
    return parts


def _cell_parts(cell: types.CellType) -> list[object]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [_UNSET]


def _mapping_parts(mapping: Any) -> list[object]:
    return [*mapping, *mapping.values()]


_PARTS_BY_TYPE: dict[type, Callable[[Any], Iterable[object]]] = {
    **dict.fromkeys((tuple, list, set, frozenset), iter),
    dict: _mapping_parts,
    types.MappingProxyType: _mapping_parts,
    types.CellType: _cell_parts,
    types.MethodType: attrgetter("__func__", "__self__"),
    # The name is a new string at each look-up, so it is interned to compare by identity.
    types.BuiltinFunctionType: lambda function: (function.__self__, sys.intern(function.__name__)),
    types.SimpleNamespace: lambda namespace: [vars(namespace)],
    functools.partial: attrgetter("func", "args", "keywords", "__dict__"),
    classmethod: lambda method: [method.__func__],
    staticmethod: lambda method: [method.__func__],
    property: attrgetter("fget", "fset", "fdel"),
}


def _has_only_a_dict(cls: type) -> bool:
    """Whether an instance has all its state in its __dict__, and is pickled in the usual way."""
    return (
        cls.__dictoffset__ != 0
        and cls.__basicsize__ <= _Ordinary.__basicsize__
        and cls.__itemsize__ == 0
        and not any(vars(base).get("__slots__") for base in cls.__mro__)
        and cls not in copyreg.dispatch_table
        and all(getattr(cls, hook, None) is getattr(object, hook, None) for hook in _PICKLE_HOOKS)
    )


def _is_constant(value: Any) -> bool:
    """Whether a value whose type is not in _CONSTANT_TYPES is a constant even so."""
    cls = type(value)
    if cls is types.ModuleType:
        return sys.modules.get(value.__name__) is value and is_module_by_name(value.__name__)
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, (numpy.number, numpy.bool_)):
            return True
        if isinstance(value, numpy.dtype):
            return value.names is None  # the fields of a structured dtype can be renamed
    return (
        value is _UNSET
        or cls.__module__ in _CONSTANT_TYPE_MODULES
        or (cls.__module__, cls.__name__) in _CONSTANT_TYPE_NAMES
        or is_singleton(value)
    )


def _parts_of(value: Any) -> Iterable[object] | None:
    """Returns a holder's parts, an empty tuple for a constant, or None for an opaque object."""
    if is_by_name(value):
        return ()
    cls = type(value)
    if cls in _PARTS_BY_TYPE:
        return _PARTS_BY_TYPE[cls](value)
    if cls is types.FunctionType:
        return function_parts(value, global_names(value.__code__))
    if issubclass(cls, type):
        return _classes.token_of(value), cls, *value.__bases__, *_mapping_parts(vars(value))
    if origin := typing.get_origin(value):  # list[Point], for example, carries the class Point
        return origin, *typing.get_args(value)
    if (cls.__module__, cls.__name__) == ("dataclasses", "Field"):
        return attrgetter(*value.__slots__)(value)
    is_enum_member = type(cls).__module__ == "enum"
    if is_enum_member:
        return () if is_by_name(cls) else (cls, vars(value))
    if _is_constant(value):
        return ()
    return (cls, vars(value)) if _has_only_a_dict(cls) else None


# ---- The walk ----

# The types that a fingerprint may name. It names no class of the user's, which it would keep alive.
# It still tells instances of two such classes apart, since an instance's class is one of its parts.
_BUILT_IN_HOLDER_TYPES = {cls: cls for cls in (*_PARTS_BY_TYPE, types.FunctionType)}

# One int object for each count of parts, because fingerprints are compared by identity.
_COUNTS = tuple(range(_OBJECT_LIMIT + 1))


def walk(
    root: object, limit: float = _OBJECT_LIMIT, opaque: list[Any] | None = None
) -> tuple[list[object], list[Any]] | None:
    """Walks breadth first from `root`, and returns its fingerprint and its holders.

    The fingerprint is a flat list that has each constant, and the type and number of parts of each
    holder. Two roots whose fingerprints have the same objects also have the same pickle.

    The walk returns None if it meets an opaque object, or more than `limit` objects. If `opaque` is
    a list, the walk always succeeds, and adds each opaque object, and each past the limit, to the
    list.
    """
    fingerprint: list[object] = []
    holders: list[object] = []
    holder_indexes: dict[int, int] = {}  # by the holder's id
    queue: list[Any] = [root]
    for value in queue:  # the loop appends to the queue
        cls = type(value)
        if cls in _CONSTANT_TYPES:
            fingerprint.append(value)
            continue
        if id(value) in holder_indexes:
            fingerprint += SEEN_BEFORE, holder_indexes[id(value)]
            continue
        is_past_limit = len(queue) > limit or (cls in _CONTAINER_TYPES and len(value) > limit)
        parts = None if is_past_limit else _parts_of(value)
        if parts is None:
            if opaque is None:
                return None
            opaque.append(value)
            continue
        if parts == ():
            fingerprint.append(value)
            continue
        length_before = len(queue)
        queue += parts
        if len(queue) > limit and opaque is None:
            return None
        holder_indexes[id(value)] = len(holders)
        holders.append(value)
        part_count = min(len(queue) - length_before, _OBJECT_LIMIT)
        fingerprint += _BUILT_IN_HOLDER_TYPES.get(cls), _COUNTS[part_count]
    return fingerprint, holders


def have_same_objects(one: list[object], other: list[object]) -> bool:
    """Compares two lists by identity. Equality would take 1 for True, and run the user's __eq__."""
    return len(one) == len(other) and all(map(is_, one, other))


def ids_of_mutable_parts(function: object) -> set[int]:
    """Returns the ids of a function's objects that a task could change, or tell from a copy."""
    opaque: list[object] = []
    _, holders = walk(function, opaque=opaque) or ((), ())
    # Classes and enum members keep their identity in any case, and the other two cannot change.
    exempt = type, enum.Enum, tuple, frozenset
    return {id(part) for part in (*holders, *opaque) if not issubclass(type(part), exempt)}
