"""Times rounds, and prints them as the C programs do: see examples/common/timing.h."""

import statistics
import time
from collections.abc import Callable, Sequence


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    results = action()
    elapsed = time.perf_counter() - start
    del results  # freeing them is not timed, here or for Treadle
    return elapsed


def time_rounds(action: Callable[[], object], repeats: int) -> list[float]:
    """Return the time of a first round, followed by the times of `repeats` more."""
    return [seconds_for(action) for _ in range(1 + repeats)]


def print_times(name: str, seconds: Sequence[float], amount: float = 0, unit: str = "") -> None:
    """Print the rounds' times. With a `unit`, add a rate: one round processes `amount` of it."""
    first, later = seconds[0], sorted(seconds[1:])
    typical, tenth = statistics.median(later), len(later) // 10
    scale, scale_name = (1e6, "us") if typical < 1e-3 else (1e3, "ms")
    low, high = later[tenth], later[-1 - tenth]
    line = (
        f"{name}: {typical * scale:.5g} {scale_name} ({low * scale:.5g} to "
        f"{high * scale:.5g} in {len(later)}; first {first * scale:.6g})"
    )
    if unit:
        rate = amount / typical
        decimals = 3 if rate < 1000 else 0
        line += f", {rate:.{decimals}f} {unit}/s"
    print(line, flush=True)
