#!/usr/bin/env python3
"""Checks that the product's files depend on one another as the architecture page says.

usage: check.py ARCHITECTURE-PAGE OBJECT-FOLDER OBJECT...

Calls are read from the objects' symbols, and includes from the sources, which also covers inline
functions. The page's section "Layers" lists the folders, lowest first, so it cannot go stale.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

LARGEST_CIRCLE = 6
PROGRAMS = {"client", "scheduler", "worker"}

# For each file, the files that it depends on, each with a word on how: "calls task_fail".
Graph = dict[Path, dict[Path, str]]


def read_layers(page: Path) -> list[Path]:
    section = page.read_text().partition("\n## Layers\n")[2].partition("\n## ")[0]
    return [Path(folder) for folder in re.findall(r"^\| `([\w/]+)` \|", section, re.MULTILINE)]


def read_calls(objects: dict[str, Path]) -> tuple[Graph, list[str]]:
    """Takes the source of each object. Also complains of names that are defined twice."""
    command = ["nm", "--extern-only", "--portability", "--print-file-name", *objects]
    definers: dict[str, list[Path]] = defaultdict(list)
    uses = []
    for line in subprocess.check_output(command, text=True).splitlines():
        name, _, rest = line.rpartition(": ")
        symbol, kind = rest.split()[:2]
        if kind == "U":
            uses.append((objects[name], symbol))
        elif symbol != "main":
            definers[symbol].append(objects[name])

    calls: Graph = {source: {} for source in objects.values()}
    for source, symbol in uses:
        for definer in definers.get(symbol, []):
            calls[source].setdefault(definer, f"calls {symbol}")
    # From an archive the linker would take either one, without a word.
    duplicates = [
        f"{symbol} is defined in both {files[0]} and {files[1]}"
        for symbol, files in definers.items()
        if len(files) > 1
    ]
    return calls, duplicates


def read_includes(roots: set[str]) -> Graph:
    sources = (file for root in sorted(roots) for file in sorted(Path(root).rglob("*.[ch]")))
    pattern = re.compile(r'^#include "(.+)"', re.MULTILINE)
    return {
        source: {Path(header): "includes it" for header in pattern.findall(source.read_text())}
        for source in sources
    }


def reachable_from(start: Path, calls: Graph) -> set[Path]:
    seen = {start}
    pending = [start]
    while pending:
        fresh = calls[pending.pop()].keys() - seen
        seen |= fresh
        pending += fresh
    return seen


def find_circles(calls: Graph) -> set[frozenset[Path]]:
    """A circle is all the files that can reach one another."""
    reach = {file: reachable_from(file, calls) for file in calls}
    circles = {frozenset(other for other in reach[file] if file in reach[other]) for file in calls}
    return {circle for circle in circles if len(circle) > 1}


def check_circles(calls: Graph) -> Iterator[str]:
    for circle in sorted(find_circles(calls), key=sorted):
        folders = {file.parent for file in circle}
        if len(circle) <= LARGEST_CIRCLE and len(folders) == 1:
            continue
        extent = f"{len(folders)} folders" if len(folders) > 1 else f"{len(circle)} files"
        steps = "".join(
            f"\n  {file} -> {callee}: {how}"
            for file in sorted(circle)
            for callee, how in sorted(calls[file].items())
            if callee in circle
        )
        yield f"a circle of calls spans {extent}:{steps}"


def may_use(user: Path, used: Path, layers: list[Path]) -> bool:
    is_another_program = used.parts[0] in PROGRAMS and used.parts[0] != user.parts[0]
    return not is_another_program and used in layers[: layers.index(user) + 1]


def check_layers(graph: Graph, layers: list[Path]) -> Iterator[str]:
    for file, dependencies in graph.items():
        if file.parent not in layers:
            yield f"{file.parent} is missing from the layers"
            continue
        for other, how in dependencies.items():
            if not may_use(file.parent, other.parent, layers):
                yield f"{file} may not use {other}, but {how}"


def main(page: str, object_folder: str, *names: str) -> int:
    objects = {name: Path(name).relative_to(object_folder).with_suffix("") for name in names}
    layers = read_layers(Path(page))
    calls, duplicates = read_calls(objects)
    includes = read_includes({source.parts[0] for source in objects.values()})
    complaints = [
        *duplicates,
        *check_circles(calls),
        *check_layers(calls, layers),
        *check_layers(includes, layers),
    ]
    for complaint in dict.fromkeys(complaints):
        print(complaint, file=sys.stderr)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
