"""Classes that travel by value, as those of a script or a notebook do.

Each keeps one identity in every process, so that isinstance() holds between a task's function, its
inputs and its executor's state. What changes is its attributes. A client never lets a pickle change
a class that it has already. An executor puts them as the pickle has them, once for each task, so a
task sees neither an older version nor what another task has left.
"""

import copyreg
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, NamedTuple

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
fill_count = 0  # how often some class has been given its attributes
_detached: set[bytes] = set()
_additions: dict[bytes, dict[str, object]] = {}


def token_of(kind: type) -> bytes:
    """Its name in every process."""
    with _lock:
        if kind not in _tokens:
            _classes[_tokens.setdefault(kind, os.urandom(16))] = kind
        return _tokens[kind]


def settle(kinds: Iterable[type]) -> None:
    """Says that these are already as the running task's call has them."""
    settled.update(dict.fromkeys(kinds, FROM_CALL))


def detach(kind: type) -> None:
    """Leaves it as it is for good. Its next pickle makes a new class."""
    _detached.add(_tokens[kind])
    _classes.pop(_tokens[kind], None)


@contextmanager
def keeping_additions() -> Iterator[None]:
    """The attributes that are added meanwhile, to the classes at hand, stay for all later tasks."""
    before = {kind: set(vars(kind)) for kind in settled}
    yield
    for kind, names in before.items():
        _additions[_tokens[kind]] = {name: vars(kind)[name] for name in vars(kind).keys() - names}


# ---- Loading ----


def _find(token: bytes, make: Callable[..., type], fields: tuple[object, ...]) -> type:
    """A known class is not made again, which would call its bases' __init_subclass__."""
    with _lock:
        kind = _classes.get(token)
        if kind is None:
            if token in _detached:  # cloudpickle would find the old one, by its own name for it
                fields = *fields[:-2], None, fields[-1]
            kind = _classes[token] = make(*fields)
            if _tokens.setdefault(kind, token) == token:
                _empty.add(kind)
        return kind


def _fill(kind: type, parts: tuple[Any, ...]) -> None:
    global fill_count
    set_state, state, names, members = parts
    with _lock:
        if kind not in _empty and source <= settled.get(kind, 0):
            return
        for name in vars(kind).keys() - _LAYOUT - set(names) if kind not in _empty else ():
            type.__delattr__(kind, name)
        for name, value in _additions.get(_tokens[kind], {}).items():
            setattr(kind, name, value)
        set_state(kind, state)
        for name, attributes in members.items():
            object.__setattr__(getattr(kind, name), "__dict__", attributes)
        # Pickle would add this cache with the first instance, and that would look like a change.
        copyreg._slotnames(kind)  # type: ignore[attr-defined]
        _empty.discard(kind)
        fill_count += 1
        if source:
            settled[kind] = source


def _own_attribute(kind: type, name: str) -> object:
    return vars(kind)[name]


# ---- Pickling ----


class _AttributeOf(NamedTuple):
    """Is pickled as that attribute of a class that can be imported."""

    kind: type
    name: str

    def __reduce__(self) -> tuple[object, ...]:
        return _own_attribute, tuple(self)


def _repeated_attributes(kind: type, is_by_name: Callable[[type], bool]) -> dict[str, object]:
    """cloudpickle leaves out those whose values a base has too, and the copy would inherit them."""
    repeated = {}
    for base in kind.__mro__[1:]:
        for name in (vars(kind).keys() & vars(base).keys()) - _LAYOUT:
            if vars(kind)[name] is vars(base)[name]:
                repeated[name] = _AttributeOf(base, name) if is_by_name(base) else vars(kind)[name]
    return dict(sorted(repeated.items()))


def reduce(kind: type, reduction: Any, is_by_name: Callable[[type], bool]) -> Any:
    """Wraps cloudpickle's reduction of a class, if that is by value."""
    if reduction is NotImplemented or len(reduction) < 6:
        return reduction
    make, fields, (attributes, slots), _, _, set_state = reduction
    if "__slots__" in vars(kind) and fields[0] is type(kind) and not issubclass(kind, tuple):
        # cloudpickle's copy would have a __dict__, and its instances could not come back. A named
        # tuple makes its own slots.
        metaclass, name, bases, namespace, *rest = fields
        fields = metaclass, name, bases, {**namespace, "__slots__": vars(kind)["__slots__"]}, *rest
    state = _repeated_attributes(kind, is_by_name) | attributes, slots
    # cloudpickle makes an enum's members from their values, without what their __init__ has set.
    members = {member.name: dict(vars(member)) for member in kind} if issubclass(kind, Enum) else {}
    parts = set_state, state, tuple(vars(kind)), members
    return _find, (token_of(kind), make, fields), parts, None, None, _fill
