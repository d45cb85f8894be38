"""How a task's function gets to its executor, as it was at submit.

It is pickled with its setting: the client's folder, and Dask's configuration. Then it takes one of
three ways, none of which leaves more than a bounded amount behind:

- A small one is defined, once, and the cluster keeps it for as long as its client.
- One of many small ones, such as closures made in a loop, rides with its task.
- A large one is uploaded as its tasks' last input, and is freed like any other value.
"""

import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from ctypes import byref, c_void_p
from enum import IntEnum
from types import FunctionType
from typing import Any, NamedTuple

from treadle import _library, _modules, _pickling, _snapshots, _transfer, _values
from treadle._dask import config as _dask_config
from treadle._modules import Modules, Sources
from treadle._pickling import PROTOCOL
from treadle._recent import Recent
from treadle._session import Session

_SMALL_LIMIT = 32 << 10  # bytes in a function that is defined, or rides with one task
_MAP_RIDER_LIMIT = 2 << 10  # in one that rides with each task of a map
_DEFINITIONS_LIMIT = 4 << 20  # in all that a client defines
_DEFINITION_COST = 512  # beyond its closure

_VARIANT_LIMIT = 16  # definitions of one family, but for those that are repeated
_FAMILY_LIMIT = 4096
_NAME_COUNT_LIMIT = 16384
_NAME_LIMIT = 200

# For a client that has none of its own. Any would do, but for 0, which turns hashing's salt off.
_HASH_SEED = 1


class Sharing(IntEnum):
    """Which of a task's inputs it may read where they lie, since it will not write to them."""

    NONE = 0
    ARRAYS = 1  # those that are just an array
    ALL = 2


class Flavour(NamedTuple):
    """The options that are part of a function, for its executors."""

    name: str | None = None
    sharing: int = Sharing.NONE
    splits_result: bool = False


class Program(NamedTuple):
    """What a client wants of its executors. It is the code of all its definitions."""

    python_version: str
    import_path: list[str]
    sources: Sources
    allocators: tuple[str, ...]
    setup: bytes | None


class Closure(NamedTuple):
    """A function and its setting: the closure of a definition, or a task's rider."""

    flavour: Flavour
    folder: str | None  # None if it has been deleted
    dask_config: bytes | None
    function: bytes | None  # as _transfer.seal() gives it; None if it is the task's last input
    digest: bytes = b""  # of that input


class Way(NamedTuple):
    """What a task needs so that it finds its function."""

    definition: int  # a treadle_function
    rider: bytes = b""
    upload: int = 0  # a treadle_future


def python_version() -> str:
    """Pickled code loads only where this is the same."""
    return f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    # A __getattr__ of the user's might make the attribute.
    name = None if hasattr(type(function), "__getattr__") else getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def _hash_seed() -> int:
    """The client's own, if it has one, so that tasks agree with it too."""
    seed = os.environ.get("PYTHONHASHSEED", "")
    return int(seed) if seed.isdecimal() and int(seed) < 2**32 else _HASH_SEED


def _pickle_closure(closure: Closure) -> bytes:
    return pickle.dumps((tuple(closure.flavour), *closure[1:]), PROTOCOL)


def unpickle_closure(pickled: bytes) -> Closure:
    flavour, *rest = pickle.loads(pickled)
    return Closure(Flavour(*flavour), *rest)


class _Family:
    """The functions that share their code, or the callable objects that share a class."""

    __slots__ = ("latest", "variant_count", "last_rider")

    def __init__(self) -> None:
        # The last that was defined: its snapshot, its setting and its way.
        self.latest: tuple[_snapshots.Snapshot, object, Way] | None = None
        self.variant_count = 0
        self.last_rider = 0  # its hash


class _Code(NamedTuple):
    """A pickled Program, and what it was made from."""

    modules: Modules
    whole_path: list[str]
    pickled: bytes


class Functions:
    """A client's."""

    def __init__(self, session: Session, allocators: tuple[str, ...], setup: object) -> None:
        self._session = session
        self._allocators = allocators
        try:
            self._setup = None if setup is None else _pickling.dumps(setup)
        except _pickling.ERRORS as error:
            raise _pickling.refusal("the set-up hook", error) from error
        # An executor may need this path to import the package itself.
        paths = map(os.path.abspath, _modules.own_import_path())
        self._executor_path = os.fsencode(os.pathsep.join(paths))
        self._hash_seed = _hash_seed()
        self._code = self._make_code(_modules.current())
        self._families: dict[tuple[int, Flavour], _Family] = {}
        self._defined: dict[tuple[bytes, int, str, bytes], int] = {}
        self._room = _DEFINITIONS_LIMIT
        # The digest and the treadle_future of each family's latest large function.
        self._uploads: Recent[tuple[bytes, int]] = Recent()

    # ---- Definitions ----

    def _make_code(self, modules: Modules) -> _Code:
        whole_path = sys.path.copy()
        path = _modules.own_import_path()
        program = Program(python_version(), path, modules.sources, self._allocators, self._setup)
        return _Code(modules, whole_path, pickle.dumps(tuple(program), PROTOCOL))

    def _define(self, code: _Code, name: str, closure: bytes) -> int:
        """With an empty closure, the function calls whichever rides with each task."""
        key = code.pickled, code.modules.generation, name, closure
        if key in self._defined:
            return self._defined[key]
        session = self._session
        session.require_open()
        definition = _library.Definition(
            name=_library.text(name)[:_NAME_LIMIT].decode(errors="ignore").encode(),
            interpreter=os.fsencode(sys.executable),
            import_path=self._executor_path,
            program=code.pickled,
            program_size=len(code.pickled),
            closure=closure,
            closure_size=len(closure),
            generation=code.modules.generation,
            hash_seed=self._hash_seed,
        )
        pointer = c_void_p()
        status = session.library.treadle_python_define(
            session.pointer, byref(definition), byref(pointer)
        )
        session.check(status)
        self._room -= len(closure) + _DEFINITION_COST
        return self._defined.setdefault(key, pointer.value or 0)

    def _define_carrier(self, code: _Code, name: str) -> int:
        """For tasks that bring their function along."""
        is_known = (code.pickled, code.modules.generation, name, b"") in self._defined
        has_room = len(self._defined) < _NAME_COUNT_LIMIT
        return self._define(code, name if is_known or has_room else "task", b"")

    # ---- Choosing the way ----

    def _upload(self, family: _Family, encoded: bytes | _values.Encoded) -> tuple[bytes, int]:
        encoded = _transfer.joined(self._session, encoded)
        digest = hashlib.sha256(encoded.pieces[0][1].view()).digest()
        last_digest, upload = self._uploads.take(family) or (b"", 0)
        if digest != last_digest:
            upload = _transfer.put(self._session, encoded, keeps_copy=True)
        self._uploads.keep(family, (digest, upload))
        return digest, upload

    def _send(
        self, function: object, setting: Closure, code: _Code, family: _Family, is_for_map: bool
    ) -> Way:
        name = setting.flavour.name or name_of(function)
        try:
            encoded = _values.assemble(*_values.pickle_parts(function))
        except _pickling.ERRORS as error:
            raise _pickling.refusal(f"the function {name_of(function)}", error) from error

        if _values.is_small(encoded, _SMALL_LIMIT):
            sealed = _transfer.seal(self._session, encoded)
            closure = _pickle_closure(setting._replace(function=sealed))
            if known := self._defined.get((code.pickled, code.modules.generation, name, closure)):
                return Way(known)
            is_rare = family.variant_count < _VARIANT_LIMIT or family.last_rider == hash(closure)
            if self._room > 0 and (is_rare or is_for_map):
                family.variant_count += 1
                return Way(self._define(code, name, closure))
            if not is_for_map or len(sealed) <= _MAP_RIDER_LIMIT:
                family.last_rider = hash(closure)
                return Way(self._define_carrier(code, name), closure)
        digest, upload = self._upload(family, encoded)
        rider = _pickle_closure(setting._replace(digest=digest))
        return Way(self._define_carrier(code, name), rider, upload)

    def _add_family(self, key: tuple[int, Flavour]) -> _Family:
        if len(self._families) >= _FAMILY_LIMIT:
            self._families.clear()
        return self._families.setdefault(key, _Family())

    def resolve(self, function: Callable[..., Any], flavour: Flavour, is_for_map: bool) -> Way:
        code = self._code
        if code.modules is not _modules.current() or code.whole_path != sys.path:
            code = self._code = self._make_code(_modules.current())
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = None
        dask_config = _dask_config.capture()
        # A pickle names the submodules that its function may use, of those that are imported.
        setting = code, folder, dask_config, len(sys.modules)

        # If a root's id is used again, two families merge, which does no harm.
        root: object = function
        if type(function) is FunctionType:
            root = function.__code__
        elif not _pickling.is_by_name(function):
            root = type(function)
        key = id(root), flavour
        family = self._families.get(key) or self._add_family(key)
        if family.latest:
            last_snapshot, last_setting, way = family.latest
            if setting == last_setting and last_snapshot.matches(function):
                return way

        if not callable(function):
            raise TypeError(f"a task needs a function, not {function!r}")
        snapshot = _snapshots.take(function)
        closure = Closure(flavour, folder, dask_config, None)
        way = self._send(function, closure, code, family, is_for_map)
        if snapshot and not way.rider:
            family.latest = snapshot, setting, way
        return way
