"""tinygrad, which generates its kernels: two steps of training a convolutional network, and a prefix sum."""

import numpy as np
from parts import print_results
from tinygrad import Tensor

RATE = 0.01


def random_tensor(*shape):
    return Tensor(np.random.default_rng(shape).standard_normal(shape, np.float32), device="CL")


def training():
    images, filters, weights = random_tensor(4, 1, 12, 12), random_tensor(4, 1, 3, 3), random_tensor(100, 10)
    losses = []
    for _ in range(2):
        features = images.conv2d(filters).relu().max_pool2d().flatten(1)
        loss = -(features @ weights).log_softmax().mean()
        filters_gradient, weights_gradient = loss.gradient(filters, weights)
        losses.append(f"{loss.item():.4f}")
        filters = (filters - RATE * filters_gradient).realize()
        weights = (weights - RATE * weights_gradient).realize()
    return " ".join(losses)


def prefix_sum():
    return f"{random_tensor(300).cumsum().numpy()[-1]:.3f}"


if __name__ == "__main__":
    print_results({"training": training, "prefix-sum": prefix_sum})
