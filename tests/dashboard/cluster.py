"""Runs real daemons in a temporary folder, for the dashboard's tests and screenshots."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import treadle
from treadle import _paths

BUILD = _paths.prefix()
PLUGIN = BUILD / "tests/plugin.so"
TIMEOUT_SECONDS = 45


def eventually(look, is_right=bool):
    """Call `look` until `is_right` accepts its result, and return that result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_right(seen := look()):
        assert time.monotonic() < deadline, f"it stayed at {seen!r}"
        time.sleep(0.03)
    return seen


def get(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=TIMEOUT_SECONDS) as response:
        return response.read().decode()


class Cluster:
    """A scheduler with these flags and environment variables. add_worker() gives it workers."""

    def __init__(self, *flags, **variables):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.environment = {
            "PATH": os.environ["PATH"],
            "TREADLE_CLUSTER_FILE": str(self.folder / "cluster.yaml"),
            "TREADLE_CONNECT_TIMEOUT": f"{TIMEOUT_SECONDS}s",
            "TREADLE_DEVICE": "cpu",
            "TREADLE_SPILL_DIR": str(self.folder),
            "TREADLE_TRANSPORT": "tcp",
            **variables,
        }
        self.processes = []
        self.scheduler = self.start("treadle-scheduler", *flags)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in reversed(self.processes):
            process.kill()
        for process in self.processes:
            process.wait()
        self.temporary.cleanup()

    def start(self, program, *arguments, **variables):
        with open(self.folder / "log", "ab") as log:
            self.processes.append(
                subprocess.Popen(
                    [BUILD / "bin" / program, *arguments],
                    env=self.environment | variables,
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                )
            )
        return self.processes[-1]

    def add_worker(self, name, *flags, **variables):
        return self.start("treadle-worker", "--name", name, *flags, **variables)

    def await_workers(self, count):
        eventually(lambda: len(self.status()["workers"]) == count)

    def connect(self, name):
        return treadle.Client(
            self.folder / "cluster.yaml", name=name, device="cpu", transport="tcp"
        )

    def treadle(self, *arguments, input=None):
        outcome = subprocess.run(
            [BUILD / "bin/treadle", *arguments],
            env=self.environment,
            cwd=self.folder,
            input=input,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert outcome.returncode == 0, outcome
        return outcome.stdout

    def submit(self, name, *tasks):
        job = json.dumps({"name": name, "tasks": tasks}, ensure_ascii=False)
        return self.treadle("submit", "-", input=job).strip()

    def status(self):
        return json.loads(self.treadle("status", "--json"))

    @property
    def url(self):
        return self.status()["dashboard"]

    @property
    def metrics(self):
        return get(self.url.rsplit("/", 2)[0] + "/metrics")

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")
