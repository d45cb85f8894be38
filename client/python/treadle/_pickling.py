"""cloudpickle, with what it needs for a copy to mean the same in another process."""

import functools
import io
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, cast

import cloudpickle

from treadle import _classes

PROTOCOL = 5

# The types that plain pickle is right for, and many times faster to start on.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

# What pickle, and objects that refuse it, raise.
ERRORS = pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError

# The kinds of function that are pickled by name where they can be, by the names of their types.
_FUNCTION_TYPES = frozenset(
    {
        "function",
        "builtin_function_or_method",
        "cython_function_or_method",
        "fused_cython_function",
        "_ArrayFunctionDispatcher",
        "_lru_cache_wrapper",
    }
)

_DISPATCHER_CODE = cast(Any, functools.singledispatch(len)).__code__

# Objects of which each process must use its own, by the names of their types. A copy of the generator
# behind random.random would give every task the same numbers.
_SINGLETONS = {
    "_MISSING_TYPE": ("dataclasses", "MISSING"),
    "Random": ("random", "_inst"),
    "RandomState": ("numpy.random.mtrand", "_rand"),
    "Generator": ("torch", "default_generator"),
}


def is_module_by_name(name: str) -> bool:
    """False for one that the user has asked cloudpickle to pickle by value."""
    by_value = cloudpickle.list_registry_pickle_by_value()
    return not by_value or not any(f"{name}.".startswith(f"{root}.") for root in by_value)


def is_by_name(value: Any) -> bool:
    """If so, it is a function or class of a module that can be imported, and is pickled by name."""
    kind = type(value)
    if kind.__name__ not in _FUNCTION_TYPES and not issubclass(kind, type):
        return False
    module = getattr(value, "__module__", None)
    if module == "__main__" or type(module) is not str:
        return False
    found = sys.modules.get(module)
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value and is_module_by_name(module)


def is_singleton(value: object) -> bool:
    module, name = _SINGLETONS.get(type(value).__name__, ("", ""))
    return getattr(sys.modules.get(module), name, None) is value


# ---- Reductions. Named values keep pickles that refer to the functions here. ----


def _make_code(make: Callable[..., CodeType], fields: tuple[object, ...], file: str) -> CodeType:
    return make(*fields).replace(co_filename=file)


def _reduce_code(code: CodeType) -> Any:
    """The name of its file is kept, so that remote tracebacks can show the source."""
    make, fields = cloudpickle.Pickler.dispatch_table[CodeType](code)
    return _make_code, (make, fields, code.co_filename)


def _get_global(module: str, name: str) -> object:
    return getattr(import_module(module), name)


def _reduce_singleton(value: object) -> Any:
    if not is_singleton(value):
        return NotImplemented
    return _get_global, _SINGLETONS[type(value).__name__]


def _make_cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached(cached: Any) -> Any:
    """Its cache starts empty."""
    if is_by_name(cached):
        return NotImplemented
    state = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
    return _make_cached, (cached.__wrapped__, cached.cache_parameters()), state


def _reduce_cached_property(cached: Any) -> Any:
    """Before Python 3.12 it has a lock."""
    if type(cached) is not functools.cached_property:
        return NotImplemented
    return functools.cached_property, (cached.func,), {"attrname": cached.attrname}


def _register_all(dispatcher: Any, registry: dict[type, object]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def _reduce_dispatcher(dispatcher: Any) -> Any:
    """Of functools.singledispatch, whose cache cannot be pickled."""
    registry = dict(dispatcher.registry)
    return functools.singledispatch, (dispatcher.__wrapped__,), registry, None, None, _register_all


def _reduce_method(method: Any) -> Any:
    """cloudpickle would copy an importable class's class method, and its module's globals with it."""
    if type(method) is MethodType and is_by_name(method.__self__):
        name = getattr(method, "__name__", "")
        if getattr(method.__self__, name, None) == method:
            return getattr, (method.__self__, name)
    return NotImplemented


def _reduce_lock(lock: object) -> Any:
    from treadle import _lock  # which needs this module

    return _lock.reduce_serializable(lock)


# By the name of a type, so that no library has to be imported.
_REDUCERS: dict[str, Callable[[Any], Any]] = {
    "_lru_cache_wrapper": _reduce_cached,
    "method": _reduce_method,
    "cached_property": _reduce_cached_property,
    **dict.fromkeys(_SINGLETONS, _reduce_singleton),
}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._cells: dict[int, tuple[CellType, CellType]] = {}  # each with its stand-in, by id

    def _reduce_function(self, function: FunctionType) -> Any:
        """cloudpickle gives each function cells of its own, even if two share a variable."""
        if function.__code__ is _DISPATCHER_CODE and not is_by_name(function):
            return _reduce_dispatcher(function)
        reduction = super().reducer_override(function)
        if reduction is NotImplemented or not function.__closure__:
            return reduction
        make, (*fields, _), *rest = reduction
        cells = [self._cells.setdefault(id(c), (c, CellType()))[1] for c in function.__closure__]
        return make, (*fields, tuple(cells)), *rest

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._reduce_function(value)
        if kind is CodeType:
            return _reduce_code(value)
        if issubclass(kind, type):
            return _classes.reduce(value, super().reducer_override(value), is_by_name)
        # Dask's and xarray's SerializableLock, and their subclasses, have `_locks`.
        reducer = _reduce_lock if hasattr(kind, "_locks") else _REDUCERS.get(kind.__name__)
        return reducer(value) if reducer else super().reducer_override(value)


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    Pickler(file, PROTOCOL).dump(value)
    return file.getvalue()


def refusal(subject: str, error: Exception) -> TypeError:
    advice = "; treadle.Lock is a lock that tasks can share" if "'_thread." in str(error) else ""
    return TypeError(f"{subject} cannot be pickled: {error}{advice}")
