"""What this process is: a program with its clients, or an executor of some worker."""

import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle._client import Client
    from treadle._definitions import Heritage

_worker: str | None = None

# In an executor: the treadle_parent for its clients, and what their definitions take over.
parent: int | None = None
heritage: "Heritage | None" = None

# This process's clients, oldest first. The dict serves as an ordered set.
_clients: weakref.WeakKeyDictionary["Client", None] = weakref.WeakKeyDictionary()


def become_executor(worker_name: str, task_parent: int) -> None:
    """Marks this process as an executor of the worker with that name."""
    global _worker, parent
    _worker, parent = worker_name, task_parent


def is_executor() -> bool:
    return _worker is not None


def worker() -> str | None:
    """Returns the name of this executor's worker, or None in any other process."""
    return _worker


def register_client(client: "Client") -> None:
    """Makes a new client the latest, for as long as it is open."""
    _clients[client] = None


def latest_client() -> "Client | None":
    return next((each for each in reversed(list(_clients)) if not each._session.is_closed), None)
