"""What an executor gets for a Dask task: the calls that it comes to, in order.

It has no keys and no objects of Dask's, so that it is small and plain pickle can write it. Values
are known by their slots, which are negative for the task's inputs.
"""

import copy
import pickle
import sys
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from treadle import _pickling

# Where a slot's value goes: a position, of which 0 is the function's, or a keyword.
Hole = tuple[int | str, int]
# The function and its arguments, its keyword arguments, and the holes in those.
Call = tuple[list[Any], dict[str, Any], list[Hole]]
# Each fills the next slot. Bytes are the pickle of a value.
Step = Call | bytes

# Dask's ones() and the like give read-only views of one number, which may be far too large to fill.
_EXPANSION_LIMIT = 256 << 20


def input_slot(index: int) -> int:
    return -1 - index


def _private(value: Any, is_shared: bool) -> object:
    """As a task of its own would have it, which may write to it."""
    if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
        is_due = is_shared if value.flags.writeable else value.nbytes <= _EXPANSION_LIMIT
        return value.copy(order="K") if is_due else value
    if not is_shared:
        return value
    try:
        return pickle.loads(_pickling.dumps(value)) if callable(value) else copy.deepcopy(value)
    except _pickling.ERRORS:  # such as a generator, which no other task could have been given
        return value


def run(program: bytes, *inputs: object) -> object:
    """`program` is a pickle of the steps, the last step that reads each slot, the result's slot,
    and for each step that may write, the slots that it shares with others."""
    steps, last_readers, result, writers = pickle.loads(program)
    values: list[Any] = [None] * len(steps)
    values += reversed(inputs)
    for index, step in enumerate(steps):
        steps[index] = None
        if type(step) is bytes:
            values[index] = pickle.loads(step)
            continue
        args, kwargs, holes = step
        given: Any = values
        if index in writers:
            slots = {slot for _, slot in holes}
            given = {slot: _private(values[slot], slot in writers[index]) for slot in slots}
        for place, slot in holes:
            (args if type(place) is int else kwargs)[place] = given[slot]
        for _, slot in holes:
            if last_readers[slot] == index:
                values[slot] = None
        values[index] = args.pop(0)(*args, **kwargs)
    return concrete(values[result])


def exhausted(value: object) -> object:
    """A bag's fused steps pass on lazy iterators, whose work is for the worker that made them."""
    return list(value) if isinstance(value, Iterator) else value


def concrete(value: object) -> object:
    """Some of a bag's tasks give generators, which cannot leave their process."""
    return list(value) if isinstance(value, GeneratorType) else value
