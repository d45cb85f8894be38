"""screenshots.py FOLDER

Saves pictures of the dashboard in FOLDER: idle, busy, and after a worker's death.
"""

import sys
import time
from pathlib import Path

import numpy as np
from browser import Browser
from cluster import Cluster, eventually

WORKERS = 6
SWEEP = [
    {"name": "prepare", "run": "sleep 0.$((3 + shard % 5))", "for_each": {"shard": "1..12"}},
    {
        "name": "train",
        "after": ["prepare"],
        "for_each": {"seed": "1..60"},
        "run": "sleep $((1 + seed % 3)).$((seed % 7)); [ $seed != 4 ]",
    },
    {"name": "report", "after": ["train"], "run": "true"},
]


def load(index):
    time.sleep(0.15 + index % 4 * 0.05)
    return np.full(3 << 20, index, "float64")


def blend(left, right):
    time.sleep(0.3)
    return left + right


def score(block):
    time.sleep(0.1)
    return float(block.sum())


def main(folder):
    with Cluster(TREADLE_TRANSPORT="auto") as cluster, Browser(height=900) as browser:
        flags = "--memory-limit", "256MiB", "--host-limit", "128MiB"
        workers = [cluster.add_worker(f"w{index}", *flags) for index in range(WORKERS)]
        cluster.await_workers(WORKERS)
        browser.open(cluster.url)
        eventually(lambda: len(browser.texts("#workers tbody tr")) == WORKERS)
        browser.screenshot(folder / "idle.png")

        with cluster.connect("pipeline") as client:
            blocks = client.map(load, range(72))
            pairs = client.map(blend, blocks * 3, blocks[::-1] + blocks[7:] * 3)
            scores = client.map(score, pairs)
            del pairs
            eventually(lambda: sum(future.done() for future in scores) > 60)
            cluster.submit("sweep", *SWEEP)
            eventually(lambda: "train" in browser.text("#incidents"))
            time.sleep(12)  # lets the timeline fill up
            browser.screenshot(folder / "busy.png")

            workers[2].kill()
            eventually(lambda: "lost" in browser.text("#workers"))
            time.sleep(4)
            browser.screenshot(folder / "death.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
