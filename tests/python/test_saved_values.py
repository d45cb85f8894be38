"""Named values across `treadle down --keep` and the next `treadle up`."""

import os
import subprocess
import threading

import numpy as np
import pytest

import treadle
from treadle import _paths


@pytest.fixture
def cluster_file(tmp_path):
    return str(tmp_path / "cluster.yaml")


@pytest.fixture
def command(cluster_file):
    def run(*words):
        variables = os.environ | {"TREADLE_CLUSTER_FILE": cluster_file}
        subprocess.run([_paths.program("treadle"), *words], env=variables, check=True)

    run("up", "--devices", "cpu")
    yield run
    run("down", "--cancel", "--no-save")


def test_they_come_back_as_the_objects_that_they_were(command, cluster_file):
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


def test_the_last_value_that_was_named_while_it_stopped_survives(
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
