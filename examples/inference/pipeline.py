"""pipeline.py NET JPEG...

Prints a label for each JPEG file. The cores decode batches of images while the GPU labels earlier
ones. The pixels never come to this process, and their memory is bounded however many files there
are. README.md says how to make the files.
"""

import sys

import numpy as np
from PIL import Image

import treadle


def in_batches(paths, size=64):
    return (paths[start : start + size] for start in range(0, len(paths), size))


def decode(paths):
    return np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths])


def classify(pixels, net_file):
    import torch  # here, so that the processes that only decode do not load it

    net = treadle.executor_state(net_file, lambda: torch.load(net_file, weights_only=False))
    images = torch.as_tensor(pixels).to(net.fc.bias)  # with the net's device and precision
    return net(images.permute(0, 3, 1, 2) / 255).argmax(1).tolist()


def label(client, paths, net_file):
    pixels = client.options(device="cpu").imap(decode, in_batches(paths))
    return client.options(gpu_inputs="torch").imap(classify, pixels, net_file=net_file)


if __name__ == "__main__":
    with treadle.LocalCluster() as cluster, treadle.Client(cluster) as client:
        for labels in label(client, paths=sys.argv[2:], net_file=sys.argv[1]):
            print(*labels.result(), sep="\n")
