"""Named values survive `treadle down --keep` and the next `treadle up`."""

import os
import subprocess
import threading
from importlib import import_module

import numpy as np
import pytest

import treadle
from treadle import _paths

# The globals that a stored pickle can refer to, by module. A cluster that was saved by an earlier
# version needs each of them to stay where it is.
STORED_NAMES = {
    "_calls": "apply",
    "_classes": "_fill _find _own_attribute",
    "_client": "Client",
    "_cluster": "LocalCluster",
    "_dask.config": "_Missing _thaw",
    "_dask.shuffles": "_begin _checked _mark _second",
    "_dask.steps": "exhausted run",
    "_dask.stores": "store_chunk",
    "_dask.translation": "_call_node",
    "_errors": """
        DataLostError OutOfMemoryError RemoteTraceback TaskError TreadleError UnreachableError
    """,
    "_exceptions": "Omitted _Parts _Value",
    "_future": "Future",
    "_lock": "Lock _library_lock _widened",
    "_pickling": "_get_global _make_cached _make_code _register_all",
    "_plugins": "Function",
    "_pool": "Executor",
    "_status": "LinkInfo WorkerInfo",
    "_submitter": "Submitter",
    "_task": "executor_state worker_name",
    "_values": "_supplied",
    "_waiting": "DoneAndNotDone as_completed progress wait",
}


@pytest.fixture
def cluster_file(tmp_path):
    return str(tmp_path / "cluster.yaml")


@pytest.fixture
def command(cluster_file):
    """Starts a cluster, and gives a function that runs the `treadle` command on it."""

    def run(*words):
        variables = os.environ | {"TREADLE_CLUSTER_FILE": cluster_file}
        subprocess.run([_paths.program("treadle"), *words], env=variables, check=True)

    run("up", "--devices", "cpu")
    yield run
    run("down", "--cancel", "--no-save")


@pytest.mark.parametrize("module", STORED_NAMES)
def test_the_names_in_stored_pickles_still_exist(module):
    if module.startswith("_dask"):
        pytest.importorskip("dask.array")
    for name in STORED_NAMES[module].split():
        assert hasattr(import_module(f"treadle.{module}"), name), name


def test_named_values_come_back_with_their_types_and_contents(command, cluster_file):
    values = {
        "array": np.arange(60_000, dtype=np.float32).reshape(200, 300).T,
        "bytes": bytes(range(256)) * 100,
        "object": {"words": ["word"] * 10_000, "array": np.ones(100_000, np.int16)},
        "small": 42,
    }
    with treadle.Client(cluster_file) as client:
        for name, value in values.items():
            client.publish(name, client.scatter([value])[0])
        drawn = client.submit(os.urandom, 10_000)
        client.publish("drawn", drawn)
        values["drawn"] = drawn.result()

    command("down", "--keep")
    command("up")
    with treadle.Client(cluster_file) as client:
        for name, value in values.items():
            restored = client.lookup(name).result()
            assert type(restored) is type(value)
            np.testing.assert_equal(restored, value)
        assert client.submit(np.shape, client.lookup("array")).result() == (300, 200)


def test_the_last_value_that_was_named_during_a_shutdown_survives(
    command, cluster_file, eventually, monkeypatch
):
    named = []

    def keep_naming(client):
        with client, pytest.raises(treadle.TreadleError):
            while True:
                client.publish("latest", client.scatter(np.full(100_000, len(named))))
                named.append(len(named))

    monkeypatch.setenv("TREADLE_RECONNECT_TIMEOUT", "0")
    thread = threading.Thread(target=keep_naming, args=[treadle.Client(cluster_file)])
    thread.start()
    eventually(lambda: named)
    command("down", "--keep")
    thread.join()
    command("up")
    with treadle.Client(cluster_file) as client:
        assert client.lookup("latest").result()[0] == named[-1]
