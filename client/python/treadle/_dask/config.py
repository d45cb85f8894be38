"""Carries Dask's configuration from a client to its tasks, and imports Dask in neither."""

import operator
import pickle
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from treadle import _pickling
from treadle._imports import when_imported
from treadle._pickling import ATOMS, PROTOCOL

Settings = dict[Any, Any]

# These choose where the client's own computations run, which says nothing about a task's.
_CLIENTS_OWN = frozenset({"scheduler", "pool", "cache"})
_LOCAL_SCHEDULERS = ("sync", "synchronous", "single-threaded", "threads", "threading", "processes")

_NUMBERS = frozenset({bool, int, float, complex})


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return type(value) in ATOMS


def _rebuilt(value: Any, convert: Callable[[Any], object]) -> Any:
    """A copy of the dicts and lists, with all that might change in place converted."""
    if type(value) is dict:
        return {key: _rebuilt(inner, convert) for key, inner in value.copy().items()}
    if type(value) is list:
        return [_rebuilt(inner, convert) for inner in value]
    return value if _is_constant(value) else convert(value)


def _is_clients_own(key: object, value: object) -> bool:
    return key in _CLIENTS_OWN and not (isinstance(value, str) and value in _LOCAL_SCHEDULERS)


class _LeftOut:
    """Equals whatever is left out in its place. It keeps no client alive, as a copy would."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __eq__(self, other: object) -> bool:
        return _is_clients_own(self._key, other)


class _Watch:
    """Tells whether settings are still as they were, in a fraction of a pickle's time."""

    def __init__(self, settings: Settings, is_client: bool) -> None:
        self._settings = settings
        self._copy = _rebuilt(settings, lambda _: object())
        for key in _CLIENTS_OWN if is_client else ():
            if type(self._copy.get(key)) is object:
                self._copy[key] = _LeftOut(key)
        # True equals 1, so numbers are compared by identity as well.
        self._holders: list[Any] = []
        self._keys: list[object] = []
        self._numbers: list[object] = []
        self._note_numbers(settings)

    def _note_numbers(self, holder: Any) -> None:
        for key, value in holder.copy().items() if type(holder) is dict else enumerate(holder):
            if type(value) in (dict, list):
                self._note_numbers(value)
            elif type(value) in _NUMBERS:
                self._holders.append(holder)
                self._keys.append(key)
                self._numbers.append(value)

    def is_unchanged(self) -> bool:
        """Never so if the settings have an object whose changes cannot be seen."""
        try:
            numbers = map(operator.getitem, self._holders, self._keys)
            return self._copy == self._settings and all(map(operator.is_, numbers, self._numbers))
        except Exception:  # an array, say, is neither equal nor unequal
            return False


class _Missing:
    """Stands for a value that could not travel, so that only a task that uses it fails."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __repr__(self) -> str:
        return f"<a value of Dask's configuration that has not reached this task: {self._reason}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _Missing, (self._reason,)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(repr(self)[1:-1])

    __getattr__ = __call__ = __bool__ = __iter__ = __getitem__ = __enter__ = __exit__ = _refuse


def _thaw(pickled: bytes) -> object:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        return _Missing(f"it cannot be unpickled: {error}")


class _Frozen:
    """A value that is pickled by itself, so that its failure spares the others."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[object, ...]:
        try:
            return _thaw, (_pickling.dumps(self._value),)
        except Exception as error:
            return _Missing, (str(error),)


# ---- In the client ----

_latest: tuple[_Watch, bytes] | None = None


def capture() -> bytes | None:
    """The configuration, as the same object while it is unchanged. None if there is no Dask."""
    global _latest
    latest = _latest
    if latest and latest[0].is_unchanged():
        return latest[1]
    module: Any = sys.modules.get("dask.config")
    if not hasattr(module, "config"):
        return None

    watch = _Watch(module.config, is_client=True)
    sent = {k: v for k, v in module.config.copy().items() if not _is_clients_own(k, v)}
    if sent.get("temporary-directory", "") is None:
        del sent["temporary-directory"]  # a worker's host may name a better one than the default
    captured = pickle.dumps(_rebuilt(sent, _Frozen), PROTOCOL)
    if latest and captured == latest[1]:
        captured = latest[1]
    _latest = watch, captured
    return captured


# ---- In the executor ----


class _Keeper:
    """Puts an executor's configuration as each task is to find it."""

    def __init__(self) -> None:
        self._is_waiting = False
        self._module: Any = None  # dask.config, once something has imported it
        self._own: Settings = {}  # from the worker's files and variables, and the set-up hook
        self._wanted: bytes | None = None
        self._watch: _Watch | None = None

    def _on_import(self, dask: Any) -> None:
        self._module = dask.config
        self._own = _rebuilt(dask.config.config, lambda value: value)
        self._restore()

    def _restore(self) -> None:
        module = self._module
        self._watch = None
        settings: Settings = {}
        for layer in *module.defaults, self._own:  # a library adds defaults when it is imported
            module.update(settings, _rebuilt(layer, lambda value: value))
        if self._wanted:
            _overlay(settings, pickle.loads(self._wanted))
        module.config.update(settings)
        for key in module.config.keys() - settings.keys():
            del module.config[key]
        self._watch = _Watch(module.config, is_client=False)

    def apply(self, captured: bytes | None) -> None:
        """Before each task. It takes effect once Dask is imported, and undoes earlier changes."""
        if self._watch and captured == self._wanted and self._watch.is_unchanged():
            return
        self._wanted = captured
        if self._module:
            self._restore()
        elif not self._is_waiting:
            self._is_waiting = True
            when_imported("dask", self._on_import)


def _overlay(settings: Settings, others: Settings) -> None:
    """Dask's own update() would look into values that are not dicts."""
    for key, value in others.items():
        if type(value) is dict and type(settings.get(key)) is dict:
            _overlay(settings[key], value)
        else:
            settings[key] = value


apply = _Keeper().apply
