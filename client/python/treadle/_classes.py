"""Classes that travel by value, as those of a script or a notebook do.

Each keeps one identity in every process, so that isinstance() holds between a task's function, its
inputs and its executor's state. What changes is its attributes. A client never lets a pickle change
a class that it has already. An executor puts them as the pickle has them, once for each task, so a
task sees neither an older version nor what another task has left.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

# Where a class's attributes come from. Those of the call were taken later than an input's.
FROM_INPUT, FROM_CALL = 1, 2

# These belong to the layout of a class, which may differ between its copies.
_LAYOUT = frozenset({"__dict__", "__weakref__"})

_lock = threading.RLock()
_tokens: weakref.WeakKeyDictionary[type, bytes] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[bytes, type] = weakref.WeakValueDictionary()
_empty: weakref.WeakSet[type] = weakref.WeakSet()  # made, but not yet given their attributes

# In an executor: the source of the pickle that is being loaded, and of each class in this task.
source = 0
settled: dict[type, int] = {}


def token_of(kind: type) -> bytes:
    """Its name in every process."""
    with _lock:
        if kind not in _tokens:
            _classes[_tokens.setdefault(kind, os.urandom(16))] = kind
        return _tokens[kind]


def settle(kinds: Iterable[type]) -> None:
    """Says that these are already as the running task's call has them."""
    settled.update(dict.fromkeys(kinds, FROM_CALL))


def _find(token: bytes, make: Callable[..., type], fields: tuple[object, ...]) -> type:
    """A known class is not made again, which would call its bases' __init_subclass__."""
    with _lock:
        kind = _classes.get(token)
        if kind is None:
            kind = _classes[token] = make(*fields)
            if _tokens.setdefault(kind, token) == token:
                _empty.add(kind)
        return kind


def _fill(kind: type, parts: tuple[Callable[[type, Any], object], Any, tuple[str, ...]]) -> None:
    set_state, state, names = parts
    with _lock:
        if kind not in _empty and source <= settled.get(kind, 0):
            return
        for name in vars(kind).keys() - _LAYOUT - set(names) if kind not in _empty else ():
            type.__delattr__(kind, name)
        set_state(kind, state)
        _empty.discard(kind)
        if source:
            settled[kind] = source


def _is_inherited(kind: type, name: str) -> bool:
    """cloudpickle leaves out an attribute whose value a base has too."""
    value = vars(kind)[name]
    return not name.startswith("_") and any(
        name in vars(base) and vars(base)[name] is value for base in kind.__bases__
    )


def reduce(kind: type, reduction: Any) -> Any:
    """Wraps cloudpickle's reduction of a class, if that is by value."""
    if reduction is NotImplemented or len(reduction) < 6:
        return reduction
    make, fields, state, _, _, set_state = reduction
    if "__slots__" in vars(kind) and fields[0] is type(kind) and not issubclass(kind, tuple):
        # cloudpickle's copy would have a __dict__, and its instances could not come back. A named
        # tuple makes its own slots.
        metaclass, name, bases, namespace, *rest = fields
        fields = metaclass, name, bases, {**namespace, "__slots__": vars(kind)["__slots__"]}, *rest
    names = tuple(name for name in vars(kind) if name in state[0] or not _is_inherited(kind, name))
    return _find, (token_of(kind), make, fields), (set_state, state, names), None, None, _fill
