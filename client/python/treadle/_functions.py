"""Gets a task's function from the client to the executor, as it was at submit.

The cluster keeps a definition (see _definitions) for as long as its client, so a client must not
make definitions without limit. A function therefore travels in one of three ways:

- Defined. A small function gets a definition of its own, and is sent once for all its tasks.
- Attached. A small function that is one of many variants, such as closures made in a loop, is
  attached to the arguments of each of its tasks.
- Uploaded. A large function is uploaded as its tasks' last input, and is freed like any other
  value. The rest of its Closure is attached.

A task of the last two kinds refers to a *generic* definition, which has a name but no closure.

To count variants, functions are sorted into *families*. A family also keeps a snapshot of its last
defined function, so that submitting that function again needs no pickling.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_void_p
from types import FunctionType
from typing import Any, NamedTuple

from treadle import _library, _modules, _pickling, _snapshots, _transfer, _values
from treadle._dask import config as _dask_config
from treadle._definitions import (
    Closure,
    FunctionOptions,
    Heritage,
    Program,
    pickle_closure,
    pickle_program,
    python_version,
)
from treadle._expiring_cache import ExpiringCache
from treadle._modules import Modules
from treadle._session import Session

# Limits in bytes.
_SMALL_FUNCTION_LIMIT = 32 << 10  # a larger function is uploaded
_ATTACHED_IN_MAP_LIMIT = 2 << 10  # a larger function is not attached to every task of a map
_DEFINITIONS_LIMIT = 4 << 20  # for all of a client's definitions together
_DEFINITION_OVERHEAD = 512  # what a definition counts for, besides its closure
_NAME_LIMIT = 200

# Limits on counts.
_VARIANT_LIMIT = 16  # past this many definitions in a family, a new variant is attached
_FAMILY_LIMIT = 4096  # past this many families, all are forgotten
_NAMED_DEFINITION_LIMIT = 16384  # past this many definitions, new generic ones share one name

# The executors' PYTHONHASHSEED if the client has none. Any number would do except 0, which turns
# off the salting of hashes.
_DEFAULT_HASH_SEED = 1

_NO_CLOSURE = b""  # the closure of a generic definition


class FunctionRef(NamedTuple):
    """What a task has to carry so that its executor can find its function."""

    definition: int  # a treadle_function
    has_gpu_inputs: bool
    attached: bytes = b""  # the pickled Closure, if the definition is generic
    upload: int = 0  # the handle of the function's future, if it was uploaded


def name_of(function: object) -> str:
    """Returns the name by which messages and traces show a function's tasks."""
    while isinstance(function, functools.partial):
        function = function.func
    # A __getattr__ of the user's might create the attribute, and so change the function.
    name = None if hasattr(type(function), "__getattr__") else getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def _hash_seed() -> int:
    """Returns the executors' PYTHONHASHSEED: the client's if it has one, so that hashes agree."""
    seed = os.environ.get("PYTHONHASHSEED", "")
    return int(seed) if seed.isdecimal() and int(seed) < 2**32 else _DEFAULT_HASH_SEED


class _Family:
    """The functions that share their code, or the callable objects that share a class."""

    __slots__ = ("last_defined", "definition_count", "last_attached_hash")

    def __init__(self) -> None:
        # The snapshot, the context and the reference of the last member to use a definition.
        self.last_defined: tuple[_snapshots.Snapshot, object, FunctionRef] | None = None
        self.definition_count = 0
        self.last_attached_hash = 0  # of the pickled Closure that was last attached


class _PickledProgram(NamedTuple):
    """A pickled Program, and the state that it was made from."""

    modules: Modules
    sys_path: list[str]
    pickled: bytes


class _DefinitionKey(NamedTuple):
    """All that can differ between two definitions of one client."""

    program: bytes
    generation: int
    name: str
    has_gpu_inputs: bool
    closure: bytes = _NO_CLOSURE


class FunctionRegistry:
    """Sends one client's functions to the cluster, and remembers those that it has sent."""

    def __init__(
        self,
        session: Session,
        allocators: tuple[str, ...],
        setup: object,
        heritage: Heritage | None,
    ) -> None:
        """With `heritage`, the functions run in the executors of the program that it describes."""
        self._session = session
        self._heritage = heritage
        self._allocators = allocators
        try:
            self._setup = None if setup is None else _pickling.dumps(setup)
        except _pickling.ERRORS as error:
            raise _pickling.unpicklable_error("the set-up hook", error) from error
        # An executor starts with this import path, which it may need in order to import treadle.
        paths = map(os.path.abspath, _modules.own_import_path())
        self._executor_path = os.fsencode(os.pathsep.join(paths))
        self._hash_seed = _hash_seed()
        self._program = self._make_program(_modules.current())
        self._families: dict[tuple[int, FunctionOptions], _Family] = {}
        self._definitions: dict[_DefinitionKey, int] = {}  # each a treadle_function
        self._bytes_left = _DEFINITIONS_LIMIT
        # By family, the digest and the handle of the function that was last uploaded.
        self._uploads: ExpiringCache[tuple[bytes, int]] = ExpiringCache()

    # ---- Definitions ----

    def _make_program(self, modules: Modules) -> _PickledProgram:
        sys_path = sys.path.copy()
        program = Program(
            python_version=python_version(),
            import_path=_modules.own_import_path(),
            sources=modules.sources,
            allocators=self._allocators,
            setup=self._setup,
        )
        if self._heritage:
            program = self._heritage.program._replace(import_path=program.import_path)
        return _PickledProgram(modules, sys_path, pickle_program(program))

    def _define(self, key: _DefinitionKey) -> int:
        """Returns the treadle_function of a definition, and makes the definition if it is new."""
        if key in self._definitions:
            return self._definitions[key]
        session = self._session
        session.require_open()
        definition = _library.Definition(
            # Decoding drops any character that the limit has cut in two.
            name=_library.c_string(key.name)[:_NAME_LIMIT].decode(errors="ignore").encode(),
            interpreter=os.fsencode(sys.executable),
            import_path=self._executor_path,
            program=key.program,
            program_size=len(key.program),
            closure=key.closure,
            closure_size=len(key.closure),
            generation=key.generation,
            hash_seed=self._hash_seed,
            has_gpu_inputs=key.has_gpu_inputs,
        )
        if heritage := self._heritage:
            definition.interpreter = heritage.interpreter
            definition.import_path = heritage.executor_path
            definition.generation = heritage.generation
            definition.hash_seed = heritage.hash_seed
            definition.owner = heritage.owner
        pointer = c_void_p()
        status = session.library.treadle_python_define(
            session.pointer, byref(definition), byref(pointer)
        )
        session.check(status)
        self._bytes_left -= len(key.closure) + _DEFINITION_OVERHEAD
        return self._definitions.setdefault(key, pointer.value or 0)

    def _attach(self, key: _DefinitionKey, closure: bytes, upload: int = 0) -> FunctionRef:
        """Returns a reference that has the closure attached, to a generic definition."""
        if key not in self._definitions and len(self._definitions) >= _NAMED_DEFINITION_LIMIT:
            key = key._replace(name="task")
        return FunctionRef(self._define(key), key.has_gpu_inputs, closure, upload)

    def define_generic(self, name: str) -> int:
        """Returns a definition that has only a name, for the calls that take a generator's items."""
        program = self._program
        key = _DefinitionKey(program.pickled, program.modules.generation, name, False)
        return self._attach(key, _NO_CLOSURE).definition

    # ---- Sending a function ----

    def _upload(self, family: _Family, encoded: bytes | _values.Encoded) -> tuple[bytes, int]:
        """Uploads a function, unless it has just been uploaded. Returns its digest and handle."""
        encoded = _transfer.as_one_region(self._session, encoded)
        [(_, region)] = encoded.regions
        digest = hashlib.sha256(region.view()).digest()
        last_digest, handle = self._uploads.take(family) or (b"", 0)
        if digest != last_digest:
            handle = _transfer.put(self._session, encoded, keep_copy=True)
        self._uploads.put(family, (digest, handle))
        return digest, handle

    def _send(
        self,
        function: object,
        closure: Closure,
        program: _PickledProgram,
        family: _Family,
        is_for_map: bool,
    ) -> FunctionRef:
        """Pickles a function into `closure`, and chooses the way in which it is to travel."""
        name = closure.options.name or name_of(function)
        has_gpu_inputs = closure.options.has_gpu_inputs
        generic = _DefinitionKey(program.pickled, program.modules.generation, name, has_gpu_inputs)
        try:
            encoded = _values.assemble(*_values.pickle_parts(function))
        except _pickling.ERRORS as error:
            raise _pickling.unpicklable_error(f"the function {name_of(function)}", error) from error

        if _values.fits_in_message(encoded, _SMALL_FUNCTION_LIMIT):
            embedded = _transfer.embed(self._session, encoded)
            pickled = pickle_closure(closure._replace(function=embedded))
            key = generic._replace(closure=pickled)
            if definition := self._definitions.get(key):
                return FunctionRef(definition, has_gpu_inputs)

            has_few_variants = family.definition_count < _VARIANT_LIMIT
            is_used_again = is_for_map or family.last_attached_hash == hash(pickled)
            if self._bytes_left > 0 and (has_few_variants or is_used_again):
                family.definition_count += 1
                return FunctionRef(self._define(key), has_gpu_inputs)
            if not is_for_map or len(embedded) <= _ATTACHED_IN_MAP_LIMIT:
                family.last_attached_hash = hash(pickled)
                return self._attach(generic, pickled)

        digest, handle = self._upload(family, encoded)
        pickled = pickle_closure(closure._replace(digest=digest))
        return self._attach(generic, pickled, handle)

    def _add_family(self, key: tuple[int, FunctionOptions]) -> _Family:
        if len(self._families) >= _FAMILY_LIMIT:
            self._families.clear()
        return self._families.setdefault(key, _Family())

    def resolve(
        self, function: Callable[..., Any], options: FunctionOptions, is_for_map: bool
    ) -> FunctionRef:
        """Returns a reference to the function as it is now, and sends the function if need be.

        `is_for_map` says that many tasks will use the reference.
        """
        program = self._program
        if program.modules is not _modules.current() or program.sys_path != sys.path:
            program = self._program = self._make_program(_modules.current())
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = None
        dask_config = _dask_config.capture()
        # Any import can change a function's pickle, because cloudpickle lists in it the imported
        # submodules that the function might use.
        context = program, folder, dask_config, len(sys.modules)

        # A family is known by the id of the object that its members share. If that object is freed
        # and its id is used again, two families merge, which does no harm.
        shared: object = function
        if type(function) is FunctionType:
            shared = function.__code__
        elif not _pickling.is_by_name(function):
            shared = type(function)
        key = id(shared), options
        family = self._families.get(key) or self._add_family(key)
        if family.last_defined:
            last_snapshot, last_context, reference = family.last_defined
            if context == last_context and last_snapshot.matches(function):
                return reference

        if not callable(function):
            raise TypeError(f"a task needs a function, not {function!r}")
        snapshot = _snapshots.take(function)
        closure = Closure(options, folder, dask_config, function=None)
        reference = self._send(function, closure, program, family, is_for_map)
        if snapshot and not reference.attached:
            family.last_defined = snapshot, context, reference
        return reference
