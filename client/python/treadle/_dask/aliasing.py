"""Finds where one step of a task could write to memory that another step reads.

Fusing tasks must not change their results, so a step that may write gets its own copy of any value
that a later step still reads. Values can also share memory, as a view does with its base. The
analysis assumes that a step's result shares memory with every argument that was not copied for it.
See `steps` for what steps and slots are.
"""

from collections.abc import Collection, Sequence

from treadle._dask.steps import LastReaders, Step, Writers


class _AliasSets:
    """The sets of slots whose values may share memory, as a union-find structure."""

    def __init__(self, last_readers: LastReaders, step_count: int) -> None:
        self._parents: dict[int, int] = {}
        # By each set's root, the last step that reads any slot of the set. The task's result counts
        # as being read after all the steps.
        self._last_readers = {
            slot: step_count if last is None else last for slot, last in last_readers.items()
        }

    def root(self, slot: int) -> int:
        """Returns the slot that stands for this slot's set, and shortens the path to it."""
        while slot in self._parents:
            parent = self._parents[slot]
            self._parents[slot] = self._parents.get(parent, parent)
            slot = parent
        return slot

    def last_reader(self, root: int) -> int:
        return self._last_readers.get(root, 0)

    def merge(self, slot: int, other_slot: int) -> None:
        root, other_root = self.root(slot), self.root(other_slot)
        if root != other_root:
            self._parents[root] = other_root
            self._last_readers[other_root] = max(
                self.last_reader(root), self.last_reader(other_root)
            )


def copies_needed(
    steps: Sequence[Step], last_readers: LastReaders, writers: Collection[int]
) -> Writers:
    """Returns, for each step in `writers`, the slots whose values it must get copies of."""
    aliases = _AliasSets(last_readers, len(steps))
    copies: Writers = {index: [] for index in writers}
    for index, step in enumerate(steps):
        if isinstance(step, bytes):
            continue
        _, _, holes = step
        if index in copies:
            roots_seen = set()
            for slot in dict.fromkeys(slot for _, slot in holes):
                root = aliases.root(slot)
                is_read_later = aliases.last_reader(root) > index
                aliases_other_argument = root in roots_seen
                if is_read_later or aliases_other_argument:
                    copies[index].append(slot)
                roots_seen.add(root)
        for place, slot in holes:
            is_function = place == 0
            if not is_function and slot not in copies.get(index, ()):
                aliases.merge(index, slot)
    return copies
