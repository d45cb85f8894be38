"""A rank's place in its group: rank(), world_size(), and what an executor does around a rank."""

import ctypes
import itertools
import os
import re
import sys

# What Gloo and the store of torch.distributed say when the process at the other end has gone.
_LOST_PEER = re.compile(
    r"(?i)connection (was likely )?(closed|reset)|broken pipe|remote process exited"
)

_rank, _world_size = 0, 1
_names: list[str] = []  # of the variables that have been set


def rank() -> int:
    """Returns this task's or actor's place in its group, from 0. Outside a group it is 0."""
    return _rank


def world_size() -> int:
    """Returns the number of ranks in this task's or actor's group. Outside a group it is 1."""
    return _world_size


def enter(library: ctypes.CDLL) -> None:
    """Copies the running rank's variables to os.environ, which does not follow the C library."""
    global _rank, _world_size
    variables = map(library.treadle_executor_variable, itertools.count())
    for variable in itertools.takewhile(bool, variables):
        name, _, value = os.fsdecode(variable).partition("=")
        os.environ[name] = value
        _names.append(name)
    _rank, _world_size = int(os.environ["TREADLE_RANK"]), int(os.environ["TREADLE_WORLD_SIZE"])


def leave() -> None:
    """Readies the executor for another task, after a rank has succeeded.

    A script need not destroy its process group, since its process is about to end. This one is not.
    """
    global _rank, _world_size
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()
    for name in _names:
        os.environ.pop(name, None)
    _names.clear()
    _rank, _world_size = 0, 1


def is_loss_of_peer(error: BaseException) -> bool:
    """Whether a rank's exception looks like the effect of another rank's failure."""
    if _world_size == 1:
        return False
    return isinstance(error, ConnectionError) or (
        isinstance(error, RuntimeError) and bool(_LOST_PEER.search(str(error)))
    )
