"""Dask's and xarray's writers put their data in the real target, wherever that is."""

import io
import threading
import time
from collections import deque

import numpy as np
import pytest

import treadle

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
db = pytest.importorskip("dask.bag")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
h5py = pytest.importorskip("h5py")
xr = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")

VALUES = np.arange(1.0, 241).reshape(24, 10)
ENGINES = ["netcdf4", "h5netcdf", "scipy"]


@pytest.fixture(autouse=True)
def scheduler(client):
    with dask.config.set(scheduler=client):
        yield


def require_worker(block):
    treadle.worker_name()  # raises in the client
    return block


def source(rows=2):
    return da.from_array(VALUES, chunks=(rows, 10)).map_blocks(require_worker, meta=VALUES)


def dataset():
    return xr.Dataset({"t": (("a", "b"), source()), "u": (("a", "b"), -source(5))})


def assert_has_dataset(path, **options):
    with xr.open_dataset(path, **options) as back:
        np.testing.assert_array_equal(back.t, VALUES)
        np.testing.assert_array_equal(back.u, -VALUES)


# ---- Arrays ----


@pytest.mark.parametrize("lock", [True, False, threading.Lock(), treadle.Lock()], ids=type)
def test_store_loses_no_write_to_a_chunk_that_tasks_share(tmp_path, lock):
    target = zarr.create_array(tmp_path, shape=VALUES.shape, chunks=VALUES.shape, dtype="f8")
    da.store(source(1), target, lock=lock)
    np.testing.assert_array_equal(target[:], VALUES)


def test_store_writes_to_targets_that_only_the_client_has(tmp_path):
    class Rows(dict):
        def __setitem__(self, index, block):
            super().__setitem__(index[0].start, block)

    mapped = np.memmap(tmp_path / "map", float, "w+", shape=VALUES.shape)
    targets = [np.zeros_like(VALUES), zarr.zeros(VALUES.shape), mapped]
    rows = Rows()
    da.store([source()] * 4, [*targets, rows])
    for target in *targets, np.concatenate([rows[start] for start in sorted(rows)]):
        np.testing.assert_array_equal(target[:], VALUES)


def test_a_delayed_store_writes_to_a_region_and_can_be_read_back(client):
    target = np.zeros((30, 10))
    client.compute(source().store(target, regions=(slice(6, 30),), compute=False)).result()
    np.testing.assert_array_equal(target[6:], VALUES)
    for compute in True, False:
        stored = source().store(np.zeros_like(VALUES), return_stored=True, compute=compute)
        np.testing.assert_array_equal((stored + 1).compute(), VALUES + 1)


def test_a_target_in_a_workers_memory_is_refused():
    with pytest.raises(treadle.TreadleError, match="would go to a copy"):
        source().store(dask.delayed(np.zeros)(VALUES.shape))


def test_a_zarr_array_that_the_worker_does_not_see_is_refused(tmp_path):
    later = source().to_zarr(tmp_path / "here", compute=False)
    (tmp_path / "here").rename(tmp_path / "elsewhere")
    with pytest.raises(treadle.TreadleError, match="does not see the Zarr array"):
        later.compute()


def test_the_workers_run_ahead_of_the_clients_writes_by_a_bounded_window(tmp_path):
    def record_chunk(block, block_id):
        (tmp_path / str(block_id)).touch()
        return block

    class Leads(deque):
        """A target that records, at each write, how many chunks the workers are ahead."""

        def __setitem__(self, index, block):
            self.append(len(list(tmp_path.iterdir())) - len(self))

    leads = Leads()
    da.arange(60, chunks=1).map_blocks(record_chunk, meta=VALUES[0]).store(leads)
    assert len(leads) == 60 and max(leads) < 20


@pytest.mark.parametrize("place", ["folder", "memory", "fsspec"])
def test_to_zarr_writes_to_every_kind_of_store(tmp_path, place):
    store = {
        "folder": lambda: tmp_path,
        "memory": zarr.storage.MemoryStore,
        "fsspec": lambda: f"memory://{tmp_path.name}",
    }[place]()
    source().to_zarr(store)
    np.testing.assert_array_equal(zarr.open_array(store)[:], VALUES)
    np.testing.assert_array_equal(da.from_zarr(zarr.open_array(store)).compute(), VALUES)


def test_hdf5_is_written_and_read(tmp_path):
    source().to_hdf5(tmp_path / "x.h5", "/x")
    with h5py.File(tmp_path / "x.h5", "r+") as file:
        lazy = da.from_array(file["x"], chunks=(2, 10)).map_blocks(require_worker, meta=VALUES)
        (lazy - lazy.mean()).store(file.create_dataset("y", VALUES.shape, float))
        np.testing.assert_array_equal(file["y"], VALUES - VALUES.mean())
        np.testing.assert_array_equal(da.from_array(file["x"], 7).persist().compute(), VALUES)


def test_a_client_that_is_not_the_default_writes_everything(run_script, tmp_path):
    run_script(f"""
        import dask.array as da, numpy as np, treadle, xarray as xr, zarr
        values = np.arange(1.0, 41)
        lazy = da.from_array(values, chunks=1)
        target = zarr.create_array("{tmp_path}/z", shape=40, chunks=(40,), dtype="f8")
        later = xr.Dataset(dict(t=("a", lazy))).to_netcdf("{tmp_path}/x.nc", compute=False)
        with treadle.Client(set_as_default=False) as client:
            lazy.store(target, scheduler=client)
            later.compute(scheduler=client)
        assert (target[:] == values).all()
        assert (xr.load_dataset("{tmp_path}/x.nc").t == values).all()
    """)


# ---- xarray ----


@pytest.mark.parametrize("engine", ENGINES)
def test_to_netcdf_writes_with_every_engine(client, tmp_path, engine):
    dataset().to_netcdf(tmp_path / "now.nc", engine=engine)
    client.compute(dataset().to_netcdf(tmp_path / "later.nc", engine=engine, compute=False))
    xr.save_mfdataset([dataset()] * 2, [tmp_path / "a.nc", tmp_path / "b.nc"], engine=engine)
    for name in "now", "later", "a", "b":
        assert_has_dataset(tmp_path / f"{name}.nc", engine=engine)
    assert_has_dataset(dataset().to_netcdf(engine=engine), engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_file_that_workers_have_read_can_be_written_again(tmp_path, engine):
    path = tmp_path / "x.nc"
    for sign in -1, 1:
        (sign * dataset()).to_netcdf(path, engine=engine)
        with xr.open_dataset(path, engine=engine, chunks={"a": 5}) as lazy:
            assert lazy.t.sum().compute() == sign * VALUES.sum()


def test_a_file_object_is_written_and_read():
    file = io.BytesIO()
    dataset().to_netcdf(file, engine="h5netcdf")
    assert_has_dataset(file, engine="h5netcdf", chunks={"a": 5})


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_xarray_writes_zarr_to_a_folder_and_to_memory(tmp_path):
    for store in tmp_path, zarr.storage.MemoryStore():
        dataset().to_zarr(store, compute=False).compute()
        assert_has_dataset(store, engine="zarr", chunks={})


# ---- Dataframes and bags ----


@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_dataframes_and_bags_are_written_and_read(tmp_path, protocol):
    folder = f"{protocol}://{tmp_path}"
    frame = pd.DataFrame({"x": range(30)})
    lazy = dd.from_pandas(frame, 6).map_partitions(require_worker, meta=frame)
    lazy.to_csv(f"{folder}/one.csv", single_file=True, index=False)
    lazy.to_parquet(f"{folder}/parts", write_metadata_file=True)
    db.range(30, npartitions=6).map(require_worker).map(str).to_textfiles(f"{folder}/*.txt")

    assert list(pd.read_csv(f"{folder}/one.csv").x) == list(range(30))
    assert list(dd.read_csv(f"{folder}/one.csv").compute().x) == list(range(30))
    assert list(dd.read_parquet(f"{folder}/parts").compute().x) == list(range(30))
    assert db.read_text(f"{folder}/*.txt").map(require_worker).map(int).compute() == list(range(30))


# ---- Locks in graphs ----


class DerivedLock(dask.utils.SerializableLock):
    pass


@pytest.mark.parametrize("kind", [DerivedLock, xr.backends.locks.SerializableLock])
def test_a_serializable_lock_excludes_other_workers(client, tmp_path, kind):
    def add_one():
        with lock:
            count = int(path.read_text())
            time.sleep(0.001)  # gives another writer the time to get in between
            path.write_text(str(count + 1))

    path, lock = tmp_path / "count", kind()
    path.write_text("0")
    futures = [client.submit(add_one, workers=f"w{i % 2}") for i in range(20)]
    dask.compute([dask.delayed(add_one)() for _ in range(20)])
    client.gather(futures)
    assert path.read_text() == "40"


def test_xarrays_locks_of_c_libraries_stay_within_a_process():
    def is_own(lock):
        return lock is xr.backends.locks.HDF5_LOCK

    assert dask.delayed(is_own)(xr.backends.locks.HDF5_LOCK).compute()


@pytest.mark.parametrize("argument", [threading.Lock(), [threading.Lock(), dask.delayed(abs)(1)]])
def test_a_threading_lock_for_the_users_function_is_refused(argument):
    with pytest.raises(TypeError, match="cannot be pickled.*lock"):
        dask.delayed(len)(argument).compute()
