"""A pytest plugin that sends every computation of Dask's own tests to a cluster of two workers.

It appends each test's outcome to a file, as a line of JSON, for compare.py to read.
"""

import json
import logging
import zlib
from contextlib import ExitStack
from pathlib import Path

import dask
import pytest


def pytest_addoption(parser):
    parser.addoption("--scheduler", choices=["treadle", "distributed"])
    parser.addoption("--outcomes", type=Path, help="the file of outcomes; its tests are skipped")
    parser.addoption("--failures-of", type=Path, help="runs only the failures in this file")
    parser.addoption("--one-in", type=int, default=1, help="runs one test in N, chosen by name")


def pytest_configure(config):
    config.pluginmanager.register(Redirection(config.option))


def read_outcomes(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {outcome["test"]: outcome for outcome in map(json.loads, lines)}


def start_client(scheduler, stack):
    if scheduler == "treadle":
        import treadle

        cluster = stack.enter_context(treadle.LocalCluster(workers=2, device="cpu"))
        return stack.enter_context(treadle.Client(cluster))

    import distributed

    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, silence_logs=logging.CRITICAL
    )
    return stack.enter_context(distributed.Client(stack.enter_context(cluster)))


class Redirection:
    def __init__(self, options):
        self.options = options
        self.graph_count = 0
        self.reports = []

    def pytest_collection_modifyitems(self, items):
        done = read_outcomes(self.options.outcomes)
        earlier = self.options.failures_of and read_outcomes(self.options.failures_of)
        items[:] = [
            item
            for item in items
            if item.nodeid not in done
            and zlib.crc32(item.nodeid.encode()) % self.options.one_in == 0
            and (earlier is None or earlier.get(item.nodeid, {}).get("outcome") == "failed")
        ]

    @pytest.fixture(scope="session", autouse=True)
    def redirect(self):
        """Replaces all of Dask's local schedulers by the client, and counts the graphs.

        A default client would not be enough. Dask's assert_eq asks for the "sync" scheduler by
        name, and some tests call a scheduler directly.
        """
        with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
            client = start_client(self.options.scheduler, stack)
            real_get = type(client).get

            def get(client, *args, **options):
                self.graph_count += 1
                return real_get(client, *args, **options)

            def get_async(submit, worker_count, graph, keys, **options):
                return client.get(graph, keys)

            patch.setattr(type(client), "get", get)
            for name in dask.base.named_schedulers:
                patch.setitem(dask.base.named_schedulers, name, client.get)
            for module in (dask.local, dask.threaded, dask.multiprocessing):
                patch.setattr(module, "get_async", get_async)
            yield

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        # A test has reports for its set-up, its call and its teardown. The worst is its outcome.
        failed = [report for report in self.reports if report.failed]
        skipped = [report for report in self.reports if not report.passed]
        report = (failed or skipped or self.reports)[0]
        outcome = {
            "test": nodeid,
            "outcome": report.outcome,
            "graphs": self.graph_count,
            "details": report.longreprtext if report.failed else "",
        }
        with self.options.outcomes.open("a") as file:
            print(json.dumps(outcome), file=file)
        self.reports, self.graph_count = [], 0
