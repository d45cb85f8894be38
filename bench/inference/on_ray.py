"""The same work with Ray Data.

Its usual form is a pool of actors for the net. Each job starts those anew, so that form gives the
cold figure. For the warm figure, the net stays loaded in the driver, which iterates over the
decoded batches. Neither form has to keep the batches in order.
"""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import ray
from make_images import path_of
from pipeline import classify, decode

from inference.workload import BATCH_SIZE, CORES, Workload

Batch = dict[str, Any]

BLOCK_SIZES = BATCH_SIZE, 4 * BATCH_SIZE  # in images


def decode_batch(batch: Batch, folder: str) -> Batch:
    return {"id": batch["id"], "pixels": decode([path_of(folder, n) for n in batch["id"]])}


class Classifier:
    def __init__(self, net_file: str, device: str) -> None:
        self.net_file, self.device = net_file, device

    def __call__(self, batch: Batch) -> Batch:
        import torch  # here, so that the processes that only decode do not load it

        pixels = torch.as_tensor(batch["pixels"]).to(self.device)
        return {"id": batch["id"], "label": np.array(classify(pixels, self.net_file))}


def in_order(batches: Iterable[Batch]) -> list[int]:
    rows = sorted(row for batch in batches for row in zip(batch["id"], batch["label"], strict=True))
    return [int(label) for _, label in rows]


def decoded(work: Workload, block_size: int) -> Any:
    numbers = ray.data.range(work.count, override_num_blocks=-(-work.count // block_size))
    keywords = {"folder": work.image_folder}
    return numbers.map_batches(decode_batch, batch_size=BATCH_SIZE, fn_kwargs=keywords)


def run_in_actor(work: Workload) -> list[int]:
    device = work.recall("device")
    labelled = decoded(work, BATCH_SIZE).map_batches(
        Classifier,
        fn_constructor_args=(work.net_file, device),
        batch_size=BATCH_SIZE,
        compute=ray.data.ActorPoolStrategy(size=1),
        num_cpus=0,
        num_gpus=int(device == "cuda"),
    )
    return in_order(labelled.iter_batches(batch_size=None))


def run_in_driver(work: Workload, classifier: Classifier, block_size: int) -> list[int]:
    batches = decoded(work, block_size).iter_batches(batch_size=None, prefetch_batches=4)
    return in_order(map(classifier, batches))


def rate(work: Workload) -> None:
    print(f"version: {ray.__version__}")
    with ray.init(num_cpus=CORES, include_dashboard=False, logging_level=logging.ERROR):
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        work.report_cold("Ray Data", partial(run_in_actor, work))

        classifier = Classifier(work.net_file, work.recall("device"))
        classifier(decode_batch({"id": range(min(BATCH_SIZE, work.count))}, work.image_folder))

        def time_round(block_size: int) -> float:
            return work.time_round(partial(run_in_driver, work, classifier, block_size))

        trials = {size: time_round(size) for size in BLOCK_SIZES}
        for size, seconds in trials.items():
            print(f"trial of blocks of {size}: {work.count / seconds:.0f} images/s")
        best = min(trials, key=trials.__getitem__)
        later = [time_round(best) for _ in range(work.rounds - 1)]
        work.report_warm("Ray Data", [trials[best], *later])
