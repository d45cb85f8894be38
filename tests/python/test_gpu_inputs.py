"""The option gpu_inputs, on GPU 0 if there is one and otherwise on stand-ins."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import treadle

SIZES = 0, 10, 5_000, 300_000  # empty, inline, in a message, and uploaded
Batch = namedtuple("Batch", "images names")


@pytest.fixture(scope="module")
def gpu_client(stand_in_gpus):
    with stand_in_gpus("gpu 1024 Stand-in\n"):
        cluster = treadle.LocalCluster(1, 0, memory_limit="256MiB")
    with cluster, treadle.Client(cluster, device="cpu") as client:
        yield client


@pytest.fixture(params=["cupy", "torch"])
def library(request, has_gpu):
    if request.param == "torch" and not has_gpu:
        pytest.skip("there is no stand-in for PyTorch")
    return request.param


def place_of(value):
    """Names the library of a GPU array, and says "host" of anything else."""
    module = type(value).__module__
    return module if module == "cupy" or getattr(value, "is_cuda", False) else "host"


def inspect(*arrays):
    return [place_of(array) for array in arrays], arrays


def numbers(size):
    return np.arange(size, dtype="int32")


@pytest.mark.parametrize("size", SIZES)
def test_arrays_arrive_on_the_gpu_however_they_are_passed(gpu_client, library, size):
    made = gpu_client.submit(numbers, size)
    scattered = gpu_client.scatter(numbers(size))
    task = gpu_client.options(gpu_inputs=library).submit(inspect, made, scattered, numbers(size))
    places, arrays = task.result()
    assert places == [library] * 3
    for array in arrays:
        np.testing.assert_array_equal(np.asarray(array), numbers(size), strict=True)


def test_the_same_function_gets_host_arrays_without_the_option(gpu_client, library):
    x = gpu_client.submit(numbers, 5_000)
    for option, place in (None, "host"), (library, library), (None, "host"):
        assert gpu_client.options(gpu_inputs=option).submit(inspect, x).result()[0] == [place]


def test_strides_and_types_are_kept(gpu_client, library):
    matrix = numbers(120_000).reshape(300, 400)
    views = matrix.T, matrix[::2, 1::3], matrix > 7, (matrix % 99).astype("float16"), np.array(2.5)
    futures = [gpu_client.submit(lambda x: x, view) for view in views]
    for arguments in views, futures:
        places, arrays = gpu_client.options(gpu_inputs=library).submit(inspect, *arguments).result()
        assert set(places) == {library}
        for array, view in zip(arrays, views, strict=True):
            np.testing.assert_array_equal(np.asarray(array), view, strict=True)


@pytest.mark.parametrize("size", SIZES)
def test_containers_are_searched_but_other_objects_are_left_alone(gpu_client, library, size):
    def make():
        x = numbers(size)
        table = SimpleNamespace(column=numbers(size))
        return {"batch": Batch(x, np.array(["a"])), "again": [(x,)], "table": table}

    def task(value):
        batch = value["batch"]
        assert batch.images is value["again"][0][0] and int(batch.images.sum()) == sum(range(size))
        return place_of(batch.images), place_of(batch.names), place_of(value["table"].column)

    submitter = gpu_client.options(gpu_inputs=library)
    for value in make(), gpu_client.submit(make):
        assert submitter.submit(task, value=value).result() == (library, "host", "host")
        [streamed] = submitter.imap(lambda _, value: task(value), [0], value=value)
        assert streamed.result() == (library, "host", "host")


def test_a_write_to_the_array_is_seen_by_no_other_task(gpu_client, library):
    def add_one(x):
        x += 1
        return int(x[-1])

    x = gpu_client.submit(numbers, 300_000)
    results = gpu_client.options(gpu_inputs=library).map(add_one, [x] * 3)
    assert gpu_client.gather(results) == [300_000] * 3
    np.testing.assert_array_equal(x.result(), numbers(300_000))


def test_a_cpu_worker_gives_host_arrays(client):
    submitter = client.options(gpu_inputs="cupy")
    places, (x, y) = submitter.submit(inspect, client.submit(numbers, 9), numbers(9)).result()
    assert places == ["host", "host"] and x.tolist() == y.tolist() == list(range(9))


def test_an_unknown_library_is_refused(client):
    with pytest.raises(ValueError, match="gpu_inputs is 'cupy' or 'torch', not True"):
        client.options(gpu_inputs=True)
