"""Makes the newest open client Dask's default scheduler, without importing Dask.

Once the program has imported Dask, the client's get() is registered as the scheduler named
"treadle", and Dask's configuration is set to use that name. Closing the last client undoes both.
"""

import threading
import weakref
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any

from treadle._import_hooks import when_imported

if TYPE_CHECKING:
    from treadle._client import Client

_SCHEDULER_NAME = "treadle"
_SHUFFLE_SETTING = "dataframe.shuffle.method"

_lock = threading.RLock()
# The open clients that may be the default, oldest first. The dict serves as an ordered set.
_clients: weakref.WeakKeyDictionary["Client", None] = weakref.WeakKeyDictionary()
_newest: "Client | None" = None  # a strong reference, since the program need not keep its client
_config_changes = ExitStack()  # closing it undoes them
_dask: Any = None  # the module, once the program has imported it


def _update() -> None:
    """Brings Dask's default scheduler up to date with `_clients`. The caller holds the lock."""
    global _newest
    _newest = next(reversed(list(_clients)), None)
    if not _dask:
        return
    schedulers = _dask.base.named_schedulers
    if _newest is None:
        schedulers.pop(_SCHEDULER_NAME, None)
        _config_changes.close()
        return
    if _SCHEDULER_NAME not in schedulers:
        # Left to itself, Dask would choose its disk shuffle, which works only on one machine.
        shuffle = _dask.config.get(_SHUFFLE_SETTING, None) or "tasks"
        settings = {"scheduler": _SCHEDULER_NAME, _SHUFFLE_SETTING: shuffle}
        _config_changes.enter_context(_dask.config.set(settings))
    schedulers[_SCHEDULER_NAME] = _newest.get


def _on_import(dask: Any) -> None:
    global _dask
    with _lock:
        _dask = dask
        _update()


@cache
def _hook_import_once() -> None:
    when_imported("dask", _on_import)


def add(client: "Client") -> None:
    """Makes a new client the default."""
    with _lock:
        _clients[client] = None
        _hook_import_once()
        _update()


def remove(client: "Client") -> None:
    """Forgets a client that is closing. If it was the default, the one before it is again."""
    with _lock:
        _clients.pop(client, None)
        _update()
