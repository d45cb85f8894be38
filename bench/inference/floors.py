"""The parts that use no scheduler: making the files, the right labels, and the hardware's rates."""

import multiprocessing
import os
import time
from collections import deque
from typing import Any

from make_images import make_images
from pipeline import classify, decode, in_batches
from timing import seconds_for

import treadle
from inference.workload import BATCH_SIZE, CORES, Workload

MODEL_BATCHES = 100  # the most that a round of the model's loop runs; its rate is scaled


def prepare(work: Workload) -> None:
    """The labels are from the loop of examples/inference/plain.py, on batches decoded ahead."""
    make_images(work.image_folder, work.count)  # it forks, so it comes before PyTorch's threads
    size = sum(map(os.path.getsize, work.paths)) / work.count
    print(
        f"images: {work.count} of {size / 1000:.0f} kB, after {time.monotonic() - work.start:.1f} s"
    )
    with multiprocessing.Pool(CORES) as pool:
        batches = pool.map(decode, in_batches(work.paths), chunksize=1)

    import torch
    from make_net import make_net

    make_net(work.net_file, work.net_name)
    has_gpu = torch.cuda.is_available()
    work.record("device", "cuda" if has_gpu else "cpu")
    print(f"net: {work.net_name} on {torch.cuda.get_device_name() if has_gpu else 'the CPU'}")

    leads: list[Any] = []
    net = treadle.executor_state(
        work.net_file, lambda: torch.load(work.net_file, weights_only=False)
    )
    net.register_forward_hook(lambda _, __, scores: leads.append(-scores.topk(2).values.diff()))
    labels = [label for pixels in batches for label in classify(pixels, work.net_file)]
    work.record("labels", labels)
    print(
        f"labels: {len(set(labels))} kinds; each leads the next by {torch.cat(leads).min():.3f} or more"
    )


def model(work: Workload) -> None:
    """Times the net on pixels that are already on its device, with no wait between batches."""
    import torch

    net = torch.load(work.net_file, weights_only=False)
    pixels = torch.as_tensor(decode(work.paths[:BATCH_SIZE])).to(net.fc.bias.device)
    batch_count = min(work.count // len(pixels), MODEL_BATCHES)

    def run() -> object:
        images = (pixels.to(net.fc.bias).permute(0, 3, 1, 2) / 255 for _ in range(batch_count))
        return torch.cat([net(batch).argmax(1) for batch in images]).tolist()

    run()
    scale = work.count / (batch_count * len(pixels))
    work.report_warm("model", [seconds_for(run) * scale for _ in range(work.rounds)])


def decode_and_discard(paths: list[str]) -> float:
    """Returns the CPU time that it took."""
    start = time.process_time()
    decode(paths)
    return time.process_time() - start


def decoding(work: Workload) -> None:
    """Times a process on each core, which decodes batches and sends them nowhere."""
    cpu_seconds: list[float] = []
    with multiprocessing.Pool(CORES) as pool:
        deque(pool.imap(decode_and_discard, in_batches(work.paths[: 2 * CORES * BATCH_SIZE])), 0)

        def run() -> None:
            cpu_seconds.extend(pool.imap_unordered(decode_and_discard, in_batches(work.paths)))

        seconds = [seconds_for(run) for _ in range(work.rounds)]
    work.report_warm("decoding", seconds)
    each = sum(cpu_seconds) / (work.count * work.rounds)
    busy = sum(cpu_seconds) / (CORES * sum(seconds))
    print(f"cores' time: {each * 1e6:.0f} us an image, which keeps {CORES} cores {busy:.1%} busy")
