"""Carries Dask's configuration from a client to its tasks, and imports Dask in neither.

The client calls capture() at every submit, and sends the pickle with the function. The executor
calls apply() before every task, which lays the client's settings over its own. Both calls are cheap
while nothing changes, because each side keeps a copy of the settings to compare with.

Stored pickles can refer to _Missing and _thaw, so these must keep their names and their module.
"""

import operator
import pickle
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from treadle import _pickling
from treadle._import_hooks import when_imported
from treadle._pickling import ATOMS, PROTOCOL

Settings = dict[Any, Any]

# These settings choose where the client's own computations run, and so are not sent to tasks,
# unless they name a scheduler that needs no cluster.
_CLIENT_ONLY_KEYS = frozenset({"scheduler", "pool", "cache"})
_LOCAL_SCHEDULERS = ("sync", "synchronous", "single-threaded", "threads", "threading", "processes")

_NUMBERS = frozenset({bool, int, float, complex})


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return type(value) in ATOMS


def _copy(value: Any, convert: Callable[[Any], object] = lambda leaf: leaf) -> Any:
    """Copies nested dicts and lists. Any other value that could change is passed to `convert`."""
    if type(value) is dict:
        return {key: _copy(inner, convert) for key, inner in value.copy().items()}
    if type(value) is list:
        return [_copy(inner, convert) for inner in value]
    return value if _is_constant(value) else convert(value)


def _is_client_only(key: object, value: object) -> bool:
    return key in _CLIENT_ONLY_KEYS and not (isinstance(value, str) and value in _LOCAL_SCHEDULERS)


class _AnyClientOnlyValue:
    """Compares equal to any value of its key that is not sent to tasks.

    The real value may be a client, which a copy of the settings must not keep alive.
    """

    def __init__(self, key: str) -> None:
        self._key = key

    def __eq__(self, other: object) -> bool:
        return _is_client_only(self._key, other)


class _ChangeDetector:
    """Tells whether some settings have changed, in a fraction of the time that pickling takes."""

    def __init__(self, settings: Settings, is_client: bool) -> None:
        self._settings = settings
        # An object that could change unseen is replaced by one that is equal to nothing.
        self._copy = _copy(settings, lambda _: object())
        if is_client:
            for key in _CLIENT_ONLY_KEYS:
                if type(self._copy.get(key)) is object:
                    self._copy[key] = _AnyClientOnlyValue(key)
        # True equals 1 and 1.0, so each number is compared by identity as well. These three lists
        # have, for each number, the dict or list that it is in, its key or index, and the number.
        self._containers: list[Any] = []
        self._keys: list[object] = []
        self._numbers: list[object] = []
        self._record_numbers(settings)

    def _record_numbers(self, container: Any) -> None:
        items = container.copy().items() if type(container) is dict else enumerate(container)
        for key, value in items:
            if type(value) in (dict, list):
                self._record_numbers(value)
            elif type(value) in _NUMBERS:
                self._containers.append(container)
                self._keys.append(key)
                self._numbers.append(value)

    def is_unchanged(self) -> bool:
        """Always False if the settings contain an object whose changes cannot be seen."""
        try:
            numbers = map(operator.getitem, self._containers, self._keys)
            return self._copy == self._settings and all(map(operator.is_, numbers, self._numbers))
        except Exception:  # comparing a value may raise, as it does for an array
            return False


class _Missing:
    """Takes the place of a value that could not be sent. Only a task that uses the value fails."""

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
    """Loads a value that _SeparatelyPickled has pickled."""
    try:
        return pickle.loads(pickled)
    except Exception as error:
        return _Missing(f"it cannot be unpickled: {error}")


class _SeparatelyPickled:
    """Gives a value a pickle of its own, so that its failure does not affect the others."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[object, ...]:
        try:
            return _thaw, (_pickling.dumps(self._value),)
        except Exception as error:
            return _Missing, (str(error),)


# ---- In the client ----

_last_capture: tuple[_ChangeDetector, bytes] | None = None


def capture() -> bytes | None:
    """Returns a pickle of Dask's configuration, or None if the program has not imported Dask.

    It returns the same object for as long as the configuration is unchanged.
    """
    global _last_capture
    last_pickle = None
    if last := _last_capture:  # read once, since another thread may replace it
        detector, last_pickle = last
        if detector.is_unchanged():
            return last_pickle
    module: Any = sys.modules.get("dask.config")
    if not hasattr(module, "config"):
        return None

    detector = _ChangeDetector(module.config, is_client=True)
    sent = {
        key: value for key, value in module.config.copy().items() if not _is_client_only(key, value)
    }
    if sent.get("temporary-directory", "") is None:
        # That is Dask's default, which must not override a folder that the worker's machine sets.
        del sent["temporary-directory"]
    pickled = pickle.dumps(_copy(sent, _SeparatelyPickled), PROTOCOL)
    if pickled == last_pickle:
        pickled = last_pickle
    _last_capture = detector, pickled
    return pickled


# ---- In the executor ----


class _ExecutorConfig:
    """Resets an executor's Dask configuration to what each task is to see."""

    def __init__(self) -> None:
        self._has_import_hook = False
        self._module: Any = None  # dask.config, once something has imported Dask
        # The settings from the worker's files and environment, and from the set-up hook.
        self._own_settings: Settings = {}
        self._client_settings: bytes | None = None  # from capture(), for the running task
        self._detector: _ChangeDetector | None = None  # made at the last reset

    def _on_import(self, dask: Any) -> None:
        self._module = dask.config
        self._own_settings = _copy(dask.config.config)
        self._reset()

    def _reset(self) -> None:
        """Rebuilds the configuration: Dask's defaults, then the executor's, then the client's."""
        module = self._module
        self._detector = None
        settings: Settings = {}
        # The defaults are read each time, because a library adds to them when it is imported.
        for layer in *module.defaults, self._own_settings:
            module.update(settings, _copy(layer))
        if self._client_settings:
            _overlay(settings, pickle.loads(self._client_settings))
        module.config.update(settings)
        for key in module.config.keys() - settings.keys():
            del module.config[key]
        self._detector = _ChangeDetector(module.config, is_client=False)

    def apply(self, captured: bytes | None) -> None:
        """Gives the next task the client's configuration, and undoes what earlier tasks have set.

        If Dask has not been imported yet, that happens when it is.
        """
        if self._detector and captured == self._client_settings and self._detector.is_unchanged():
            return
        self._client_settings = captured
        if self._module:
            self._reset()
        elif not self._has_import_hook:
            self._has_import_hook = True
            when_imported("dask", self._on_import)


def _overlay(settings: Settings, overrides: Settings) -> None:
    """Merges nested dicts. Dask's own update() would also look into values that are not dicts."""
    for key, value in overrides.items():
        if type(value) is dict and type(settings.get(key)) is dict:
            _overlay(settings[key], value)
        else:
            settings[key] = value


apply = _ExecutorConfig().apply
