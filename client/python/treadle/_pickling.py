"""cloudpickle, with what it needs for a copy to mean the same in another process."""

import functools
import io
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from types import CodeType
from typing import Any

import cloudpickle

from treadle import _classes

PROTOCOL = 5

# The types that plain pickle is right for, and many times faster to start on.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

# What pickle, and objects that refuse it, raise.
ERRORS = pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError

# The generators behind functions such as random.random, by the names of their types. A copy of one
# would give every task the same numbers, so each process uses its own.
_GLOBAL_GENERATORS = {
    "Random": ("random", "_inst"),
    "RandomState": ("numpy.random.mtrand", "_rand"),
    "Generator": ("torch", "default_generator"),
}


def is_module_by_name(name: str) -> bool:
    """False for one that the user has asked cloudpickle to pickle by value."""
    by_value = cloudpickle.list_registry_pickle_by_value()
    return not by_value or not any(f"{name}.".startswith(f"{root}.") for root in by_value)


def is_by_name(value: Any) -> bool:
    """If so, it is a global of a module that can be imported, and its pickle is just its name."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if module == "__main__" or type(module) is not str or type(name) is not str:
        return False
    return getattr(sys.modules.get(module), name, None) is value and is_module_by_name(module)


def is_global_generator(value: object) -> bool:
    module, name = _GLOBAL_GENERATORS.get(type(value).__name__, ("", ""))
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


def _reduce_generator(generator: object) -> Any:
    if not is_global_generator(generator):
        return NotImplemented
    return _get_global, _GLOBAL_GENERATORS[type(generator).__name__]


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


def _reduce_lock(lock: object) -> Any:
    from treadle import _lock  # which needs this module

    return _lock.reduce_serializable(lock)


# By the name of a type, so that no library has to be imported.
_REDUCERS: dict[str, Callable[[Any], Any]] = {
    "_lru_cache_wrapper": _reduce_cached,
    "cached_property": _reduce_cached_property,
    **dict.fromkeys(_GLOBAL_GENERATORS, _reduce_generator),
}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            return _reduce_code(value)
        if issubclass(kind, type):
            return _classes.reduce(value, super().reducer_override(value))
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
