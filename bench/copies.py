"""copies.py DEVICE

A Python task gets its own copies of its inputs, its arguments and its function. This times that
for a large input, a large argument, and a function that refers to a large table. DEVICE is "cpu"
for NumPy, or a GPU's index for CuPy.
"""

import sys
from importlib import import_module

from timing import print_times, time_rounds

import treadle

SIZE = 300_000_000
REPEATS = 7
TABLE = {f"key {number}": number for number in range(100_000)}
LOOKUPS = 300


def look_up(number: int) -> int:
    return TABLE[f"key {number}"]


def main(device: str) -> None:
    array = import_module("numpy" if device == "cpu" else "cupy").ones(SIZE // 8)
    total = type(array).sum
    with treadle.LocalCluster(1, device) as cluster, treadle.Client(cluster) as client:
        scattered = client.scatter(array)
        no_copies = client.options(copy_inputs=False)
        for name, action in {
            "the sum of an input": lambda: client.submit(total, scattered).result(),
            "with copy_inputs=False": lambda: no_copies.submit(total, scattered).result(),
            "the sum of an argument": lambda: client.submit(total, array).result(),
            "with scatter": lambda: client.submit(total, client.scatter(array)).result(),
            "look-ups in a table": lambda: client.gather(client.map(look_up, range(LOOKUPS))),
        }.items():
            print_times(name, time_rounds(action, REPEATS))


if __name__ == "__main__":
    main(sys.argv[1])
