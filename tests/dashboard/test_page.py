"""Tests a live cluster's dashboard in headless Chromium, and its /metrics with promtool."""

import shutil
import socket
import subprocess
import threading

import pytest
from browser import PROGRAM, Browser
from cluster import BUILD, PLUGIN, Cluster, eventually

import treadle

MARKUP = '<img src=x onerror="document.title=1">&amp;'
UNTIL_OPEN = "until [ -e open ]; do sleep 0.02; done"


@pytest.fixture(scope="module")
def browser():
    if not PROGRAM:
        pytest.skip("it needs Chromium")
    with Browser() as browser:
        yield browser


@pytest.fixture
def cluster():
    with Cluster("--worker-grace", "100ms") as cluster:
        cluster.workers = [cluster.add_worker(name) for name in ("w0", "w1")]
        cluster.await_workers(2)
        yield cluster


@pytest.fixture
def page(browser, cluster):
    browser.open(cluster.url)
    await_text(browser, "#health", "Live")
    return browser


def await_text(page, selector, *parts):
    eventually(lambda: page.text(selector), lambda text: all(part in text for part in parts))


def tip_at(page, x, y):
    """Move the mouse to a point, and return the text of the tooltip there."""
    page.mouse("Moved", x, y)
    return page.text("#tip:not([hidden])")


def test_an_idle_cluster_needs_nothing_from_outside(page, cluster):
    await_text(page, "#workers", "w0 cpu ready", "w1 cpu ready")
    await_text(page, "#progress", "Nothing has been submitted")
    home = cluster.url
    assert page.requests and [url for url in page.requests if not url.startswith(home)] == []
    assert page.errors == []


def test_a_job_is_followed_from_waiting_to_failure(page, cluster):
    cluster.submit(
        "sweep",
        {"name": "train", "for_each": {"seed": "1..3"}, "run": f"{UNTIL_OPEN}; [ $seed != 2 ]"},
        {"name": "report", "after": ["train"], "run": "true"},
    )
    await_text(page, "#progress", "Job 1 · sweep running", "train 0 / 3")
    await_text(page, "#waiting", "report", "waits for train[seed=")
    box = page.box("#timeline canvas")
    eventually(
        lambda: tip_at(page, box["right"] - 2, box["top"] + 8),
        lambda tip: "train[seed=" in tip and "running" in tip and "on w0" in tip,
    )

    (cluster.folder / "open").touch()
    await_text(page, "#progress", "Job 1 · sweep failed", "train 2 / 3 1 failed", "1 skipped")
    await_text(page, "#incidents", "train[seed=2] failed", "exited with status 1")
    await_text(page, "#timeline .legend", "train", "failed")
    assert page.errors == []


def test_a_transfer_is_in_the_matrix(page, cluster):
    with cluster.connect("mover") as client:
        data = client.scatter(bytes(3 << 20), workers="w0")
        assert client.submit(len, data, workers="w1").result() == 3 << 20
        await_text(page, "#links", "tcp 1 link")
        box = page.box("#links canvas")
        eventually(
            lambda: tip_at(page, box["left"] + 95, box["top"] + 40),
            lambda tip: "w0 → w1" in tip and "3 MiB in all" in tip,
        )


def test_deaths_are_shown(page, cluster):
    cluster.workers[1].kill()
    await_text(page, "#workers", "w1 cpu lost", "w0 cpu ready")
    await_text(page, "#incidents", "Worker w1 lost")
    page.type("#filter", "lost")
    assert "w0" not in page.text("#workers tbody")
    assert page.errors == []

    cluster.scheduler.kill()
    await_text(page, "#health", "The scheduler does not answer")


def add_gpu_worker(cluster, name, machine, *flags):
    stand_ins = BUILD / "tests/stand_ins"
    if not (stand_ins / "libcuda.so.1").exists():
        pytest.skip("this build has no CUDA")
    (cluster.folder / name).write_text(f"gpu 16384 Pretend\ncontext 300\n{machine}")
    variables = {"STAND_IN_MACHINE": name, "LD_LIBRARY_PATH": str(stand_ins)}
    cluster.add_worker(name, "--device", "0", "--host-limit", "64MiB", *flags, **variables)


def test_a_gpus_memory_is_shown_by_holder(page, cluster):
    assert page.text("#gpus:not([hidden])") == ""
    add_gpu_worker(cluster, "shared", "process 1 1024\nload 75")
    add_gpu_worker(cluster, "contained", "process 1 1024\nnamespace")
    await_text(
        page,
        "#gpus:not([hidden])",
        "shared 75% 0 B 300 MiB 0 B 1 GiB 14.7 GiB 16 GiB",
        "contained 0% 0 B 1.3 GiB, holders unknown 14.7 GiB 16 GiB",
    )
    await_text(page, "#workers", "0 B / 64 MiB")
    assert page.errors == []

    metrics = cluster.metrics
    assert 'gpu_held_bytes{worker="shared",holder="others"} 1073741824\n' in metrics
    assert 'gpu_held_bytes{worker="contained",holder="unattributed"} 1388314624\n' in metrics
    assert '{worker="contained",holder="others"}' not in metrics
    assert 'host_limit_bytes{worker="shared"} 67108864\n' in metrics


def test_a_host_is_shown_and_cpu_tasks_have_a_row_of_their_own(page, cluster):
    add_gpu_worker(cluster, "x", "", "--host-cpus", "999", "--host-memory", "2TiB")
    needs = {"gpus": 0, "cpus": 3, "host_memory": "1GiB", "workers": "x"}
    cluster.submit("job", {"name": "decode", "run": UNTIL_OPEN, **needs})
    await_text(page, "#hosts:not([hidden])", "3 / 999 1 GiB / 2 TiB")
    await_text(page, "#workers", "Busy Cores", "x Pretend ready 0% 3 ")
    await_text(page, "#summary", "3 cores beside the GPUs")
    box = page.box("#timeline canvas")
    eventually(
        lambda: tip_at(page, box["right"] - 2, box["top"] + 3 * 32 + 8),
        lambda tip: "decode" in tip and "on x cores" in tip,
    )
    assert page.errors == []

    metrics = cluster.metrics
    host = f'{{host="{socket.gethostname()}",allocation=""}}'
    assert f"treadle_host_cpus{host} 999\n" in metrics
    assert f"treadle_host_held_cpus{host} 3\n" in metrics
    assert f"treadle_host_held_memory_bytes{host} 1073741824\n" in metrics
    assert 'treadle_worker_cpu_tasks{worker="x"} 1\n' in metrics
    (cluster.folder / "open").touch()
    await_text(page, "#hosts", "0 / 999 0 B / 2 TiB")


def test_names_and_messages_stay_text(page, cluster):
    def fail():
        raise ValueError(MARKUP)

    cluster.submit(MARKUP, {"name": "echo", "for_each": {"word": [MARKUP]}, "run": "false"})
    with cluster.connect(MARKUP) as client:
        assert client.options(name=MARKUP).submit(fail).exception()
        await_text(page, "#progress", f"Job 1 · {MARKUP}", f"Client {MARKUP}")
        await_text(page, "#incidents", f"ValueError: {MARKUP}", f"echo[word={MARKUP}]")
    assert page.evaluate("[document.title, document.querySelectorAll('main img').length]") == [
        "Treadle",
        0,
    ]
    assert page.errors == []


def test_the_page_does_not_grow_with_the_tasks(page, cluster):
    with cluster.connect("many") as client:
        nothing = client.load(PLUGIN, "nothing")
        treadle.wait([client.submit(nothing) for _ in range(20000)])
        await_text(page, "#progress", "nothing 20,000 / 20,000")
    assert page.evaluate("document.querySelectorAll('*').length") < 400
    assert page.errors == []


def test_promtool_accepts_the_metrics(cluster):
    if not shutil.which("promtool"):
        pytest.skip("it needs promtool")
    cluster.treadle("run", "--", "true")
    metrics = cluster.metrics
    assert 'treadle_tasks_total{outcome="succeeded"} 1\n' in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_actors_and_groups_are_listed_while_there_are_any(page, cluster):
    with cluster.connect("server") as client:
        actor = client.options(name=MARKUP, restarts=2, workers="w1").actor(list)
        client.publish("model", actor)
        ranks = client.options(ranks=3).submit(abs, 1)
        await_text(page, "#actors", f"{MARKUP} model idle w1 0 2")
        await_text(page, "#groups", "abs waiting 3")
        client.cancel(ranks)
        client.unpublish("model")
    eventually(lambda: page.evaluate("document.querySelector('#actors').hidden"))
    assert page.errors == []


def test_the_page_and_status_count_the_tasks_that_wait(page, cluster):
    def parent():
        forever = (
            treadle.get_client().options(workers="w1").submit(lambda: threading.Event().wait())
        )
        return forever.result()

    with cluster.connect("nesting") as client:
        future = client.options(workers="w0").submit(parent)
        await_text(page, "#workers", "1 (1 waiting)")
        assert " 1 (1 waiting) " in cluster.treadle("status")
        counts = {worker["name"]: worker["waiting_count"] for worker in cluster.status()["workers"]}
        assert counts == {"w0": 1, "w1": 0}
        future.cancel()
    assert page.errors == []
