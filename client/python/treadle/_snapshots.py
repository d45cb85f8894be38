"""Tells the client whether a function would still give the pickle that it gave before.

Pickling a function takes as long as several whole tasks, so the client uses a pickle again while
nothing in the function has changed. It compares the function with a snapshot, which is the
fingerprint from _object_graph. A function that carries an opaque object, or very many objects, can
have no snapshot, and so is pickled at every call.
"""

import types
from typing import Any

from treadle._object_graph import function_parts, global_names, have_same_objects, walk


class Snapshot:
    """Everything that a function's pickle is made from.

    A snapshot refers only to constants, so it keeps none of the program's mutable objects alive.
    """

    __slots__ = ("_fingerprint", "_parts", "_global_names")

    def __init__(self, fingerprint: list[object], holders: list[Any]) -> None:
        self._fingerprint = fingerprint
        # Most functions have only constants for parts. Comparing those parts is quicker than a
        # walk, so they are kept here. For any other function, the list stays empty.
        self._parts: list[object] = []
        self._global_names: tuple[str, ...] = ()
        if len(holders) == 1 and type(holders[0]) is types.FunctionType:
            function = holders[0]
            self._global_names = global_names(function.__code__)
            parts = function_parts(function, self._global_names)
            if not any(part is function for part in parts):  # a recursive one would be kept alive
                self._parts = parts

    def matches(self, function: object) -> bool:
        """Whether `function` has the same pickle as the function had when this was taken."""
        if self._parts and type(function) is types.FunctionType:
            return have_same_objects(function_parts(function, self._global_names), self._parts)
        walked = walk(function)
        if walked is None:
            return False
        fingerprint, _ = walked
        return have_same_objects(fingerprint, self._fingerprint)


def take(function: object) -> Snapshot | None:
    """Returns a snapshot of a function, or None if a change to it could go unseen."""
    walked = walk(function)
    return None if walked is None else Snapshot(*walked)
