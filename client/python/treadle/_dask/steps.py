"""Runs one node of a Dask graph in an executor.

The client flattens a node, which may be many fused tasks, into a list of *steps*. A step either
calls a function or unpickles a value. The steps have no keys and none of Dask's objects, so they
are small, plain pickle can write them, and an executor runs them without importing Dask.

Each value has a numbered *slot*. Step N stores its result in slot N, and the task's inputs are in
the slots -1, -2 and so on. A call has a *hole* wherever an argument is to come from a slot.
"""

import copy
import pickle
import sys
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from treadle import _pickling

# A place in a call, and the slot whose value goes there. The place is a keyword or a position.
Hole = tuple[int | str, int]
# The function followed by its positional arguments, its keyword arguments, and the holes in both.
Call = tuple[list[Any], dict[str, Any], list[Hole]]
# A call, or the pickle of a value.
Step = Call | bytes

# For each slot, the index of the last step that reads it. The result's slot has None.
LastReaders = dict[int, int | None]
# For each step that may write to its arguments, the slots whose values it must get copies of.
Writers = dict[int, list[int]]

# Dask's ones() and the like return read-only views of a single number. A step that may write gets a
# real array in place of such a view, unless that would take more than this many bytes.
_EXPANSION_LIMIT = 256 << 20


def input_slot(index: int) -> int:
    return -1 - index


def pickle_steps(
    steps: list[Step], last_readers: LastReaders, result_slot: int, writers: Writers
) -> bytes:
    """Returns the first argument of run()."""
    return pickle.dumps((steps, last_readers, result_slot, writers), _pickling.PROTOCOL)


def _writable(value: Any, is_shared: bool) -> object:
    """Returns a value for a step that may write to it. `is_shared` says that others read it too."""
    if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
        needs_copy = is_shared if value.flags.writeable else value.nbytes <= _EXPANSION_LIMIT
        return value.copy(order="K") if needs_copy else value
    if not is_shared:
        return value
    try:
        if callable(value):  # deepcopy() would return a function as it is, with its state
            return pickle.loads(_pickling.dumps(value))
        return copy.deepcopy(value)
    except _pickling.ERRORS:
        # A generator, for example, which separate tasks could not share either.
        return value


def run(pickled_steps: bytes, *inputs: object) -> object:
    """Runs the steps, and returns the node's result. This is the function of every Dask task."""
    steps, last_readers, result_slot, writers = pickle.loads(pickled_steps)
    slots: list[Any] = [None] * len(steps)
    slots += reversed(inputs)  # so that a negative slot number indexes them
    for index, step in enumerate(steps):
        steps[index] = None  # the step will hold its arguments, which must not outlive it
        if type(step) is bytes:
            slots[index] = pickle.loads(step)
            continue
        args, kwargs, holes = step
        values: Any = slots
        if index in writers:
            read_slots = {slot for _, slot in holes}
            values = {slot: _writable(slots[slot], slot in writers[index]) for slot in read_slots}
        for place, slot in holes:
            if type(place) is int:
                args[place] = values[slot]
            else:
                kwargs[place] = values[slot]
        # A slot is emptied before its last reader runs, so that its memory is freed early.
        for _, slot in holes:
            if last_readers[slot] == index:
                slots[slot] = None
        slots[index] = args.pop(0)(*args, **kwargs)
    return list_if_generator(slots[result_slot])


def exhausted(value: object) -> object:
    """Turns an iterator into a list, and returns any other value as it is.

    A bag's fused steps pass lazy iterators to one another. When one is to go to another process,
    this step makes the worker that created the iterator do its work.
    """
    return list(value) if isinstance(value, Iterator) else value


def list_if_generator(value: object) -> object:
    """Turns a generator, which some of a bag's tasks return but pickle refuses, into a list."""
    return list(value) if isinstance(value, GeneratorType) else value
