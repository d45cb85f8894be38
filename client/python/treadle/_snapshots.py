"""Sees whether a function, and all that it carries by value, is as it was.

Pickling or unpickling a function takes as long as several whole tasks. So a client uses a pickle
again, and an executor the function that it has unpickled, while nothing in it has changed. That can
be seen only of the kinds of object that are known here. One of any other kind makes the function
be pickled at each call and, unless it is a small NumPy array, unpickled for each task.
"""

import copyreg
import dis
import enum
import functools
import gc
import math
import sys
import types
import typing
from collections.abc import Callable, Iterable
from itertools import chain
from operator import attrgetter, is_
from typing import Any, Protocol

from treadle import _classes
from treadle._pickling import ATOMS, is_by_name, is_module_by_name, is_singleton

# Past this many objects, a walk in the client costs more than a pickle.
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

# Other objects that never change, or that stand for one of each process: by their type's module,
# or by that and its name.
_CONSTANT_MODULES = frozenset({"dataclasses", "datetime", "enum", "typing"})
_CONSTANT_NAMES = frozenset(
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

_ABSENT = object()
_SEEN_BEFORE = object()


class _Plain:
    """An instance of a class that is no larger has no state but its __dict__."""


_PICKLE_HOOKS = "__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"


# ---- What each kind of object is made of ----


@functools.lru_cache(4096)
def _globals_of(code: types.CodeType) -> tuple[str, ...]:
    own = (step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL"))
    inner = (_globals_of(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return tuple(dict.fromkeys(chain(own, *inner)))


def _function_parts(function: types.FunctionType, names: tuple[str, ...]) -> list[object]:
    """`names` are those of its code's globals."""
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
        parts.append(function.__globals__.get(name, _ABSENT))
    return parts


def _cell_parts(cell: types.CellType) -> list[object]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [_ABSENT]


def _mapping_parts(mapping: Any) -> list[object]:
    return [*mapping, *mapping.values()]


_PARTS: dict[type, Callable[[Any], Iterable[object]]] = {
    **dict.fromkeys((tuple, list, set, frozenset), iter),
    dict: _mapping_parts,
    types.MappingProxyType: _mapping_parts,
    types.CellType: _cell_parts,
    types.MethodType: attrgetter("__func__", "__self__"),
    types.BuiltinFunctionType: lambda function: (function.__self__, sys.intern(function.__name__)),
    types.SimpleNamespace: lambda namespace: [vars(namespace)],
    functools.partial: attrgetter("func", "args", "keywords", "__dict__"),
    classmethod: lambda method: [method.__func__],
    staticmethod: lambda method: [method.__func__],
    property: attrgetter("fget", "fset", "fdel"),
}
_CONTAINERS = frozenset({tuple, list, set, frozenset, dict})


def _is_plain(kind: type) -> bool:
    """Whether the __dict__ of an instance is all of its state, and all of its pickle."""
    return (
        kind.__dictoffset__ != 0
        and kind.__basicsize__ <= _Plain.__basicsize__
        and kind.__itemsize__ == 0
        and not any(vars(base).get("__slots__") for base in kind.__mro__)
        and kind not in copyreg.dispatch_table
        and all(getattr(kind, hook, None) is getattr(object, hook, None) for hook in _PICKLE_HOOKS)
    )


def _is_constant(value: Any) -> bool:
    kind = type(value)
    if kind is types.ModuleType:
        return sys.modules.get(value.__name__) is value and is_module_by_name(value.__name__)
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, (numpy.number, numpy.bool_)):
            return True
        if isinstance(value, numpy.dtype):
            return value.names is None
    return (
        value is _ABSENT
        or kind.__module__ in _CONSTANT_MODULES
        or (kind.__module__, kind.__name__) in _CONSTANT_NAMES
        or is_singleton(value)
    )


def _unusual_parts(value: Any) -> Iterable[object] | None:
    """Of an object that is not pickled by name. None if it is of no known kind."""
    kind = type(value)
    if issubclass(kind, type):
        return _classes.token_of(value), kind, *value.__bases__, *_mapping_parts(vars(value))
    if origin := typing.get_origin(value):  # list[Point] carries Point
        return origin, *typing.get_args(value)
    if (kind.__module__, kind.__name__) == ("dataclasses", "Field"):
        return attrgetter(*value.__slots__)(value)
    is_member = type(kind).__module__ == "enum"
    if is_member and not is_by_name(kind):
        return kind, vars(value)
    if is_member or _is_constant(value):
        return ()
    return (kind, vars(value)) if _is_plain(kind) else None


def _parts_of(value: Any) -> Iterable[object] | None:
    """An empty tuple for a constant, and None for an object of no known kind."""
    if is_by_name(value):
        return ()
    if type(value) in _PARTS:
        return _PARTS[type(value)](value)
    if type(value) is types.FunctionType:
        return _function_parts(value, _globals_of(value.__code__))
    return _unusual_parts(value)


def _walk(
    root: object, limit: float = _OBJECT_LIMIT, unknown: list[Any] | None = None
) -> tuple[list[object], list[Any]] | None:
    """Gives its constants, with the shape of what holds them, and the objects that could change.

    None if it has more objects than `limit`, or one of no known kind. If there is a list
    `unknown`, such an object, or one past the limit, is added to that instead.
    """
    constants: list[object] = []
    holders: list[object] = []
    places: dict[int, int] = {}  # among the holders, by id
    pending: list[Any] = [root]
    for value in pending:
        kind = type(value)
        if kind in _CONSTANT_TYPES:
            constants.append(value)
            continue
        if id(value) in places:
            constants += _SEEN_BEFORE, places[id(value)]
            continue
        is_too_much = len(pending) > limit or (kind in _CONTAINERS and len(value) > limit)
        parts = None if is_too_much else _parts_of(value)
        if parts is None:
            if unknown is None:
                return None
            unknown.append(value)
            continue
        if parts == ():
            constants.append(value)
            continue
        before = len(pending)
        pending += parts
        if len(pending) > limit and unknown is None:
            return None
        places[id(value)] = len(holders)
        holders.append(value)
        constants += _SHAPES.get(kind), _COUNTS[min(len(pending) - before, _OBJECT_LIMIT)]
    return constants, holders


# Snapshots are compared by identity, and must not keep a user's class alive. An instance of one is
# told from another's by its parts.
_SHAPES = {kind: kind for kind in (*_PARTS, types.FunctionType)}
_COUNTS = tuple(range(_OBJECT_LIMIT + 1))


def _is_same(one: list[object], other: list[object]) -> bool:
    return len(one) == len(other) and all(map(is_, one, other))


# ---- In the client ----


class Snapshot:
    """All that a function's pickle is made from.

    It refers to nothing that can change, so it keeps none of the program's objects alive.
    """

    __slots__ = ("_constants", "_parts", "_names")

    def __init__(self, constants: list[object], holders: list[Any]) -> None:
        self._constants = constants
        # A function that holds only constants is the commonest kind, and needs no walk.
        self._parts: list[object] = []
        self._names: tuple[str, ...] = ()
        if len(holders) == 1 and type(function := holders[0]) is types.FunctionType:
            self._names = _globals_of(function.__code__)
            parts = _function_parts(function, self._names)
            self._parts = [] if any(part is function for part in parts) else parts

    def matches(self, function: object) -> bool:
        """If so, that function has the same pickle."""
        if self._parts and type(function) is types.FunctionType:
            return _is_same(_function_parts(function, self._names), self._parts)
        walk = _walk(function)
        return walk is not None and _is_same(walk[0], self._constants)


def take(function: object) -> Snapshot | None:
    """None if its changes cannot be seen."""
    walk = _walk(function)
    return None if walk is None else Snapshot(*walk)


def changeable_parts(function: object) -> set[int]:
    """The ids of the objects that it carries and a task could change, or tell from their copies."""
    unknown: list[object] = []
    _, holders = _walk(function, unknown=unknown) or ((), ())
    lasting = type, enum.Enum, tuple, frozenset  # the first two keep their identity anyway
    return {id(part) for part in (*holders, *unknown) if not issubclass(type(part), lasting)}


# ---- In the executor ----


class Guard(Protocol):
    """Tells whether a task has changed its function, many times faster than a new walk would."""

    classes: list[type]  # that the function carries

    def is_intact(self) -> bool: ...


class _ScopeGuard:
    """For a function that carries only constants, and that assigns to none of its globals.

    Its task cannot reach the function itself. All that is left to change is its globals, by some
    library that adds to its caller's.
    """

    __slots__ = ("classes", "_scope", "_copy")

    def __init__(self, function: types.FunctionType) -> None:
        self.classes: list[type] = []
        self._scope = function.__globals__
        self._copy = self._scope.copy()

    def is_intact(self) -> bool:
        try:
            return self._scope == self._copy
        except Exception:  # an array, say, is neither equal nor unequal
            return False


class _GeneralGuard:
    """Compares all that each object refers to with what it did, by identity."""

    __slots__ = ("classes", "_holders", "_dicts", "_sized", "_contents", "_sizes", "_keys")

    def __init__(self, holders: list[Any]) -> None:
        self.classes = [holder for holder in holders if isinstance(holder, type)]
        functions = [holder for holder in holders if type(holder) is types.FunctionType]
        proxies = [holder for holder in holders if type(holder) is types.MappingProxyType]
        # The dicts that the walk has looked through, or left out for being empty.
        hidden = gc.get_referents(*proxies, *map(vars, self.classes))
        for function in functions:
            hidden += function.__globals__, function.__dict__, function.__annotations__
        self._holders = [*holders, *{id(mapping): mapping for mapping in hidden}.values()]
        self._sized = [holder for holder in self._holders if type(holder) in (list, set, dict)]
        self._dicts = [holder for holder in self._sized if type(holder) is dict and holder]
        self._sizes = list(map(len, self._sized))
        self._contents = gc.get_referents(*self._holders)
        # The collector passes over keys that are strings.
        self._keys = list(map(list, self._dicts))

    def is_intact(self) -> bool:
        if not self._holders:
            return True
        return (
            list(map(len, self._sized)) == self._sizes
            and _is_same(gc.get_referents(*self._holders), self._contents)
            and list(map(list, self._dicts)) == self._keys
        )


def _may_assign_globals(code: types.CodeType) -> bool:
    inner = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return (
        not {"globals", "exec", "eval", "__globals__", "f_globals"}.isdisjoint(code.co_names)
        or any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(code))
        or any(map(_may_assign_globals, inner))
    )


class _ArrayGuard:
    """Adds small NumPy arrays to what another guard sees."""

    __slots__ = ("classes", "_guard", "_arrays", "_states")

    def __init__(self, guard: Guard, arrays: list[Any]) -> None:
        self.classes = guard.classes
        self._guard = guard
        self._arrays = arrays
        self._states = self._look()

    def _look(self) -> list[object]:
        return [(a.tobytes(), a.dtype.descr, a.shape, a.strides, a.flags.num) for a in self._arrays]

    def is_intact(self) -> bool:
        return self._guard.is_intact() and self._look() == self._states


def _is_plain_array(value: Any) -> bool:
    kind = type(value)
    return (kind.__module__, kind.__name__) == ("numpy", "ndarray") and not value.dtype.hasobject


def guard(function: object, is_small: bool) -> Guard | None:
    """For a function that has just been unpickled. None if its changes cannot be seen."""
    unknown: list[object] = []
    constants, holders = _walk(function, math.inf, unknown) or ([], [])
    if unknown:
        is_visible = is_small and all(map(_is_plain_array, unknown))
        return _ArrayGuard(_GeneralGuard(holders), unknown) if is_visible else None
    if type(function) is types.FunctionType and holders:
        own = function, function.__defaults__
        is_alone = all(any(holder is part for part in own) for holder in holders)
        refers_to_itself = any(constant is _SEEN_BEFORE for constant in constants)
        if is_alone and not refers_to_itself and not _may_assign_globals(function.__code__):
            return _ScopeGuard(function)
    return _GeneralGuard(holders)


def guard_assignments(root: object) -> Guard:
    """The same for any object, but blind to what happens inside an array or the like."""
    _, holders = _walk(root, unknown=[]) or ([], [])
    return _GeneralGuard(holders)
