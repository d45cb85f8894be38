"""Which of a Dask graph's tasks get copies of their CuPy chunks."""

import pytest

import treadle

cupy = pytest.importorskip("cupy")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from treadle._dask.translation import TaskBuilder  # noqa: E402


def double(block):
    block *= 2
    return block


def test_only_what_may_write_gets_a_copy(has_gpu, monkeypatch):
    if not has_gpu:
        pytest.skip("there is no GPU")
    answers = []
    may_write = TaskBuilder.may_write.fget

    def spy(builder):
        answers.append(may_write(builder))
        return answers[-1]

    monkeypatch.setattr(TaskBuilder, "may_write", property(spy))
    with (
        treadle.LocalCluster(workers=1, device="0", memory_limit="2GB") as cluster,
        treadle.Client(cluster),
        dask.config.set({"array.backend": "cupy"}),
    ):
        x = da.random.default_rng(1).random((1000, 1000), chunks=500).persist()
        total = float((x + x.T).sum().compute())
        assert answers and not any(answers)
        assert float(x.map_blocks(double).sum().compute()) == pytest.approx(total)
        assert float(x.sum().compute()) == pytest.approx(total / 2)
