"""Tells an executor whether a task has changed the function that it ran.

Unpickling a function takes as long as several whole tasks, so an executor uses the unpickled
function again while no task has changed anything in it. A *guard* records the function's objects
once, from a walk of _object_graph, and checks them after each task many times faster than a new
walk would.

A function that carries an opaque object can have no guard, and so is unpickled for every task. The
exception is a small function whose opaque objects are all NumPy arrays.
"""

import dis
import gc
import math
import types
from typing import Any, Protocol

from treadle._object_graph import SEEN_BEFORE, have_same_objects, walk

# Code that uses one of these names may change its globals without assigning to them by name.
_WAYS_TO_GLOBALS = frozenset({"globals", "exec", "eval", "__globals__", "f_globals"})


class Guard(Protocol):
    classes: list[type]  # the classes that the function carries by value

    def is_intact(self) -> bool:
        """Whether everything is as it was when the guard was made."""


class _GlobalsGuard:
    """The cheapest guard, for a function that carries only constants and assigns to no global.

    The task has no way to reach the function object. The only possible change is that a library
    adds to the globals of its caller, so the guard compares only the globals.
    """

    __slots__ = ("classes", "_globals", "_copy")

    def __init__(self, function: types.FunctionType) -> None:
        self.classes: list[type] = []
        self._globals = function.__globals__
        self._copy = self._globals.copy()

    def is_intact(self) -> bool:
        try:
            return self._globals == self._copy
        except Exception:  # comparing a new value may raise, as it does for an array
            return False


class _ReferenceGuard:
    """Checks that each holder still refers to the very same objects.

    One call of gc.get_referents() lists the objects that all the holders refer to.
    """

    __slots__ = ("classes", "_holders", "_referents", "_containers", "_sizes", "_dicts", "_keys")

    def __init__(self, holders: list[Any]) -> None:
        self.classes = [holder for holder in holders if isinstance(holder, type)]
        functions = [holder for holder in holders if type(holder) is types.FunctionType]
        proxies = [holder for holder in holders if type(holder) is types.MappingProxyType]
        # The walk lists the contents of these dicts, but not the dicts themselves.
        inner_dicts = gc.get_referents(*proxies, *map(vars, self.classes))
        for function in functions:
            inner_dicts += function.__globals__, function.__dict__, function.__annotations__
        distinct_dicts = {id(inner): inner for inner in inner_dicts}.values()
        self._holders = [*holders, *distinct_dicts]
        self._referents = gc.get_referents(*self._holders)

        # The referents are one flat list, which would not show an item that moves from one
        # container to the next. The sizes do.
        self._containers = [holder for holder in self._holders if type(holder) in (list, set, dict)]
        self._sizes = list(map(len, self._containers))
        # gc.get_referents() leaves out a dict's keys if they are all strings.
        self._dicts = [holder for holder in self._containers if type(holder) is dict and holder]
        self._keys = list(map(list, self._dicts))

    def is_intact(self) -> bool:
        if not self._holders:
            return True
        return (
            list(map(len, self._containers)) == self._sizes
            and have_same_objects(gc.get_referents(*self._holders), self._referents)
            and list(map(list, self._dicts)) == self._keys
        )


class _ArrayGuard:
    """Extends another guard to some small NumPy arrays, by keeping a copy of their bytes."""

    __slots__ = ("classes", "_inner", "_arrays", "_states")

    def __init__(self, inner: Guard, arrays: list[Any]) -> None:
        self.classes = inner.classes
        self._inner = inner
        self._arrays = arrays
        self._states = self._read_states()

    def _read_states(self) -> list[object]:
        return [
            (array.tobytes(), array.dtype.descr, array.shape, array.strides, array.flags.num)
            for array in self._arrays
        ]

    def is_intact(self) -> bool:
        return self._inner.is_intact() and self._read_states() == self._states


def _may_assign_globals(code: types.CodeType) -> bool:
    if not _WAYS_TO_GLOBALS.isdisjoint(code.co_names):
        return True
    if any(instruction.opname == "STORE_GLOBAL" for instruction in dis.get_instructions(code)):
        return True
    nested = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return any(map(_may_assign_globals, nested))


def _is_numpy_array_of_data(value: Any) -> bool:
    cls = type(value)
    return (cls.__module__, cls.__name__) == ("numpy", "ndarray") and not value.dtype.hasobject


def guard_function(function: object, is_small: bool) -> Guard | None:
    """Returns a guard for a newly unpickled function, or None if a change could go unseen.

    `is_small` says that its pickle was small, so that any arrays in it are cheap to compare.
    """
    opaque: list[object] = []
    fingerprint, holders = walk(function, math.inf, opaque) or ([], [])
    if opaque:
        if is_small and all(map(_is_numpy_array_of_data, opaque)):
            return _ArrayGuard(_ReferenceGuard(holders), opaque)
        return None
    if type(function) is types.FunctionType and holders:
        defaults = function.__defaults__
        has_only_constants = all(holder is function or holder is defaults for holder in holders)
        refers_to_itself = any(item is SEEN_BEFORE for item in fingerprint)
        if has_only_constants and not (refers_to_itself or _may_assign_globals(function.__code__)):
            return _GlobalsGuard(function)
    return _ReferenceGuard(holders)


def guard_references(root: object) -> Guard:
    """Returns a guard for any object. It misses changes inside opaque objects, such as arrays."""
    _, holders = walk(root, opaque=[]) or ([], [])
    return _ReferenceGuard(holders)
