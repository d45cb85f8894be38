"""Gives executors the program's own modules as the client imported them, even after an edit.

A module is the program's *own* if it is a .py file outside the interpreter's library folders. In
the client, a finder on sys.meta_path records the source of each own module as it is imported. The
sources travel in the Program (see _definitions), and in the executor another finder imports from
them.

A reload begins a new *generation* of the modules. Tasks of a new generation get new executors,
because a process cannot forget a module that it has imported.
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

# The bytes of source that are sent in all. Executors read any further modules from their own disks.
_SOURCE_LIMIT = 4 << 20

SourceFile = tuple[str, bytes]  # a file's path and its contents
Sources = dict[str, SourceFile]  # by the name of the module


@cache
def _library_folders() -> tuple[str, ...]:
    folders = os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()
    return tuple(folder + os.sep for folder in folders)


def _is_own(path: str) -> bool:
    return not (path + os.sep).startswith(_library_folders())


def own_import_path() -> list[str]:
    """Returns the entries of sys.path that lie outside the interpreter's library folders."""
    return [path for path in dict.fromkeys(sys.path) if isinstance(path, str) and _is_own(path)]


def _read(path: str) -> bytes | None:
    with suppress(OSError):
        return Path(path).read_bytes()
    return None


# ---- In the client ----


class Modules(NamedTuple):
    """The program's own modules at one moment. Neither this record nor its dict ever changes."""

    generation: int
    sources: Sources


class _Lookup(NamedTuple):
    """A search for a module by the import system. The import itself may still fail."""

    file: SourceFile | None  # None unless the module is the program's own
    is_reload: bool


def _own_file(name: str, spec: ModuleSpec | None) -> SourceFile | None:
    """Reads a module's file, if the module is the program's own. Treadle's modules never are."""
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
    """A finder that records every import and reload, and leaves the finding to the others."""

    def __init__(self) -> None:
        self.modules = Modules(generation=0, sources={})
        self.lookups: dict[str, _Lookup] = {}  # by module, since the last apply_lookups()
        self._lock = threading.RLock()
        self._start_time = time.time()
        self._last_cell: object = None  # IPython's execution count at the last follow_autoreload()
        for name, module in sys.modules.copy().items():
            if type(module) is ModuleType and name != "__main__":
                self._record(name, vars(module).get("__spec__"), is_reload=False)

    def _record(self, name: str, spec: ModuleSpec | None, is_reload: bool) -> None:
        file = _own_file(name, spec)
        if is_reload and file and not _compiles(*file):
            return  # the reload will fail, and leave the module as it is
        if file or is_reload:
            with self._lock:
                if name in self.lookups and self.lookups[name].is_reload:
                    is_reload = True
                self.lookups[name] = _Lookup(file, is_reload)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        may_be_own = any(map(_is_own, own_import_path() if path is None else path))
        spec = PathFinder.find_spec(name, path) if may_be_own else None
        self._record(name, spec, is_reload=target is not None)

    def _was_edited(self, path: str) -> bool:
        """Whether a file has been edited since the program started.

        If so, an executor may have imported an earlier version before the client imported this one.
        """
        with suppress(OSError):
            return os.path.getmtime(path) > self._start_time
        return True

    def apply_lookups(self) -> None:
        """Brings `modules` up to date with the lookups that have led to an import."""
        with self._lock:
            lookups, self.lookups = self.lookups, {}
            generation = self.modules.generation
            sources = self.modules.sources.copy()
            room = _SOURCE_LIMIT - sum(len(source) for _, source in sources.values())
            for name, (file, is_reload) in lookups.items():
                if name not in sys.modules:
                    continue
                if name in sources:  # the module has been imported a second time
                    _, old_source = sources.pop(name)
                    room += len(old_source)
                    is_reload = True
                if file:
                    path, source = file
                    is_reload = is_reload or self._was_edited(path)
                    if len(source) <= room:
                        sources[name] = file
                        room -= len(source)
                if is_reload:
                    generation = self.modules.generation + 1
            updated = Modules(generation, sources)
            if updated != self.modules:
                self.modules = updated

    def follow_autoreload(self) -> None:
        """Records a reload of each edited module that IPython's autoreload follows, once a cell.

        Autoreload may patch a module's functions without importing anything, so no finder sees it.
        """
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
                self._record(name, getattr(sys.modules.get(name), "__spec__", None), is_reload=True)


# Recording starts when the package is imported, and not with the first client, because a file may
# be edited in between.
_recorder = _Recorder()
sys.meta_path.insert(0, _recorder)


def current() -> Modules:
    """Returns the program's own modules, as the same object for as long as they are unchanged."""
    if "IPython.extensions.autoreload" in sys.modules:
        _recorder.follow_autoreload()
    if _recorder.lookups:
        _recorder.apply_lookups()
    return _recorder.modules


# ---- In the executor ----


class _SentSourceLoader(SourceFileLoader):
    """Loads a module from the source that the client sent, ignoring the file and its bytecode."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(self._source, self.path)


class Importer(MetaPathFinder):
    """Finds the modules whose sources the client has sent."""

    def __init__(self) -> None:
        self.sources: Sources = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_reload = target is not None  # a task that reloads a module wants the file on the disk
        if name not in self.sources or is_reload:
            return None
        file, source = self.sources[name]
        if _read(file) == source:
            loader = SourceFileLoader(name, file)  # which can use the cached bytecode
        else:
            loader = _SentSourceLoader(name, file, source)
        return spec_from_file_location(name, file, loader=loader)
