"""Gives executors the program's own modules as the client has them, whatever the disk has by now.

The client notes the source of each as it is imported, and its executors import from that. A reload
begins a new generation. That gets new executors, since a process cannot forget a module.
"""

import os
import site
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

# Modules past this many bytes in all are left for executors to read from the disk.
_SOURCE_LIMIT = 4 << 20

# A file's path and its contents, by the name of its module.
Sources = dict[str, tuple[str, bytes]]


@cache
def _library_folders() -> tuple[str, ...]:
    folders = os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()
    return tuple(folder + os.sep for folder in folders)


def _is_own(path: str) -> bool:
    return not (path + os.sep).startswith(_library_folders())


def own_import_path() -> list[str]:
    """What this program has on sys.path that any other run of its interpreter would not."""
    return [path for path in dict.fromkeys(sys.path) if isinstance(path, str) and _is_own(path)]


def _read(path: str) -> bytes | None:
    with suppress(OSError):
        return Path(path).read_bytes()
    return None


# ---- In the client ----


class Modules(NamedTuple):
    generation: int
    sources: Sources  # not to be changed


class _Lookup(NamedTuple):
    """A search for a module, which may or may not lead to its import."""

    file: tuple[str, bytes] | None  # if it is the program's own
    is_reload: bool


def _own_file(name: str, spec: ModuleSpec | None) -> tuple[str, bytes] | None:
    path = spec.origin if spec and type(spec.loader) is SourceFileLoader else None
    if not path or not _is_own(path) or name.partition(".")[0] == __package__:
        return None
    source = _read(path)
    return None if source is None else (path, source)


def _compiles(path: str, source: bytes) -> bool:
    try:
        compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


class _Recorder(MetaPathFinder):
    """Is asked about every import and reload, and leaves the finding to others."""

    def __init__(self) -> None:
        self.modules = Modules(0, {})
        self.lookups: dict[str, _Lookup] = {}  # since the last settle()
        self._lock = threading.RLock()
        self._started = time.time()
        self._last_cell: object = None
        for name, module in sys.modules.copy().items():
            if type(module) is ModuleType and name != "__main__":
                self._note(name, vars(module).get("__spec__"), is_reload=False)

    def _note(self, name: str, spec: ModuleSpec | None, is_reload: bool) -> None:
        file = _own_file(name, spec)
        if is_reload and file and not _compiles(*file):
            return  # the reload will fail, and leave the module as it is
        if file or is_reload:
            with self._lock:
                is_reload |= name in self.lookups and self.lookups[name].is_reload
                self.lookups[name] = _Lookup(file, is_reload)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        may_be_own = any(map(_is_own, own_import_path() if path is None else path))
        spec = PathFinder.find_spec(name, path) if may_be_own else None
        self._note(name, spec, is_reload=target is not None)

    def _is_edited(self, path: str) -> bool:
        """If so, a task may have imported an earlier version before the client imported this."""
        with suppress(OSError):
            return os.path.getmtime(path) > self._started
        return True

    def settle(self) -> None:
        """Takes in the lookups that have led to an import."""
        with self._lock:
            lookups, self.lookups = self.lookups, {}
            sources, is_new_generation = self.modules.sources.copy(), False
            room = _SOURCE_LIMIT - sum(len(source) for _, source in sources.values())
            for name, (file, is_reload) in lookups.items():
                if name not in sys.modules:
                    continue
                earlier = sources.pop(name, None)
                room += len(earlier[1]) if earlier else 0
                is_new_generation |= bool(
                    is_reload or earlier or (file and self._is_edited(file[0]))
                )
                if file and len(file[1]) <= room:
                    sources[name] = file
                    room -= len(file[1])
            if is_new_generation or sources != self.modules.sources:
                self.modules = Modules(self.modules.generation + is_new_generation, sources)

    def follow_autoreload(self) -> None:
        """IPython's autoreload may patch an edited module's functions, and import nothing."""
        shell: Any = sys.modules["IPython"].get_ipython()
        if shell is None or shell.execution_count == self._last_cell:
            return
        self._last_cell = shell.execution_count
        magics = shell.magics_manager.registry.get("AutoreloadMagics")
        reloader: Any = getattr(magics, "_reloader", None)
        if not getattr(reloader, "enabled", False):
            return
        for name, (path, source) in self.modules.sources.items():
            is_followed = reloader.check_all or name in reloader.modules
            if is_followed and name not in reloader.skip_modules and _read(path) != source:
                self._note(name, getattr(sys.modules.get(name), "__spec__", None), is_reload=True)


# It starts with the package, since a file may be edited between its import and a client's start.
_recorder = _Recorder()
sys.meta_path.insert(0, _recorder)


def current() -> Modules:
    """The same object while nothing has changed."""
    if "IPython.extensions.autoreload" in sys.modules:
        _recorder.follow_autoreload()
    if _recorder.lookups:
        _recorder.settle()
    return _recorder.modules


# ---- In the executor ----


class _SourceLoader(SourceFileLoader):
    """For a module whose file has changed or is not here, so that its cached code is no use."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(self._source, self.path)


class Importer(MetaPathFinder):
    """Finds the modules whose sources a client has sent."""

    def __init__(self) -> None:
        self.sources: Sources = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.sources or target is not None:  # a task's own reload wants the file
            return None
        file, source = self.sources[name]
        loader = None if _read(file) == source else _SourceLoader(name, file, source)
        return spec_from_file_location(name, file, loader=loader or SourceFileLoader(name, file))
