"""The default window of a stream, for clusters that the tests cannot start."""

from collections import namedtuple
from types import SimpleNamespace

import pytest

from treadle._window import Capacity, Window, capacity_for

MIB, GIB = 1 << 20, 1 << 30


Host = namedtuple("Host", "name cpus")


def worker(name, host="a", **changes):
    defaults = dict(host_info=Host(host, 16), state="ready", is_gpu=True, cpus=16, concurrency=1)
    limits = dict(memory_limit=64 * GIB, host_limit=32 * GIB)
    return SimpleNamespace(name=name, **(defaults | limits | changes))


@pytest.mark.parametrize(
    "workers, options, slots",
    [
        ([], {}, 1),
        ([worker("w0")], {}, 1),
        ([worker("w0")], {"device": "cpu"}, 16),
        ([worker("w0")], {"device": "cpu", "cpus": 4}, 4),
        ([worker("w0")], {"share": 0.25}, 4),
        ([worker("w0", concurrency=3)], {}, 3),
        ([worker("w0"), worker("w1")], {"device": "cpu"}, 16),
        ([worker("w0", cpus=4), worker("w1", cpus=4)], {"device": "cpu"}, 8),
        ([worker("w0"), worker("w1", host="b")], {"device": "cpu"}, 32),
        ([worker("w0"), worker("w1"), worker("w2")], {"workers": ["w0", "w1"]}, 2),
        ([worker("w0"), worker("w1"), worker("w2", state="draining")], {}, 2),
        ([worker("w0"), worker("w1"), worker("w2", is_gpu=False)], {"device": "gpu"}, 2),
    ],
)
def test_slots_are_what_can_run_at_once(workers, options, slots):
    assert capacity_for(workers, options).slots == slots


def window_after(result_size):
    window = Window()
    window.capacity = Capacity(slots=16, result_bytes=GIB)
    window.note_result(result_size)
    return window


@pytest.mark.parametrize("result_size, size", [(100, 32), (50 * MIB, 20), (GIB, 17)])
def test_large_results_shrink_the_window_but_leave_no_slot_idle(result_size, size):
    assert window_after(result_size).size() == size


def test_quick_reads_widen_the_window_up_to_a_limit(monkeypatch):
    monkeypatch.setattr("treadle._window.time", SimpleNamespace(monotonic=lambda: 1.0))
    window = window_after(100)
    for _ in range(10_000):
        window.note_read()
    assert window.size() == 16 * (2 + 256)


def test_a_straggler_is_passed_only_while_slots_are_idle_and_there_is_room():
    window = window_after(MIB)
    assert window.may_pass_straggler(unfinished=5, early=100, early_bytes=100 * MIB)
    assert not window.may_pass_straggler(unfinished=17, early=100, early_bytes=100 * MIB)
    assert not window.may_pass_straggler(unfinished=5, early=1020, early_bytes=1020 * MIB)
    assert not window.may_pass_straggler(unfinished=5, early=16 * 1024, early_bytes=MIB)
