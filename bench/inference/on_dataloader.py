"""The same work with PyTorch's DataLoader."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from pipeline import classify, decode, in_batches

from inference.workload import CORES, Workload


class Batches:
    """A DataLoader's sampler. It is read in the main process, so each round may change `paths`."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    def __iter__(self) -> Iterator[list[str]]:
        return iter(in_batches(self.paths))


class Decoder(torch.utils.data.Dataset):  # type: ignore[misc]
    def __getitem__(self, paths: list[str]) -> Any:
        return decode(paths)


def make_loader(settings: dict[str, int]) -> Any:
    return torch.utils.data.DataLoader(
        Decoder(), sampler=Batches([]), batch_size=None, persistent_workers=True, **settings
    )


def rate(work: Workload) -> None:
    """Tries some settings on half of the images, and then times the best."""
    device = work.recall("device")
    can_pin = device == "cuda"
    candidates = [
        {"num_workers": CORES, "prefetch_factor": 4, "pin_memory": can_pin},
        {"num_workers": CORES, "prefetch_factor": 2, "pin_memory": False},
        {"num_workers": max(CORES - 1, 1), "prefetch_factor": 4, "pin_memory": can_pin},
        {"num_workers": CORES * 3 // 2, "prefetch_factor": 2, "pin_memory": can_pin},
    ]

    def run(loader: Any, count: int = work.count) -> list[int]:
        loader.sampler.paths = work.paths[:count]
        batches = (pixels.to(device, non_blocking=True) for pixels in loader)
        return [label for pixels in batches for label in classify(pixels, work.net_file)]

    trials: list[tuple[float, Any]] = []
    for settings in candidates:
        loader = make_loader(settings)
        if trials:
            run(loader, 1)  # starts its processes
        else:
            work.report_cold("DataLoader", partial(run, loader))
        half = work.count // 2
        seconds = work.time_round(partial(run, loader, half), half)
        print(f"trial of {settings}: {half / seconds:.0f} images/s")
        trials.append((seconds, loader))

    _, best = min(trials, key=lambda trial: trial[0])
    del trials, loader  # the others' processes exit
    work.report_warm(
        "DataLoader", [work.time_round(partial(run, best)) for _ in range(work.rounds)]
    )
