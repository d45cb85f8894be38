"""get_client(), and the client that an executor keeps for its tasks.

The C library ties each of that client's tasks to the task that is running when it is submitted, so
one connection serves them all.
"""

import threading
from typing import TYPE_CHECKING

from treadle import _process

if TYPE_CHECKING:
    from treadle._client import Client

_mutex = threading.RLock()
_client: "Client | None" = None


def get_client() -> "Client":
    """In a task or an actor, returns a client whose tasks are its subtasks.

    The task gives up its turn while it waits for them, and they are cancelled if it fails or is
    cancelled. The client needs no closing. Elsewhere, this returns the latest client that is open.
    """
    global _client
    if not _process.is_executor():
        if client := _process.latest_client():
            return client
        raise RuntimeError("get_client() needs an open client, or to be called in a task")
    with _mutex:
        if _client is None or not _client._session.is_connected:
            from treadle._client import Client

            _client = Client(name=f"tasks of {_process.worker()}"[:64], set_as_default=False)
        return _client


def is_shared(client: "Client") -> bool:
    """Whether later tasks and actors' handles may need the client, so that it must stay open."""
    return client is _client
