"""Convolutional networks on a plane through three images, against torch's own forward pass."""

import time

import torch
from torch import nn

import pspace
from benchmarks.measure import SEED, best_of, report
from pspace.support.blas import one_thread


class Residual(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        step = after // before
        self.branch = nn.Sequential(*normalized(before, after, 3, step), nn.ReLU(), *normalized(after, after, 3, 1))
        self.shortcut = nn.Sequential(*normalized(before, after, 1, step) if step > 1 else [])

    def forward(self, x):
        return torch.relu(self.shortcut(x) + self.branch(x))


def normalized(before, after, size, step):
    return nn.Conv2d(before, after, size, step, padding=size // 2, bias=False), nn.BatchNorm2d(after)


def resnet(widths, blocks):
    layers, before = [*normalized(3, widths[0], 3, 1), nn.ReLU()], widths[0]
    for width in (width for width in widths for _ in range(blocks)):
        layers.append(Residual(before, before := width))
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(before, 10)]


def pooled(before, stages, size):
    layers = []
    for stage in stages:
        for width in stage:
            layers += [nn.Conv2d(before, before := width, size, padding=size // 2), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return [*layers, nn.Flatten()]


def models():
    """Each with the shape of an image, and the side of a patch that has some thousands of regions."""
    dense = [nn.Linear(784, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    yield "LeNet-5", [*pooled(1, [[6], [16]], 5), *dense], (1, 28, 28), 1 / 16
    yield "ResNet-20", resnet([16, 32, 64], 3), (3, 32, 32), 1 / 512
    stages = [[64], [128], [256, 256], [512, 512], [512, 512]]
    yield "VGG-11", [*pooled(3, stages, 3), nn.Linear(512, 10)], (3, 32, 32), 1 / 1024
    yield "ResNet-18", resnet([64, 128, 256, 512], 2), (3, 32, 32), 1 / 2048


def run():
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    for name, layers, shape, side in models():
        with torch.no_grad(), one_thread():
            measure(name, nn.Sequential(*layers).eval(), torch.randint(256, (3, *shape)) / 256, side)


def measure(name, model, images, side):
    for weights in (each for each in model.parameters() if each.ndim > 1):
        nn.init.kaiming_normal_(weights)
    loading, network = best_of(1, lambda: pspace.load(model, input_shape=images.shape[1:]))
    report(f"{name}: seconds to load", loading, detail=f"{network.neurons:,} neurons")
    settings = {"jobs": 1, "checkpoint": False, "engine": "compiled"}
    pspace.count(pspace.Network.from_layers([([[1, 1]], [0]), ([[1]], [0])]), domain=pspace.box([(-1, 1)]), **settings)
    began = time.perf_counter()
    regions = pspace.count(network, domain=pspace.through(images, [(0, side)]), **settings).counts["proper"]
    seconds, model, images = time.perf_counter() - began, model.double(), images.double()
    one_pass, _ = best_of(10, lambda: model(images))
    detail = f"{regions:,} regions in {seconds:.2g} s"
    report(f"{name}: forward passes for each region", seconds / regions / one_pass, at_most=1, detail=detail)
    plane = pspace.through(images, [(0, side)])
    seconds, _ = best_of(1, lambda: pspace.count(network, "closed-connected", domain=plane, **settings))
    report(f"{name}: the same for closed-connected", seconds / regions / one_pass, at_most=1)
