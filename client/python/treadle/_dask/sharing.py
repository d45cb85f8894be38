"""Finds where a step of a fused task could write to what another step reads."""

from collections.abc import Collection, Sequence

from treadle._dask.steps import Step


class _Groups:
    """Slots whose values may share memory, as a view does with its base."""

    def __init__(self, last_readers: dict[int, int | None], end: int) -> None:
        self._parents: dict[int, int] = {}
        # The last step to read any of a group that has been made so far, by the group's root.
        self._ends = {slot: end if last is None else last for slot, last in last_readers.items()}

    def root(self, slot: int) -> int:
        while (parent := self._parents.get(slot)) is not None:
            self._parents[slot] = self._parents.get(parent, parent)
            slot = parent
        return slot

    def end(self, root: int) -> int:
        return self._ends.get(root, 0)

    def join(self, slot: int, other: int) -> None:
        root, other = self.root(slot), self.root(other)
        if root != other:
            self._parents[root] = other
            self._ends[other] = max(self.end(root), self.end(other))


def copies_for(
    steps: Sequence[Step], last_readers: dict[int, int | None], writers: Collection[int]
) -> dict[int, list[int]]:
    """For each step that may write, the slots of which it needs copies of its own.

    A result is taken to share memory with each argument that was not copied for it.
    """
    groups = _Groups(last_readers, len(steps))
    copies: dict[int, list[int]] = {index: [] for index in writers}
    for index, step in enumerate(steps):
        if isinstance(step, bytes):
            continue
        slots = dict.fromkeys(slot for _, slot in step[2])
        if index in copies:
            taken = set()
            for slot in slots:
                root = groups.root(slot)
                if groups.end(root) > index or root in taken:
                    copies[index].append(slot)
                taken.add(root)
        for place, slot in step[2]:
            if place != 0 and slot not in copies.get(index, ()):
                groups.join(index, slot)
    return copies
