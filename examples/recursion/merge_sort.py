"""Sorts an array by divide and conquer, on a cluster of one worker.

Each task submits its two halves, and waits for them. It gives up its turn meanwhile, so the one
worker can run them. It needs NumPy.
"""

import numpy as np

import treadle

LEAF_SIZE = 50_000


def merge(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.insert(left, np.searchsorted(left, right), right)


def sort(numbers: np.ndarray) -> np.ndarray:
    if len(numbers) <= LEAF_SIZE:
        return np.sort(numbers)
    client = treadle.get_client()
    halves = [client.submit(sort, half) for half in np.array_split(numbers, 2)]
    return merge(*client.gather(halves))


if __name__ == "__main__":
    numbers = np.random.default_rng(1).integers(1 << 40, size=32 * LEAF_SIZE)
    with treadle.LocalCluster(workers=1) as cluster, treadle.Client(cluster) as client:
        result = client.submit(sort, numbers).result()
    np.testing.assert_array_equal(result, np.sort(numbers))
    print(f"sorted {len(result):,} numbers")
