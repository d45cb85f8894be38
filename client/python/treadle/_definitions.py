"""The records in which a client describes a Python function to its executors.

A *definition* registers a function with the cluster, and each task then refers to the definition.
It has two parts, which only Python reads. The Program is what all of a client's functions have in
common. The Closure is one function, with the context in which it was submitted.

Both are pickled as plain tuples. _functions makes them, and _executor reads them.
"""

import pickle
import sys
from enum import IntEnum
from typing import NamedTuple

from treadle._modules import Sources
from treadle._pickling import PROTOCOL


class Sharing(IntEnum):
    """Which inputs a task reads in place, with no copy, because it will not write to them."""

    NONE = 0
    ARRAYS = 1  # the inputs that are a single array
    ALL = 2


class FunctionOptions(NamedTuple):
    """The task options that the executor acts on. They travel with the function."""

    name: str | None = None
    sharing: int = Sharing.NONE
    splits_result: bool = False  # whether each item of the result is a separate output
    gpu_input_tag: int | None = None  # the Tag of the GPU arrays that replace its host arrays
    concurrency: int = 1  # for an actor's constructor: how many calls it may have under way

    @property
    def has_gpu_inputs(self) -> bool:
        return self.gpu_input_tag is not None


class Program(NamedTuple):
    """What an executor needs before it can run any of a client's functions."""

    python_version: str
    import_path: list[str]
    sources: Sources  # the source of the client's own modules
    allocators: tuple[str, ...]
    setup: bytes | None  # the pickle of the set-up hook


class Heritage(NamedTuple):
    """All that decides which executors a function runs in. A subtask gets its parent's."""

    program: Program
    interpreter: bytes
    executor_path: bytes  # the import path with which an executor starts
    generation: int
    hash_seed: int
    owner: int  # the id of the client whose program it is; 0 for the one that defines the function


class Closure(NamedTuple):
    """A function and its context, as they were at submit."""

    options: FunctionOptions
    folder: str | None  # the client's current folder, or None if that has been deleted
    dask_config: bytes | None
    function: bytes | None  # from _transfer.embed(); None if the task's last input is the function
    digest: bytes = b""  # in the second case, the hash of that input


def python_version() -> str:
    """Returns the implementation and minor version. Pickled code loads only where they match."""
    return f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def pickle_program(program: Program) -> bytes:
    return pickle.dumps(tuple(program), PROTOCOL)


def unpickle_program(pickled: bytes) -> Program:
    return Program(*pickle.loads(pickled))


def pickle_closure(closure: Closure) -> bytes:
    options, *rest = closure
    return pickle.dumps((tuple(options), *rest), PROTOCOL)


def unpickle_closure(pickled: bytes) -> Closure:
    options, *rest = pickle.loads(pickled)
    return Closure(FunctionOptions(*options), *rest)
