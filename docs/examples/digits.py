"""Train a digit classifier of shape 784-11-11-10, with ReLU on its outputs, and count its regions among all images.

The data is the test set of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, from the UCI
Machine Learning Repository, as scikit-learn bundles it. Its images of 8 by 8 pixels are scaled up to 28 by 28.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn

import pspace

EPOCHS, HELD_OUT = 40, 300
GREY = 0.5  # images are centred on this for training, and the first layer then takes the shift in


def trained(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    digits = load_digits()
    small, labels = torch.tensor(digits.images / 16, dtype=torch.float32), torch.tensor(digits.target)
    images = nn.functional.interpolate(small[:, None], size=28, mode="bilinear").flatten(1)
    model = nn.Sequential(nn.Linear(784, 11), nn.ReLU(), nn.Linear(11, 11), nn.ReLU(), nn.Linear(11, 10), nn.ReLU())
    for layer in model[::2]:
        nn.init.constant_(layer.bias, 0.5)  # a ReLU that starts off may never learn
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    for _ in range(EPOCHS):
        for batch in (HELD_OUT + torch.randperm(len(images) - HELD_OUT)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch] - GREY), labels[batch]).backward()
            optimizer.step()
    model[0].bias.data -= GREY * model[0].weight.data.sum(1)
    right = model(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]
    print(f"accuracy on {HELD_OUT} other images: {right.float().mean():.0%}")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--jobs", type=int, help="by default, one worker for each core")
    parser.add_argument("--time-limit", type=float, help="seconds after which to stop with a lower bound")
    options = parser.parse_args()

    network, all_images = pspace.load(trained(options.seed), input_shape=(784,)), pspace.box([(0, 1)])
    likely = pspace.estimate(network, domain=all_images, jobs=options.jobs)
    print(f"estimate: {likely.regions:.2g} regions, in {likely.seconds:.0f} s on {likely.jobs} workers")
    result = pspace.count(network, domain=all_images, jobs=options.jobs, time_limit=options.time_limit)
    found = f"exactly {result.counts['proper']:,}" if result.complete else f"at least {result.bounds['proper'][0]:,}"
    print(f"count: {found} regions, in {result.seconds:.0f} s")


if __name__ == "__main__":
    main()
