"""Makes the newest open client Dask's default scheduler, without importing Dask for it."""

import threading
import weakref
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any

from treadle._imports import when_imported

if TYPE_CHECKING:
    from treadle._client import Client

_NAME = "treadle"
_SHUFFLE = "dataframe.shuffle.method"

_lock = threading.RLock()
_clients: weakref.WeakKeyDictionary["Client", None] = weakref.WeakKeyDictionary()  # oldest first
_newest: "Client | None" = None  # which the program need not keep
_undo = ExitStack()
_dask: Any = None  # once it has been imported


def _update() -> None:
    global _newest
    _newest = next(reversed(list(_clients)), None)
    if not _dask:
        return
    schedulers = _dask.base.named_schedulers
    if _newest is None:
        schedulers.pop(_NAME, None)
        _undo.close()
        return
    if _NAME not in schedulers:
        settings = {"scheduler": _NAME, _SHUFFLE: _dask.config.get(_SHUFFLE, None) or "tasks"}
        _undo.enter_context(_dask.config.set(settings))
    schedulers[_NAME] = _newest.get


def _on_import(dask: Any) -> None:
    global _dask
    with _lock:
        _dask = dask
        _update()


@cache
def _watch_for_dask() -> None:
    when_imported("dask", _on_import)


def add(client: "Client") -> None:
    with _lock:
        _clients[client] = None
        _watch_for_dask()
        _update()


def remove(client: "Client") -> None:
    with _lock:
        _clients.pop(client, None)
        _update()
