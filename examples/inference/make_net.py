"""Writes a seeded ResNet to a file: in half precision on the GPU, if there is one.

It needs no download. Random weights alone would give nearly every image one label, or leave labels
to rounding. So this measures the batch norms' statistics on sample images, and fits the last layer
to their tints.
"""

import argparse
import io

import numpy as np
import torch
import torchvision
from make_images import TINTS, draw
from pipeline import decode

SAMPLES_PER_TINT = 8
SEED = 1 << 40  # which no image of make_images.py has
BRANCH_WEIGHT = 0.1  # stronger residual branches would amplify rounding errors
RIDGE = 0.01  # as a part of the features' variance. It keeps the last layer's weights small.


def draw_samples():
    """Returns some images as the network would get them, and their tints."""
    random = np.random.default_rng(SEED)
    tints = list(range(len(TINTS))) * SAMPLES_PER_TINT
    files = [io.BytesIO() for _ in tints]
    for tint, file in zip(tints, files, strict=True):
        draw(tint, random).save(file, "JPEG", quality=90)
    return torch.as_tensor(decode(files)).permute(0, 3, 1, 2) / 255, torch.tensor(tints)


def calibrate_batch_norms(net, images):
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1  # so that one batch sets its statistics
            if not module.weight.any():  # it ends a residual branch
                module.weight.fill_(BRANCH_WEIGHT)
    net.train()(images[: 2 * len(TINTS)])
    net.eval()


def fit_last_layer(net, images, tints):
    """Fits it by ridge regression, so that an image scores 1 for its tint and 0 for the rest."""
    layer, net.fc = net.fc, torch.nn.Identity()
    features = torch.cat([net(batch) for batch in images.split(32)]).cpu().double()
    scores = torch.nn.functional.one_hot(tints, layer.out_features).double()
    centred = features - features.mean(0)
    gram = centred @ centred.T
    gram += RIDGE * gram.diagonal().mean() * torch.eye(len(gram))
    weight = centred.T @ torch.linalg.solve(gram, scores - scores.mean(0))
    layer.weight.copy_(weight.T)
    layer.bias.copy_(scores.mean(0) - features.mean(0) @ weight)
    net.fc = layer


def make_net(file, name):
    device, dtype = ("cuda", torch.half) if torch.cuda.is_available() else ("cpu", torch.float)
    torch.manual_seed(SEED)
    net = torchvision.models.get_model(name, zero_init_residual=True).requires_grad_(False)
    net.to(device, memory_format=torch.channels_last)
    images, tints = draw_samples()
    images = images.to(device)
    calibrate_batch_norms(net, images)
    fit_last_layer(net, images, tints)
    torch.save(net.to(dtype), file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--name", default="resnet50", help="of a ResNet; default: %(default)s")
    make_net(**vars(parser.parse_args()))
