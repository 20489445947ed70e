"""Train a 1-D network in PyTorch on synthetic heartbeats. Writes beats.onnx and beats.npz."""

import numpy as np
import torch
from torch import nn

LENGTH = 64


def beats(count, seed):
    """Synthetic beats (n, 1, LENGTH). One in five, class 1, is wide and has an inverted tail."""
    rng = np.random.default_rng(seed)
    y = (np.arange(count) % 5 == 0).astype(np.int64)
    time = np.arange(LENGTH) - rng.uniform(20, 30, (count, 1))
    width = rng.normal(2 + 1.5 * y, 0.4)[:, None]
    tail = rng.normal(0.2 - 0.35 * y, 0.12)[:, None]
    x = np.exp(-((time / width) ** 2)) + tail * np.exp(-(((time - 20) / 6) ** 2))
    return (x + rng.normal(0, 0.08, x.shape))[:, None].astype(np.float32), y


def main():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv1d(1, 6, 5, stride=2, padding=2),
        nn.BatchNorm1d(6),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Conv1d(6, 8, 3, padding=2, dilation=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(8, 2),
    )
    x, y = map(torch.from_numpy, beats(1000, seed=0))
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(120):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    torch.onnx.export(model.eval(), (x[:1],), "beats.onnx", dynamo=False)
    x, y = beats(150, seed=1)
    np.savez_compressed("beats.npz", x=x, y=y)


if __name__ == "__main__":
    main()
