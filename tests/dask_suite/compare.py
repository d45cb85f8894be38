"""Runs Dask's own installed tests on Treadle, and then on `distributed` those that have failed.

Exits with 1 if any passes only on `distributed`. A second run goes on where the first has stopped.
It needs dask[array,dataframe,distributed], scipy, jinja2, pytest, pytest-mock and pytest-timeout.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dask
import pytest
from redirect import read_outcomes

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
INSTALLED = Path(dask.__file__).parent

SUITES = {
    "delayed": ["tests/test_delayed.py"],
    "bags": ["bag/tests"],
    "arrays": ["array/tests"],
    "dataframes": ["dataframe/tests", "dataframe/dask_expr/tests"],
}


def run(suite, scheduler, outcomes, *options):
    command = [
        ROOT / "bench/isolated",
        *(sys.executable, "-m", "pytest", "-p", "redirect", "-p", "no:cacheprovider"),
        *("--config-file", os.devnull, "--rootdir", INSTALLED.parent, "--timeout", "300"),
        *("--quiet", "--tb=short", "--show-capture=no", "--disable-warnings"),
        *("-m", "not (slow or network or gpu)"),  # as in Dask's own default
        *(f"--scheduler={scheduler}", f"--outcomes={outcomes}", *options),
        *(INSTALLED / path for path in SUITES[suite]),
    ]
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, (HERE, ROOT / "client/python"))),
        "PYTHONHASHSEED": "0",  # some tests' names come from sets
    }
    log = outcomes.with_suffix(".log")
    with log.open("a") as file:
        status = subprocess.call(
            command, env=os.environ | variables, cwd=outcomes.parent, stdout=file, stderr=file
        )
    codes = pytest.ExitCode
    if status not in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED):
        sys.exit(f"pytest has ended with status {status}: see {log}")
    return read_outcomes(outcomes)


def compare(suite, folder, one_in):
    """Gives the tests that fail on Treadle alone."""
    path = folder / f"{suite}-treadle.jsonl"
    ours = run(suite, "treadle", path, f"--one-in={one_in}")
    theirs = run(
        suite, "distributed", folder / f"{suite}-distributed.jsonl", f"--failures-of={path}"
    )
    counts = Counter(outcome["outcome"] for outcome in ours.values())
    only_ours = [
        test
        for test, outcome in ours.items()
        if outcome["outcome"] == "failed" and theirs.get(test, {}).get("outcome") != "failed"
    ]
    print(
        f"{suite}: {len(ours)} tests sent {sum(outcome['graphs'] for outcome in ours.values())} "
        f"graphs; {counts['passed']} passed, {counts['skipped']} were skipped or expected to fail, "
        f"{counts['failed'] - len(only_ours)} failed on both, {len(only_ours)} on Treadle alone",
        *only_ours,
        sep="\n    ",
        flush=True,
    )
    return only_ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build/dask-suite", help="for outcomes"
    )
    parser.add_argument("--one-in", type=int, help="runs a sample; by default 10 for dataframes")
    options = parser.parse_args()
    for suite in set(options.suites) - SUITES.keys():
        parser.error(f"there is no suite {suite!r}")
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"Dask {dask.__version__}", flush=True)
    failures = [
        compare(
            suite, options.folder.resolve(), options.one_in or (10 if suite == "dataframes" else 1)
        )
        for suite in options.suites or SUITES
    ]
    sys.exit(any(failures))


if __name__ == "__main__":
    main()
