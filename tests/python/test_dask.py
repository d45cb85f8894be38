"""Dask's collections on Treadle: their values, the default scheduler, and shuffles."""

import gc
import os
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

import treadle
from treadle import _paths

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
db = pytest.importorskip("dask.bag")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")


def test_arrays_bags_and_delayed_give_the_right_values(client):
    x = np.random.default_rng(1).random((60, 60))
    lazy = da.from_array(x, chunks=17)
    np.testing.assert_allclose(
        (lazy + lazy.T).sum(0).compute(scheduler=client.get), (x + x.T).sum(0)
    )
    np.testing.assert_allclose((lazy @ lazy)[5:40:3].compute(scheduler=client), (x @ x)[5:40:3])

    groups = db.range(20, npartitions=4).groupby(lambda number: number % 3)
    sums = groups.map(lambda group: (group[0], sum(group[1])))
    assert dict(sums.compute(scheduler=client)) == {0: 63, 1: 70, 2: 57}

    parts = [dask.delayed(pow)(number, 2) for number in range(5)]
    assert dask.delayed(sum)(parts).compute(scheduler=client) == 30


def test_a_generator_arrives_as_a_list(client):
    squares = dask.delayed(lambda: (number**2 for number in range(3)))()
    assert squares.compute(scheduler=client) == [0, 1, 4]


def test_get_runs_a_graph_that_is_a_plain_dict(client):
    graph = {"a": 1, "b": (sum, ["a", 2]), "c": "b", "d": (max, "a", (abs, "c"))}
    assert client.get(graph, [["a", "c"], "d"]) == [[1, 3], 3]
    with pytest.raises(RuntimeError, match="Cycle"):
        client.get({"a": (abs, "b"), "b": (abs, "a")}, "a")
    with pytest.raises(KeyError, match="no key 'z'"):
        client.get(graph, "z")


def test_an_exception_keeps_its_type(client):
    with pytest.raises(ZeroDivisionError):
        db.range(4, npartitions=2).map(lambda number: 1 // number).sum().compute(scheduler=client)


def test_a_client_is_the_default_scheduler_until_it_is_closed(run_script):
    output, _ = run_script("""
        import os, treadle
        with treadle.Client():
            import dask
            print(dask.delayed(os.getpid)().compute() != os.getpid())
            print(dask.config.get("dataframe.shuffle.method"))
        print(dask.delayed(os.getpid)().compute() == os.getpid())
    """)
    assert output.split() == ["True", "tasks", "True"]


def test_dask_may_be_imported_through_another_librarys_hook(run_script):
    """RAPIDS' hook, which comes with Dask-CUDA, makes the module by importing it again."""
    output, _ = run_script("""
        import importlib, importlib.machinery, os, sys, treadle

        class Hook:
            def find_spec(self, name, path, target=None):
                if name == "dask":
                    return importlib.machinery.ModuleSpec(name, self, is_package=True)

            def create_module(self, spec):
                sys.meta_path.remove(self)
                return importlib.import_module(spec.name)

            def exec_module(self, module):
                pass

        sys.meta_path.insert(0, Hook())
        with treadle.Client():
            import dask
            print(dask.config.get("scheduler"), dask.delayed(os.getpid)().compute() != os.getpid())
    """)
    assert output.split() == ["treadle", "True"]


def test_annotations_choose_the_worker(client):
    names = []
    for worker in "w1", "w0":
        with dask.annotate(workers=worker):
            names.append(dask.delayed(treadle.worker_name)())
    assert client.compute(names, sync=True, optimize_graph=False) == ["w1", "w0"]


def test_persisted_chunks_are_made_once_and_stay_on_the_workers(tmp_path, eventually):
    def record_run(block):
        with open(tmp_path / "runs", "a") as file:
            file.write("x")
        return block

    def bytes_held():
        return sum(worker.buffer_bytes for worker in client.workers())

    with treadle.LocalCluster(2, "cpu") as cluster, treadle.Client(cluster) as client:
        x = da.ones(1 << 20, chunks=1 << 18).map_blocks(record_run, meta=np.ones(0)).persist()
        assert len(treadle.wait(x).done) == 4
        eventually(lambda: bytes_held() >= 8 << 20)
        assert (x.sum().compute(), x.mean().compute()) == (1 << 20, 1)
        assert (tmp_path / "runs").read_text() == "xxxx"
        del x
        gc.collect()
        eventually(lambda: bytes_held() == 0)


# ---- Shuffles ----


@pytest.fixture(scope="module")
def private_tmp_client(tmp_path_factory):
    """A client of two workers, each of which has a temporary folder that the other cannot see."""
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*private, "true"], capture_output=True).returncode != 0:
        pytest.skip("it needs root, or user namespaces")
    folder = tmp_path_factory.mktemp("private")
    with ExitStack() as stack:
        cluster = stack.enter_context(treadle.LocalCluster(1, "cpu"))
        client = stack.enter_context(treadle.Client(cluster))
        for name in "a", "b":
            worker = subprocess.Popen(
                [*private, "sh", "-c", 'mount -t tmpfs private "$TMPDIR" && exec "$@"', "-"]
                + [_paths.program("treadle-worker"), "--device=cpu", f"--name={name}"]
                + [f"--cluster-file={cluster.cluster_file}", "--log-level=error"],
                env=os.environ | {"TMPDIR": str(folder)},
            )
            stack.callback(worker.wait)
            stack.callback(worker.terminate)
        client.wait_for_workers(3)
        client.drain("w0")
        yield client


def tables():
    left = pd.DataFrame({"key": np.arange(4000) % 500, "x": np.arange(4000)})
    return left, pd.DataFrame({"key": np.arange(500), "y": np.arange(500) * 2})


def test_a_merge_loses_no_rows_between_private_folders(private_tmp_client):
    left, right = tables()
    merged = dd.from_pandas(left, 8).merge(dd.from_pandas(right, 8), on="key", broadcast=False)
    pd.testing.assert_frame_equal(
        merged.compute(scheduler=private_tmp_client).sort_values("x", ignore_index=True),
        left.merge(right, on="key").sort_values("x", ignore_index=True),
    )


def test_a_disk_shuffle_between_private_folders_is_refused(private_tmp_client):
    shuffled = dd.from_pandas(tables()[0], 32).shuffle("key", shuffle_method="disk")
    with pytest.raises(treadle.TreadleError, match="would lose rows.*shuffle_method"):
        shuffled.compute(scheduler=private_tmp_client)


def test_a_disk_shuffle_works_on_one_host_and_is_refused_on_two(client, monkeypatch):
    shuffled = dd.from_pandas(tables()[0], 8).shuffle("key", shuffle_method="disk")
    assert sorted(shuffled.compute(scheduler=client).x) == list(range(4000))

    first, second = client.workers()
    monkeypatch.setattr(client, "workers", lambda: [first, replace(second, host="elsewhere")])
    with pytest.raises(ValueError, match="would lose rows between the hosts.*elsewhere"):
        shuffled.compute(scheduler=client)


def test_a_disk_shuffle_does_not_repeat_rows_when_a_task_runs_again(client, tmp_path):
    def key_of(number):
        if number == 5 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError
        return number % 2

    groups = db.range(8, npartitions=2).groupby(key_of, shuffle="disk", blocksize=1)
    with pytest.raises(treadle.TreadleError, match="would repeat rows"):
        groups.compute(scheduler=client, retries=1)
