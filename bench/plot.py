"""plot.py FOLDER < OUTPUT

Reads the output of "bench/run tasks python stencil transfers", and draws it as pictures in FOLDER.
It needs Matplotlib.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt

TIME = re.compile(r"(?P<name>.+?): (?P<median>[\d.]+) (?P<unit>[um]s) \(.*\)(, (?P<rate>[\d.]+) )?")


class Figure(NamedTuple):
    """One timed line of the output, with the two headings that it comes under."""

    benchmark: str
    system: str
    name: str
    microseconds: float
    rate: float

    @property
    def size(self) -> int:
        """The first number in the name: a task's microseconds, or a transfer's bytes."""
        return int(re.findall(r"\d+", self.name)[0])


def read(lines: Iterable[str]) -> Iterator[Figure]:
    benchmark = system = ""
    for line in lines:
        if line.startswith("== "):
            benchmark = line[3:].partition(":")[0]
        elif line.startswith("-- "):
            system = line[3:].strip()
        elif found := TIME.match(line):
            time = float(found["median"]) * (1000 if found["unit"] == "ms" else 1)
            yield Figure(benchmark, system, found["name"], time, float(found["rate"] or 0))


def select(figures: list[Figure], benchmark: str, name: str) -> list[Figure]:
    return [each for each in figures if each.benchmark == benchmark and re.match(name, each.name)]


def draw_lines(axes: Any, points: Iterable[tuple[str, float, float]]) -> None:
    lines: dict[str, list[tuple[float, float]]] = {}
    for label, x, y in points:
        lines.setdefault(label, []).append((x, y))
    for label, line in lines.items():
        axes.plot(*zip(*line, strict=True), "o-" if "Treadle" in label else ".--", label=label)
    axes.legend(frameon=False)


def tasks(axes: Any, figures: list[Figure]) -> None:
    rates = {each.system: each.rate for each in select(figures, "tasks", "independent$")}
    for each in select(figures, "Python tasks", "independent$"):
        rates.setdefault(each.system.replace("Treadle", "Treadle from Python"), each.rate)
    names = sorted(rates, key=rates.__getitem__)
    colours = ["tab:blue" if "Treadle" in name else "darkgrey" for name in names]
    bars = axes.barh(names, [rates[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel="Empty tasks a second", xmargin=0.15)


def stencil(axes: Any, figures: list[Figure]) -> None:
    steps = select(figures, "stencil", "a step of")
    draw_lines(axes, ((each.system, each.size, each.size / each.microseconds) for each in steps))
    axes.axhline(0.5, color="darkgrey", linewidth=0.5)
    axes.set(xscale="log", xlabel="A task's duration, µs", ylabel="Efficiency", ylim=(0, 1))


def transfers(axes: Any, figures: list[Figure]) -> None:
    def label(each: Figure) -> str:
        return each.system if "Treadle" in each.system else each.name.rpartition(",")[0]

    routes = select(figures, "transfers", "worker to worker|floor, (plain socket|ucx_perftest)")
    draw_lines(axes, ((label(each), each.size, each.size / each.microseconds) for each in routes))
    axes.set(xscale="log", yscale="log", xlabel="Bytes, from worker to worker", ylabel="MB/s")


def main(folder: Path) -> None:
    figures = list(read(sys.stdin))
    for draw in tasks, stencil, transfers:
        picture, axes = plt.subplots(figsize=(7, 2.8), layout="constrained")
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, figures)
        picture.savefig(folder / f"{draw.__name__}.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
