"""Sends each function to the cluster once, and again if what it refers to has changed.

Pickling a function takes as long as several whole tasks, so a function is first compared, object by
object, with the last one that had its code. Only one that refers to something whose changes cannot
be seen that way, such as an array, is pickled at each call; and it is sent only if that is new.
"""

import functools
import hashlib
import operator
import os
import pickle
import site
import sys
import types
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any, NamedTuple

from treadle import _library, _pickling
from treadle._pickling import ATOMS
from treadle._session import Session

# The cluster keeps a function for as long as its client. So that closures made in a loop do not
# pile up there, those past this many of one kind travel with their task, unless they are repeated.
_VARIANT_LIMIT = 16
_FAMILY_LIMIT = 4096
_CONTAINER_LIMIT = 64
_SNAPSHOT_LIMIT = 1024
_NAME_LIMIT = 200

_UNCHANGING = ATOMS | {types.ModuleType, types.CodeType, range, type(...)}
_SEQUENCES = frozenset({tuple, list, set, frozenset})


class Flavour(NamedTuple):
    """The options that are part of a function, for its executors."""

    name: str | None = None
    copies_inputs: bool = False
    splits_result: bool = False


class Environment(NamedTuple):
    """What a client wants of its executors. It travels with each function."""

    folder: str
    import_path: list[str]
    allocators: tuple[str, ...]
    setup: bytes | None


def python_version() -> str:
    """Pickled code loads only where this is the same."""
    return f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def own_import_path() -> list[str]:
    """What this program has on sys.path that any other run of its interpreter would not."""
    libraries = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
    paths = dict.fromkeys(os.path.abspath(path) for path in sys.path if isinstance(path, str))
    return [
        path
        for path in paths
        if not any(path == root or path.startswith(root + os.sep) for root in libraries)
    ]


def dumps(function: object, role: str) -> bytes:
    try:
        return _pickling.dumps(function)
    except _pickling.ERRORS as error:
        raise _pickling.refusal(role, error) from error


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


# ---- Seeing whether a function has changed ----


def _is_importable(value: Any) -> bool:
    """If so, it is pickled by name."""
    module = getattr(value, "__module__", None)
    if module == "__main__" or not isinstance(module, str):
        return False
    return getattr(sys.modules.get(module), getattr(value, "__name__", ""), None) is value


@functools.lru_cache(_FAMILY_LIMIT)
def _names_in(code: types.CodeType) -> tuple[str, ...]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return tuple(set(code.co_names).union(*inner))


def _references(function: Any) -> list[object]:
    code, scope = function.__code__, function.__globals__
    found = [code, function.__defaults__, function.__kwdefaults__, function.__dict__ or None]
    for cell in function.__closure__ or ():
        found.append(cell.cell_contents)
    found += map(scope.get, _names_in(code))
    return found


def _snapshot(function: object) -> list[object] | None:
    """All that its pickle is made from, or None if some of that can change unseen."""
    if _is_importable(function):
        return [function]
    found = _references(function) if type(function) is types.FunctionType else [function]
    seen = {id(function)} if type(function) is types.FunctionType else set()
    for item in found:
        kind = type(item)
        if kind in _UNCHANGING or id(item) in seen:
            continue
        seen.add(id(item))
        value: Any = item
        if (kind in _SEQUENCES or kind is dict) and len(value) <= _CONTAINER_LIMIT:
            found += (len(value), *value, *(value.values() if kind is dict else ()))
        elif kind is functools.partial:
            found += value.func, value.args, value.keywords
        elif isinstance(item, type) or _is_importable(item):
            continue
        elif kind is types.FunctionType and len(found) < _SNAPSHOT_LIMIT:
            found += _references(item)
        else:
            return None
    return found


class _Family:
    """The functions that share their code, or the callable objects that share a class."""

    def __init__(self, root: object) -> None:
        self.root = root  # so that its id stays its own
        self.latest: tuple[list[object], int] = [], 0  # a snapshot, and its treadle_function
        self.variant_count = 0
        self.last_rider = b""  # its digest


class Functions:
    """A client's."""

    def __init__(self, session: Session, allocators: tuple[str, ...], setup: object) -> None:
        self._session = session
        self._allocators = allocators
        self._setup = None if setup is None else dumps(setup, "the set-up hook")
        self._folder = os.getcwd()
        self._executor_path = os.fsencode(os.pathsep.join(own_import_path()))
        self._families: dict[tuple[int, Flavour], _Family] = {}
        self._defined: dict[tuple[bytes, Flavour], int] = {}

    def _define(self, digest: bytes, pickled: bytes | None, flavour: Flavour) -> int:
        """Without `pickled`, the function is one that calls whichever rides with each task."""
        session = self._session
        session.require_open()
        environment = Environment(self._folder, own_import_path(), self._allocators, self._setup)
        code = pickle.dumps((python_version(), tuple(environment), tuple(flavour), pickled), 5)
        name = _library.text(flavour.name or "")[:_NAME_LIMIT].decode(errors="ignore").encode()
        interpreter = os.fsencode(sys.executable)
        pointer = c_void_p()
        status = session.library.treadle_python_define(
            session.pointer, name, interpreter, self._executor_path, code, len(code), byref(pointer)
        )
        session.check(status)
        return self._defined.setdefault((digest, flavour), pointer.value or 0)

    def _family_of(self, function: object, flavour: Flavour) -> _Family:
        root = getattr(function, "__code__", None) or (
            function if _is_importable(function) else type(function)
        )
        family = self._families.get((id(root), flavour))
        if family is None:
            if len(self._families) >= _FAMILY_LIMIT:
                self._families.clear()
            family = self._families[id(root), flavour] = _Family(root)
        return family

    def resolve(
        self, function: Callable[..., object], flavour: Flavour, may_ride: bool
    ) -> tuple[int, bytes | None]:
        """Gives a treadle_function and, if the function is to travel with its task, its pickle."""
        family = self._family_of(function, flavour)
        try:
            snapshot = _snapshot(function)
        except ValueError:  # one of its closure's variables has not been set yet
            snapshot = None
        last, pointer = family.latest
        if snapshot and len(snapshot) == len(last) and all(map(operator.is_, snapshot, last)):
            return pointer, None

        if not callable(function):
            raise TypeError(f"a task needs a function, not {function!r}")
        flavour = flavour._replace(name=flavour.name or name_of(function))
        pickled = dumps(function, f"the function {name_of(function)}")
        digest = hashlib.sha256(pickled).digest()
        pointer = self._defined.get((digest, flavour), 0)
        is_one_of_many = family.variant_count >= _VARIANT_LIMIT and digest != family.last_rider
        if not pointer and may_ride and is_one_of_many:
            family.last_rider = digest
            return self._defined.get((b"", flavour)) or self._define(b"", None, flavour), pickled
        if not pointer:
            family.variant_count += 1
            pointer = self._define(digest, pickled, flavour)
        family.latest = snapshot or [], pointer
        return pointer, None
