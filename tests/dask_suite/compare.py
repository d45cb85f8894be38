"""Runs Dask's own installed tests on Treadle, and then on `distributed` those that have failed.

It exits with 1 if any test passes only on `distributed`. A second run resumes where the first
ended. It needs dask[array,dataframe,distributed], scipy, jinja2, pytest, pytest-mock and
pytest-timeout.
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
DEFAULT_ONE_IN = {"dataframes": 10}  # that suite is too large to run whole


def run(suite, scheduler, outcomes, *options):
    """Runs a suite on a scheduler, and returns all the outcomes in the file `outcomes`, by test."""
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
        "PYTHONHASHSEED": "0",  # some tests' names depend on the order of a set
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
    """Runs a suite on both schedulers, prints a summary, and returns what fails only on Treadle."""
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
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build/dask-suite", help="where outcomes are kept"
    )
    parser.add_argument("--one-in", type=int, help="runs one test in N; 10 for dataframes, else 1")
    options = parser.parse_args()
    for suite in set(options.suites) - SUITES.keys():
        parser.error(f"there is no suite {suite!r}")
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"Dask {dask.__version__}", flush=True)
    failures = []
    for suite in options.suites or SUITES:
        one_in = options.one_in or DEFAULT_ONE_IN.get(suite, 1)
        failures += compare(suite, options.folder.resolve(), one_in)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
