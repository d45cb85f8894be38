"""Lets Ctrl-C, or any other signal whose handler raises, end a wait inside libtreadle.

Python runs a signal's handler only while the main thread is running Python code. So while that
thread waits in the library, the library calls `interrupt_check` now and then, which gives handlers
their chance. An exception cannot pass through C, so the check saves it and makes the wait give up.
The caller of the wait then raises the exception, with raise_interrupt().
"""

import threading
from collections.abc import Iterator

from treadle import _library

# The exceptions that handlers have raised during a wait, and that have yet to be raised again.
pending_interrupts: list[BaseException] = []


def _poll_signals() -> Iterator[bool]:
    """Yields, each time that it is resumed, whether an interrupt is pending.

    This is a generator because a handler runs as soon as any Python code does. A generator resumes
    inside its `try`. A function would be interrupted before it reached its `try`, and ctypes would
    discard the exception. The inner loop keeps the jump back, where handlers also run, in the
    `try`.
    """
    while True:
        try:
            yield bool(pending_interrupts)
            while True:
                yield bool(pending_interrupts)
        except GeneratorExit:
            return
        except BaseException as interrupt:
            pending_interrupts.append(interrupt)


_poller = _poll_signals()
next(_poller)  # runs the generator into its `try`
interrupt_check = _library.InterruptCheck(_poller.__next__)


def raise_interrupt() -> None:
    """Raises what a signal's handler raised during a wait, if anything. Call it after any wait."""
    if pending_interrupts and threading.current_thread() is threading.main_thread():
        raise pending_interrupts.pop()
