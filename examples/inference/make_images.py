"""Fills a folder with JPEG files, on all the cores. An image depends only on its number.

The images are about as large as ImageNet's. Each shows random blotches and grain in one of 27
tints, and that tint is what make_net.py teaches the network to name.
"""

import argparse
import itertools
import multiprocessing
import os
from functools import cache, partial

import numpy as np
from PIL import Image, ImageChops

TINTS = np.array(list(itertools.product((60, 120, 180), repeat=3)))
SIZES = (500, 375), (375, 500), (500, 333)
GRAIN_SIDE = 1024
GRAIN_RANGE = 32


@cache
def grain():
    """Returns a large picture of noise. Cutting a piece from it is quicker than drawing anew."""
    shape = GRAIN_SIDE, GRAIN_SIDE
    noise = np.random.default_rng(0).integers(GRAIN_RANGE, size=shape, dtype=np.uint8)
    return Image.fromarray(noise).convert("RGB")


def draw(tint, random):
    width, height = SIZES[random.integers(len(SIZES))]
    colours = TINTS[tint] + random.integers(-40, 41, size=(16, 16, 3))
    blotches = Image.fromarray(colours.astype(np.uint8))
    blotches = blotches.resize((width, height), Image.Resampling.BILINEAR)
    left, top = random.integers(GRAIN_SIDE - max(width, height), size=2)
    return ImageChops.add(blotches, grain().crop((left, top, left + width, top + height)))


def path_of(folder, number):
    return os.path.join(folder, f"{number:08}.jpg")


def write(folder, number):
    random = np.random.default_rng(number)
    draw(random.integers(len(TINTS)), random).save(path_of(folder, number), quality=90)


def make_images(folder, count):
    os.makedirs(folder, exist_ok=True)
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(partial(write, folder), range(count))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--count", type=int, default=20_000, help="default: %(default)s")
    make_images(**vars(parser.parse_args()))
