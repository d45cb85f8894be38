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
    """The time of a first round, and then those of `repeats` more."""
    return [seconds_for(action) for _ in range(1 + repeats)]


def print_times(name: str, seconds: Sequence[float], amount: float = 0, unit: str = "") -> None:
    """With a `unit`, it adds the rate at which a round gets through `amount` of that."""
    first, later = seconds[0], sorted(seconds[1:])
    typical, tenth = statistics.median(later), len(later) // 10
    scale, scale_name = (1e6, "us") if typical < 1e-3 else (1e3, "ms")
    rate = amount / typical
    print(
        f"{name}: {typical * scale:.5g} {scale_name} ({later[tenth] * scale:.5g} to "
        f"{later[-1 - tenth] * scale:.5g} in {len(later)}; first {first * scale:.6g})"
        + (f", {rate:.{3 if rate < 1000 else 0}f} {unit}/s" if unit else ""),
        flush=True,
    )
