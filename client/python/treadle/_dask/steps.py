"""What an executor gets for a Dask task: the calls that it comes to, in order.

It has no keys and no objects of Dask's, so that it is small and plain pickle can write it. Values
are known by their slots, which are negative for the task's inputs.
"""

import pickle
from types import GeneratorType
from typing import Any

# Where a slot's value goes: a position, of which 0 is the function's, or a keyword.
Hole = tuple[int | str, int]
# The function and its arguments, its keyword arguments, and the holes in those.
Call = tuple[list[Any], dict[str, Any], list[Hole]]
# Each fills the next slot. Bytes are the pickle of a value.
Step = Call | bytes


def input_slot(index: int) -> int:
    return -1 - index


def run(program: bytes, *inputs: object) -> object:
    """`program` is a pickle of the steps, the last step that reads each slot, and the result's."""
    steps, last_readers, result = pickle.loads(program)
    values: list[Any] = [None] * len(steps)
    values += reversed(inputs)
    for index, step in enumerate(steps):
        steps[index] = None
        if type(step) is bytes:
            values[index] = pickle.loads(step)
            continue
        args, kwargs, holes = step
        for place, slot in holes:
            (args if type(place) is int else kwargs)[place] = values[slot]
        for _, slot in holes:
            if last_readers[slot] == index:
                values[slot] = None
        values[index] = args.pop(0)(*args, **kwargs)
    value = values[result]
    # Some of a bag's tasks give generators, which cannot leave this process.
    return list(value) if isinstance(value, GeneratorType) else value
