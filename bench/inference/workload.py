"""What the parts share: the files, the labels that they must get, and the figures so far."""

import json
import os
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from make_images import path_of

CORES = len(os.sched_getaffinity(0))
BATCH_SIZE = 64  # as in the example


@dataclass
class Workload:
    folder: Path
    count: int  # of images
    rounds: int  # how many warm rounds a part times
    net_name: str
    start: float  # the time.monotonic() at which this part's process was started

    @property
    def image_folder(self) -> str:
        return str(self.folder / "images")

    @property
    def net_file(self) -> str:
        return str(self.folder / "net.pt")

    @cached_property
    def paths(self) -> list[str]:
        return [path_of(self.image_folder, number) for number in range(self.count)]

    def recall(self, name: str) -> Any:
        """Returns what some part has recorded, or None."""
        file = self.folder / "records" / name
        return json.loads(file.read_text()) if file.exists() else None

    def record(self, name: str, value: object) -> None:
        (self.folder / "records" / name).write_text(json.dumps(value))

    def forget_all(self) -> None:
        shutil.rmtree(self.folder / "records", ignore_errors=True)
        os.makedirs(self.folder / "records")

    def check(self, labels: list[int], count: int | None = None) -> None:
        """Raises unless these are the plain loop's labels, for `count` images of the cycle."""
        plain = self.recall("labels")
        count = count or self.count
        if len(labels) != count:
            raise ValueError(f"there are {len(labels)} labels for {count} images")
        if wrong := sum(label != plain[n % self.count] for n, label in enumerate(labels)):
            raise ValueError(f"{wrong} of {count} labels differ from the plain loop's")

    def time_round(self, run: Callable[[], list[int]], count: int | None = None) -> float:
        """Returns how long `run` takes, and checks its labels."""
        start = time.monotonic()
        labels = run()
        seconds = time.monotonic() - start
        self.check(labels, count)
        return seconds

    def report_cold(self, name: str, run: Callable[[], list[int]]) -> None:
        """Runs the first round, and prints the time since the process was started."""
        setup = time.monotonic() - self.start
        seconds = setup + self.time_round(run)
        self.record(f"{name}, cold", self.count / seconds)
        print(
            f"cold: {seconds:.2f} s, {self.count / seconds:.0f} images/s; {setup:.2f} s to set up"
        )

    def report_warm(self, name: str, seconds: list[float]) -> None:
        rate = self.count / statistics.median(seconds)
        self.record(name, rate)
        print(f"warm: {rate:.0f} images/s; rounds of {', '.join(f'{s:.3f}' for s in seconds)} s")
