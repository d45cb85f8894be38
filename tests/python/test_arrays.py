"""Arrays on CPU workers: they arrive unchanged, and each task's inputs are its own."""

import random

import numpy as np
import pytest

import treadle
from treadle import _arrays, _transfer, _values

GRID = np.arange(60_000).reshape(200, 300)

ARRAYS = {
    "large": GRID,
    "small": GRID[:2, :3].copy(),
    "column-major": GRID.T,
    "strided": GRID[::2, ::-3],
    "broadcast": np.broadcast_to(np.arange(3.0), (500, 3)),
    "empty": np.zeros((0, 4), "float32"),
    "no dimensions": np.array(1.5, "float16"),
    "bool": GRID % 3 == 0,
    "complex": GRID * 1j,
    "long double": GRID.astype(np.longdouble),
    "big-endian": GRID.astype(">i4"),
    "dates": GRID.astype("datetime64[s]"),
    "text": np.array(["a", "bc"] * 900),
    "records": np.ones(900, [("a", "i1"), ("b", "f8", 2)]),
    "objects": np.array([{}, None, "x"]),
    "masked": np.ma.masked_less(GRID, 7),
}


def assert_same(actual, expected):
    assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
    assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())


def is_in_pool(array):
    """Whether the array's memory is a mapping of the worker's pool, and so not a copy."""
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "treadle-slab" in line]
    return any(int(start, 16) <= array.ctypes.data < int(end, 16) for start, end in spans)


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays_are_unchanged_as_arguments_results_and_scattered_values(client, name):
    array = ARRAYS[name]
    scattered = client.scatter(array)
    passed = client.submit(lambda x: x, array, workers="w0")
    nested = client.submit(lambda x, y: {"a": [x, (y,)]}, scattered, passed, workers="w1")
    first, (second,) = client.submit(lambda d: d["a"], nested, workers="w0").result()
    for result in scattered.result(), passed.result(), first, second:
        if name == "records":
            assert result.dtype == array.dtype and (result == array).all()
        else:
            assert_same(result, array)
        assert result.flags.writeable
        assert result.flags.f_contiguous or name != "column-major"


def test_arrays_in_random_containers_are_unchanged(client):
    rng = random.Random(6)

    def nest(depth):
        if depth == 0 or rng.random() < 0.3:
            size = rng.choice([0, 1, 7, 129, 70_001])
            return (np.arange(size) + rng.randrange(99)).astype(rng.choice("bhfdD"))
        items = [nest(depth - 1) for _ in range(rng.randrange(4))]
        return rng.choice([list, tuple, lambda items: dict(enumerate(items))])(items)

    values = [nest(3) for _ in range(40)]
    futures = client.map(lambda x: x, client.map(lambda x: x, values, workers="w0"), workers="w1")
    np.testing.assert_equal(client.gather(futures), values)


def test_inputs_that_a_task_promises_not_to_write_are_read_only_views_of_the_pool(client):
    def look(array, nest, argument):
        arrays = array, nest["a"][0], nest["b"], argument
        for each in arrays:
            with pytest.raises(ValueError, match="read-only"):
                each[0] = 1
            with pytest.raises(ValueError, match="WRITEABLE"):
                each.flags.writeable = True
        return [is_in_pool(each) and each.ctypes.data % 64 == 0 for each in arrays]

    nest = client.submit(lambda: {"a": [np.ones(1001, "i1")], "b": np.ones(999)})
    no_copies = client.options(copy_inputs=False)
    assert no_copies.submit(look, client.scatter(GRID), nest, GRID).result() == [True] * 4


@pytest.mark.parametrize("count", [3, 1000, 100_001])  # sizes that are inline, copied and mapped
def test_inputs_are_writable_and_private(client, count):
    def bump(*values):
        arrays = [value["a"] if type(value) is dict else value for value in values]
        for array in arrays:
            array += 1
        return [int(array.sum()) for array in arrays]

    zeros = np.zeros(count, "int64")
    made = client.submit(np.zeros, count, "int64")
    values = [zeros, client.scatter(zeros), made, client.submit(lambda x: {"a": x}, made)]
    futures = [client.submit(bump, *values, workers="w0") for _ in range(3)]
    assert client.gather(futures) == [[count] * 4] * 3
    assert not made.result().any() and not values[1].result().any()


def test_a_large_input_is_not_copied_on_the_host(client):
    assert client.submit(is_in_pool, client.scatter(GRID)).result()


def test_an_argument_that_is_given_twice_is_one_object(client):
    for value in client.submit(list), client.scatter(GRID), GRID, []:
        assert client.submit(lambda a, b: a is b, value, value).result()


def test_compiled_code_that_wants_writable_arrays_works(client):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.random(300, 300, 0.1, format="csr", random_state=0)
    matrix = matrix @ matrix
    future = client.submit(lambda x: x.max(), matrix)
    assert future.result() == matrix.max()


def test_a_kept_input_keeps_what_its_task_wrote(client):
    def keep(array):
        array[0] = -1
        treadle.executor_state("written", list).append(array)

    def recall(_):
        array = treadle.executor_state("written", list).pop()
        return array[0, 0], array[-1, -1]

    kept = client.submit(keep, GRID, workers="w0")
    churn = client.submit(lambda _: np.zeros_like(GRID), kept, workers="w0")
    assert client.submit(recall, churn, workers="w0").result() == (-1, GRID[-1, -1])


def test_a_large_broadcast_array_stays_small(client, plugin):
    def make_broadcast():
        return np.broadcast_to(np.arange(12.0).reshape(3, 1, 4)[:, :, ::-1], (10**6, 3, 10**4, 4))

    for source in make_broadcast(), client.scatter(make_broadcast()), client.submit(make_broadcast):
        result = client.submit(lambda x: {"a": x}, source).result()["a"]
        assert result.shape == (10**6, 3, 10**4, 4) and not result.flags.writeable
        assert result[-1, :, -1].tolist() == make_broadcast()[0, :, 0].tolist()

    transpose, rows = client.load(plugin, "transpose"), np.broadcast_to(GRID[0], GRID.shape)
    assert_same(client.submit(transpose, rows).result(), rows.T)
    with pytest.raises(ValueError, match="input 0 is a broadcast array"):
        client.submit(transpose, client.scatter(rows)).result()


@pytest.mark.parametrize("count", [3, 100_000])
def test_map_takes_each_item_as_it_was_when_it_was_read(client, count):
    def refill(values):
        array, items = np.zeros(count), []
        for value in values:
            array[:] = value
            items[:] = [value]
            yield array, items

    values = [0, 1, 1, 1, 2, 1]
    futures = client.map(lambda pair: (pair[0][-1], *pair[1]), refill(values))
    assert client.gather(futures) == [(value, value) for value in values]


def test_a_result_does_not_change_when_the_returned_array_does(client):
    def step():
        state = treadle.executor_state("steps", lambda: np.zeros(5000))
        state += 1
        return state

    futures = [client.submit(step, workers="w0") for _ in range(3)]
    assert [array[-1] for array in client.gather(futures)] == [1, 2, 3]


def test_an_input_that_a_task_keeps_stays_valid():
    def kept():
        return treadle.executor_state("kept", list)

    with (
        treadle.LocalCluster(1, "cpu", memory_limit="8MiB") as cluster,
        treadle.Client(cluster) as client,
    ):
        sevens = client.submit(np.full, 3 << 20, 7, "u1")
        treadle.wait(client.map(lambda x: kept().append(x[5:]), [sevens, sevens]))
        del sevens
        churn = [client.submit(np.full, 2 << 20, i, "u1") for i in range(8)]
        assert client.gather(client.map(np.max, churn)) == [*range(8)]
        assert client.submit(lambda: (kept().pop(), set(kept()[0][::999]))[1]).result() == {7}
        assert client.submit(lambda: kept().clear()).result() is None
        assert len(client.submit(bytes, 7 << 20).result()) == 7 << 20
        with pytest.raises(MemoryError, match="8 MiB"):
            client.submit(bytes, 9 << 20).result()


def test_an_array_that_map_shares_is_not_uploaded_for_each_task(client, monkeypatch):
    puts = []
    real_put = _transfer.put

    def counting_put(*args, **kwargs):
        puts.append(None)
        return real_put(*args, **kwargs)

    monkeypatch.setattr(_transfer, "put", counting_put)
    assert client.gather(client.map(lambda i, x: x[0, i], range(20), x=GRID)) == [*range(20)]
    assert len(puts) == 1
    # From a generator, the array is uploaded once more, to get a digest to compare later ones with.
    pairs = ((GRID, i) for i in range(20))
    assert client.gather(client.map(lambda pair: pair[0][0, pair[1]], pairs)) == [*range(20)]
    assert len(puts) == 3


def test_c_and_python_tasks_read_each_other(client, plugin):
    transpose, total, fill, verify = (
        client.load(plugin, name) for name in ("transpose", "sum", "fill", "verify")
    )
    transposed = client.submit(transpose, client.submit(np.negative, GRID))
    assert_same(client.submit(np.negative, transposed).result(), GRID.T)

    outputs = client.options(outputs=2).submit(total, np.array([5]), np.array(6), plus=1)
    assert [int(raw.view("int64")[0]) for raw in client.gather(outputs)] == [12, 13]

    as_bytes = client.submit(bytes, client.submit(fill, size=5000, seed=3))
    assert client.submit(verify, as_bytes, seed=3).result().view("int64") == [5000]
    with pytest.raises(treadle.TaskError, match="is wrong"):
        client.submit(verify, as_bytes, seed=4).result()
    with pytest.raises(TypeError, match="inputs go by position"):
        client.submit(verify, seed=[])
    with pytest.raises(LookupError, match="no task function 'absent'"):
        client.load(plugin, "absent")


def test_a_kernel_waits_for_a_gpu(client):
    kernel = client.load_kernel("__global__ void twice(const float *x, float *y, int n) {}")
    future = client.submit(kernel, np.ones(4, "float32"))
    assert "GPU" in future.explain()
    assert future.cancel()


def test_tensors_keep_their_types(client):
    torch = pytest.importorskip("torch")
    grid = torch.arange(6000.0).reshape(60, 100)
    tensors = [
        grid,
        grid.T[::2],
        grid.bfloat16(),
        grid.to(torch.float8_e5m2),
        grid > 5,
        (grid * 1j).conj(),
        grid[:0],
        grid[1, 1],
        grid.clone().requires_grad_(),
        torch.nn.Parameter(grid),
        grid.to_sparse(),
    ]
    alone = client.map(lambda x: x, client.scatter(tensors))
    for results in client.gather([alone, client.submit(lambda x: x, tensors)]):
        for result, tensor in zip(results, tensors, strict=True):
            assert (type(result), result.requires_grad) == (type(tensor), tensor.requires_grad)
            assert result.dtype == tensor.dtype and result.is_leaf
            assert result.to_dense().tolist() == tensor.to_dense().tolist()
    no_copies = client.options(copy_inputs=False)  # so small an input would otherwise be copied
    assert no_copies.submit(lambda x: is_in_pool(x.numpy()), alone[0]).result()
    large = client.scatter(torch.zeros(100_000))
    assert client.submit(lambda x: is_in_pool(x.numpy()), large).result()

    model = torch.nn.Sequential(torch.nn.Linear(100, 300), torch.nn.BatchNorm1d(300)).eval()
    output = client.submit(lambda model, x: model(x), client.scatter(model), grid).result()
    torch.testing.assert_close(output, model(grid))


@pytest.mark.parametrize(
    "view", [GRID.T, GRID[::-2, 1::7], GRID[:1, ::2], GRID.reshape(1, 3, 5, -1).swapaxes(1, 3)]
)
def test_the_pieces_of_a_view_are_small_and_in_row_major_order(view, monkeypatch):
    monkeypatch.setattr(_arrays, "_LARGEST_PIECE", 100)
    region = _arrays.region_of(view)._replace(
        address=0, owner=view, copy_piece=lambda piece: _arrays.region_of(piece.copy("C"))
    )
    memory = bytearray(view.nbytes)
    for offset, piece in _values.from_region(region).pieces():
        assert piece.size <= 100
        memory[offset : offset + piece.size] = bytes(piece.view())
    assert memory == view.tobytes("C")
