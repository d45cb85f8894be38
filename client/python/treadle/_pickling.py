"""The package's pickler: cloudpickle, corrected so that a copy behaves as its original does.

A function or class is pickled *by name* if the other process can import it, and otherwise *by
value*, with its code and whatever that refers to. cloudpickle does most of this. The reductions
here cover what it would lose or could not pickle, such as a variable that two closures share.

Stored pickles refer to _make_code, _get_global, _make_cached and _register_all, so these must keep
their names, their parameters and their module.
"""

import functools
import io
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, cast

import cloudpickle

from treadle import _classes, _lock

PROTOCOL = 5

# Immutable types that contain no other objects. Plain pickle is right for them, and starts many
# times faster than cloudpickle does.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

# The exceptions that mean that an object cannot be pickled, whether pickle or the object raises
# them.
ERRORS = pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError

# The types of function that can be pickled by name. Listing names avoids importing their libraries.
_FUNCTION_TYPE_NAMES = frozenset(
    {
        "function",
        "builtin_function_or_method",
        "cython_function_or_method",
        "fused_cython_function",
        "_ArrayFunctionDispatcher",
        "_lru_cache_wrapper",
    }
)

# Every function that functools.singledispatch makes has this code.
_DISPATCHER_CODE = cast(Any, functools.singledispatch(len)).__code__

# Objects that must not be copied, because each process has to use its own. For example, a copy of
# the generator behind random.random() would give every task the same numbers. Each entry maps the
# name of the object's type to the module and the global in which the object is found.
_SINGLETONS = {
    "_MISSING_TYPE": ("dataclasses", "MISSING"),
    "Random": ("random", "_inst"),
    "RandomState": ("numpy.random.mtrand", "_rand"),
    "Generator": ("torch", "default_generator"),
}


def is_module_by_name(name: str) -> bool:
    """True unless the user has told cloudpickle to pickle the module, or its package, by value."""
    by_value = cloudpickle.list_registry_pickle_by_value()
    return not by_value or not any(f"{name}.".startswith(f"{root}.") for root in by_value)


def is_by_name(value: Any) -> bool:
    """Whether the value is a function or class that another process can import."""
    cls = type(value)
    if cls.__name__ not in _FUNCTION_TYPE_NAMES and not issubclass(cls, type):
        return False
    module = getattr(value, "__module__", None)
    if module == "__main__" or type(module) is not str:
        return False
    found = sys.modules.get(module)
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value and is_module_by_name(module)


def is_singleton(value: object) -> bool:
    """Whether the value is one of those in _SINGLETONS."""
    module, name = _SINGLETONS.get(type(value).__name__, ("", ""))
    return getattr(sys.modules.get(module), name, None) is value


# ---- Reductions, each after the function that loads it ----


def _make_code(make: Callable[..., CodeType], make_args: tuple[object, ...], file: str) -> CodeType:
    return make(*make_args).replace(co_filename=file)


def _reduce_code(code: CodeType) -> Any:
    """Keeps the name of the code's file, so that a task's traceback can show the source."""
    make, make_args = cloudpickle.Pickler.dispatch_table[CodeType](code)
    return _make_code, (make, make_args, code.co_filename)


def _get_global(module: str, name: str) -> object:
    return getattr(import_module(module), name)


def _reduce_singleton(value: object) -> Any:
    if not is_singleton(value):
        return NotImplemented
    return _get_global, _SINGLETONS[type(value).__name__]


def _make_cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached(cached: Any) -> Any:
    """Reduces a function under functools.lru_cache. The copy starts with an empty cache."""
    if is_by_name(cached):
        return NotImplemented
    state = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
    return _make_cached, (cached.__wrapped__, cached.cache_parameters()), state


def _reduce_cached_property(cached: Any) -> Any:
    """Leaves out the lock that a functools.cached_property has before Python 3.12."""
    if type(cached) is not functools.cached_property:
        return NotImplemented
    return functools.cached_property, (cached.func,), {"attrname": cached.attrname}


def _register_all(dispatcher: Any, registry: dict[type, object]) -> None:
    for cls, function in registry.items():
        dispatcher.register(cls, function)


def _reduce_dispatcher(dispatcher: Any) -> Any:
    """Rebuilds a functools.singledispatch from its registry, since its cache cannot be pickled."""
    registry = dict(dispatcher.registry)
    return functools.singledispatch, (dispatcher.__wrapped__,), registry, None, None, _register_all


def _reduce_method(method: Any) -> Any:
    """Pickles a class method of an importable class by name.

    cloudpickle would copy the method, and with it the globals of its module that it uses.
    """
    if type(method) is MethodType and is_by_name(method.__self__):
        name = getattr(method, "__name__", "")
        if getattr(method.__self__, name, None) == method:
            return getattr, (method.__self__, name)
    return NotImplemented


# The reduction for each type, by the type's name so that no library has to be imported. Another
# type may have the same name, and its reduction then returns NotImplemented.
_REDUCERS: dict[str, Callable[[Any], Any]] = {
    "_lru_cache_wrapper": _reduce_cached,
    "method": _reduce_method,
    "cached_property": _reduce_cached_property,
    **dict.fromkeys(_SINGLETONS, _reduce_singleton),
}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle's pickler, with the reductions of this module, _classes and _lock."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # By a closure cell's id: the cell, held so that no other object gets the id, and the empty
        # cell that is pickled in its place.
        self._cells: dict[int, tuple[CellType, CellType]] = {}

    def _reduce_function(self, function: FunctionType) -> Any:
        if function.__code__ is _DISPATCHER_CODE and not is_by_name(function):
            return _reduce_dispatcher(function)
        reduction = super().reducer_override(function)
        if reduction is NotImplemented or not function.__closure__:
            return reduction
        # cloudpickle makes each function with new empty cells, and fills them afterwards. Functions
        # that share a variable must get the same empty cell, or their copies would not share it.
        make, (*make_args, _), *rest = reduction
        cells = []
        for cell in function.__closure__:
            _, empty_cell = self._cells.setdefault(id(cell), (cell, CellType()))
            cells.append(empty_cell)
        return make, (*make_args, tuple(cells)), *rest

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if cls is FunctionType:
            return self._reduce_function(value)
        if cls is CodeType:
            return _reduce_code(value)
        if issubclass(cls, type):
            return _classes.reduce(value, super().reducer_override(value), is_by_name)
        if hasattr(cls, "_locks"):  # a quick first test for Dask's and xarray's SerializableLock
            return _lock.reduce_serializable_lock(value)
        reducer = _REDUCERS.get(cls.__name__)
        return reducer(value) if reducer else super().reducer_override(value)


def dumps(value: object) -> bytes:
    """Returns a self-contained pickle of the value, with any arrays inside it."""
    file = io.BytesIO()
    Pickler(file, PROTOCOL).dump(value)
    return file.getvalue()


def unpicklable_error(subject: str, error: Exception) -> TypeError:
    """Returns the error to show the user when pickling `subject` has raised one of ERRORS."""
    advice = "; treadle.Lock is a lock that tasks can share" if "'_thread." in str(error) else ""
    return TypeError(f"{subject} cannot be pickled: {error}{advice}")
