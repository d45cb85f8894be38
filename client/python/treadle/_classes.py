"""Pickles the classes that cannot be imported, such as those of a script or a notebook.

Such a class is pickled by value, with a random token that names it in every process. A process
makes one class object for each token, so isinstance() holds between a task's function, its inputs
and its executor's state. Loading a pickle has two steps: _find() finds or makes the class, and
_fill() gives it the attributes that it had when it was pickled.

A client fills only a class that it has just made, so fetching a result never changes the program's
own class. An executor fills a class anew for each task, so a task sees neither an older version of
the class nor what another task did to it.

Stored pickles refer to _find, _fill and _own_attribute, so these must keep their names, their
parameters and their module.
"""

import copyreg
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, NamedTuple

# The kinds of pickle from which a task's class can be filled. A higher one overrides a lower,
# because the call was pickled later than its inputs were.
NO_SOURCE, FROM_INPUT, FROM_CALL = 0, 1, 2

# These attributes belong to a class's memory layout, which may differ between its copies.
_LAYOUT_ATTRIBUTES = frozenset({"__dict__", "__weakref__"})

# A reduction of this length ends with a function that sets the state, and so is by value.
_BY_VALUE_REDUCTION_LENGTH = 6

_lock = threading.RLock()
_tokens: weakref.WeakKeyDictionary[type, bytes] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[bytes, type] = weakref.WeakValueDictionary()
_unfilled: weakref.WeakSet[type] = weakref.WeakSet()  # made, but still without their attributes

# The rest of the state matters only in an executor.
current_source = NO_SOURCE  # the kind of pickle that is being loaded
task_classes: dict[type, int] = {}  # the running task's classes, each with the source that it has
are_frozen = False  # whether the executor holds an actor, whose classes are part of its state
fill_count = 0  # how many times any class has been filled
_detached_tokens: set[bytes] = set()
_lasting_attributes: dict[bytes, dict[str, object]] = {}  # those added by the set-up hook, by token


def token_of(cls: type) -> bytes:
    """Returns the token that names the class in every process. The first call chooses it."""
    with _lock:
        if cls not in _tokens:
            token = _tokens.setdefault(cls, os.urandom(16))
            _classes[token] = cls
        return _tokens[cls]


def mark_filled(classes: Iterable[type]) -> None:
    """Notes that these classes already match the running task's call, so no input refills them."""
    task_classes.update(dict.fromkeys(classes, FROM_CALL))


def detach(cls: type) -> None:
    """Stops pickles from ever filling the class again. The next one makes a new class instead."""
    _detached_tokens.add(_tokens[cls])
    _classes.pop(_tokens[cls], None)


@contextmanager
def keeping_added_attributes() -> Iterator[None]:
    """Keeps, for all later tasks, any attributes that the block adds to the task's classes."""
    names_before = {cls: set(vars(cls)) for cls in task_classes}
    yield
    for cls, names in names_before.items():
        added = vars(cls).keys() - names
        _lasting_attributes[_tokens[cls]] = {name: vars(cls)[name] for name in added}


# ---- Loading ----


def _find(token: bytes, make: Callable[..., type], make_args: tuple[object, ...]) -> type:
    """Returns the class for `token`. If there is none yet, cloudpickle's `make` makes it.

    A known class must not be made a second time, which would call its bases' __init_subclass__.
    """
    with _lock:
        cls = _classes.get(token)
        if cls is None:
            if token in _detached_tokens:
                # The last argument but one is cloudpickle's own id for the class, by which it would
                # find the detached class again.
                make_args = *make_args[:-2], None, make_args[-1]
            cls = _classes[token] = make(*make_args)
            # cloudpickle may have returned a class that is already here under another token.
            if _tokens.setdefault(cls, token) == token:
                _unfilled.add(cls)
        return cls


def _fill(cls: type, contents: tuple[Any, ...]) -> None:
    """Gives the class exactly the attributes in its pickle, unless it is to keep those it has."""
    global fill_count
    set_state, state, names, enum_members = contents
    with _lock:
        if cls not in _unfilled:
            if are_frozen or current_source <= task_classes.get(cls, NO_SOURCE):
                return
            for name in vars(cls).keys() - _LAYOUT_ATTRIBUTES - set(names):
                type.__delattr__(cls, name)
        for name, value in _lasting_attributes.get(_tokens[cls], {}).items():
            setattr(cls, name, value)
        set_state(cls, state)
        for name, attributes in enum_members.items():
            object.__setattr__(getattr(cls, name), "__dict__", attributes)
        # Pickle caches __slotnames__ on a class when it first pickles an instance. That would look
        # as if the task had changed the class, so the cache is made now.
        copyreg._slotnames(cls)  # type: ignore[attr-defined]
        _unfilled.discard(cls)
        fill_count += 1
        if current_source != NO_SOURCE:
            task_classes[cls] = current_source


def _own_attribute(cls: type, name: str) -> object:
    return vars(cls)[name]


# ---- Pickling ----


class _AttributeOf(NamedTuple):
    """A reference to an attribute of an importable class. It unpickles as the attribute itself."""

    cls: type
    name: str

    def __reduce__(self) -> tuple[object, ...]:
        return _own_attribute, tuple(self)


def _repeated_attributes(cls: type, is_by_name: Callable[[type], bool]) -> dict[str, object]:
    """Returns the class's own attributes that have the same value in one of its bases.

    cloudpickle leaves these out. The copy would then inherit them, and so could get them from
    another base, or see later changes to the base.
    """
    repeated = {}
    for base in cls.__mro__[1:]:
        for name in (vars(cls).keys() & vars(base).keys()) - _LAYOUT_ATTRIBUTES:
            value = vars(cls)[name]
            if value is vars(base)[name]:
                repeated[name] = _AttributeOf(base, name) if is_by_name(base) else value
    return dict(sorted(repeated.items()))


def _add_slots(cls: type, make_args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Returns the arguments from which cloudpickle makes a copy of the class, with its __slots__.

    Without them the copy's instances would have a __dict__, and could not be sent back. A named
    tuple makes its own slots.
    """
    if "__slots__" not in vars(cls) or make_args[0] is not type(cls) or issubclass(cls, tuple):
        return make_args
    metaclass, name, bases, namespace, *rest = make_args
    return metaclass, name, bases, {**namespace, "__slots__": vars(cls)["__slots__"]}, *rest


def reduce(cls: type, reduction: Any, is_by_name: Callable[[type], bool]) -> Any:
    """Rewrites cloudpickle's `reduction` of a class to load through _find() and _fill().

    A reduction that is not by value is returned as it is.
    """
    if reduction is NotImplemented or len(reduction) < _BY_VALUE_REDUCTION_LENGTH:
        return reduction
    make, make_args, (attributes, slot_state), _, _, set_state = reduction
    state = _repeated_attributes(cls, is_by_name) | attributes, slot_state
    enum_members = {}
    if issubclass(cls, Enum):
        # cloudpickle makes the members from their values, without what their __init__ has set.
        enum_members = {member.name: dict(vars(member)) for member in cls}
    contents = set_state, state, tuple(vars(cls)), enum_members
    return _find, (token_of(cls), make, _add_slots(cls, make_args)), contents, None, None, _fill
