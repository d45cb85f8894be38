"""Runs parts of the benchmark, each in a process of its own and with a time limit."""

import argparse
import importlib
import importlib.util
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from inference.workload import CORES, Workload

ISOLATED = Path(__file__).parent.parent / "isolated"


class Part(NamedTuple):
    module: str
    function: str
    title: str
    limit: float = 1  # its time limit, as a multiple of --timeout


PARTS = {
    "prepare": Part("floors", "prepare", "the files, and a plain loop's labels"),
    "model": Part("floors", "model", "floor, the bare model loop"),
    "decoding": Part("floors", "decoding", "floor, all the cores decoding"),
    "treadle": Part("on_treadle", "rate", "Treadle"),
    "dataloader": Part("on_dataloader", "rate", "PyTorch's DataLoader"),
    "ray": Part("on_ray", "rate", "Ray Data", limit=1.5),
    "memory": Part("on_treadle", "memory", "Treadle's peak memory", limit=2),
    "kill": Part("on_treadle", "kill", "Treadle, with one of two workers killed"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("inference", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of: {' '.join(PARTS)}; default: all")
    add("--count", type=int, default=20_000, help="of images; default: %(default)s")
    add("--net", default="resnet50", help="the name of a ResNet; default: %(default)s")
    add("--rounds", type=int, default=3, help="warm ones; default: %(default)s")
    add("--timeout", type=float, default=75, help="a part's, in seconds; default: %(default)s")
    add("--folder", type=Path, help="keeps the files and figures for later runs")
    add("--started", type=float, help=argparse.SUPPRESS)  # given to a part's own process
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    if arguments.count < 2 or arguments.rounds < 1:
        parser.error("--count must be at least 2, and --rounds at least 1")
    return arguments


def kill_with_descendants(process: psutil.Process) -> None:
    for victim in process, *process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    process.wait()


def run_part(name: str, work: Workload, timeout: float) -> bool:
    """Returns False if the part has failed."""
    part = PARTS[name]
    print(f"-- {part.title}", flush=True)
    if name == "ray" and not importlib.util.find_spec("ray"):
        print(f"not run, since {sys.executable} does not have ray")
        return True
    start = time.monotonic()
    flags = {
        "folder": work.folder,
        "count": work.count,
        "net": work.net_name,
        "rounds": work.rounds,
        "started": start,
    }
    command = [sys.executable, "-u", "-m", "inference", name]
    command += [f"--{flag}={value}" for flag, value in flags.items()]
    process = psutil.Popen(
        [ISOLATED, *command] if name == "ray" else command, stdin=subprocess.DEVNULL
    )
    try:
        status = process.wait(timeout * part.limit)
    except psutil.TimeoutExpired:
        kill_with_descendants(process)
        status = "no end in time"
    print(
        f"{f'failed ({status})' if status else 'done'}: {time.monotonic() - start:.0f} s",
        flush=True,
    )
    return not status


def print_summary(work: Workload) -> None:
    floors = [work.recall("model"), work.recall("decoding")]
    if None in floors:
        return
    print(f"-- against the hardware's rate, {min(floors):.0f} images/s")
    for system in "Treadle", "DataLoader", "Ray Data":
        for name in system, f"{system}, cold":
            if rate := work.recall(name):
                print(f"{name}: {rate:.0f} images/s, {rate / min(floors):.1%}")


def run_parts(names: list[str], work: Workload, timeout: float) -> bool:
    print(f"== inference: {work.count} JPEG files, {work.net_name}, {CORES} cores")
    prepared = [work.count, work.net_name]
    if "prepare" in names or work.recall("prepared") != prepared:
        work.forget_all()
        if not run_part("prepare", work, timeout):
            return False
        work.record("prepared", prepared)
    outcomes = [run_part(name, work, timeout) for name in names if name != "prepare"]
    print_summary(work)
    return all(outcomes)


def main() -> bool:
    arguments = parse_arguments()

    def workload_in(folder: Path) -> Workload:
        start = arguments.started or time.monotonic()
        return Workload(folder.resolve(), arguments.count, arguments.rounds, arguments.net, start)

    if arguments.started:
        part = PARTS[arguments.parts[0]]
        module = importlib.import_module(f"inference.{part.module}")
        getattr(module, part.function)(workload_in(arguments.folder))
        return True
    with tempfile.TemporaryDirectory(prefix="treadle-inference-") as scratch:
        work = workload_in(arguments.folder or Path(scratch))
        return run_parts(arguments.parts or list(PARTS), work, arguments.timeout)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
