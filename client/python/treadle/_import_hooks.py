"""Runs a callback on a library as soon as some other code has imported it.

Treadle configures Dask, CuPy, PyTorch and RMM, but importing one can take seconds, and a program
may never use it. So a finder on sys.meta_path waits for the import, and wraps the module's loader.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, cast


class _WatchedLoader:
    """Behaves as `loader` does, and calls `on_loaded` with a module once it has run it."""

    def __init__(self, loader: Any, on_loaded: Callable[[Any], None]) -> None:
        self._loader = loader
        self._on_loaded = on_loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._on_loaded(module)


class _Hook(MetaPathFinder):
    """Lets the other finders find one module, and gives that module a _WatchedLoader."""

    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name = name
        self._action = action
        self._is_finding = False  # find_spec() below asks every finder, including this one
        self._has_acted = False

    def _act_once(self, module: Any) -> None:
        # This can be called twice, because another library's hook may load the module by a second
        # import inside the first. RAPIDS loads Dask in that way.
        if not self._has_acted:
            self._action(module)
            self._has_acted = True

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            spec.loader = cast(Any, _WatchedLoader(spec.loader, self._act_once))
        return spec


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    """Calls `action` with the module `name`: now if it is loaded, or else once it is."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Hook(name, action))
