"""The networks that sqnet trains from scratch, with random starting weights."""

from collections.abc import Sequence

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.network import INPUT, Graph, Node
from sqnet.graph.ops import Add, Linear, MeanPool, Mul, Shape, Window

CNNS = ("faa-cnn", "faa-cnn-no-fusion", "faa-cnn-no-attention", "base-cnn")
ARCHITECTURES = ("mlp", *CNNS, "threshold")
ACTIVATIONS = {kind: Activation(kind) for kind in ("sqish", "logsqnl", "relu")}
SIGMOID = Activation("sigmoid")
#: The paper gives no slope; this one is a shift.
LEAKY_RELU = Activation("leaky_relu", 1 / 8)
CONV_CHANNELS = (8, 16, 32)
#: The last layer starts small, so that the first predictions are near even.
HEAD_GAIN = 0.1


class _Builder:
    """Collects nodes. Each layer starts by keeping the variance of its input."""

    def __init__(self, shape: Shape, seed: int) -> None:
        self.nodes: list[Node] = []
        self._shapes = {INPUT: shape}
        self._rng = np.random.default_rng(seed)

    def add(self, node: Node) -> str:
        self._shapes[node.name] = node.op.shape(*(self._shapes[name] for name in node.inputs))
        self.nodes.append(node)
        return node.name

    def linear(
        self,
        name: str,
        source: str,
        outputs: int,
        activation: Activation | None = None,
        *,
        window: Window | None = None,
        gain: float = 1,
    ) -> str:
        window, inputs = window or Window(), self._shapes[source].channels
        deviation = gain / np.sqrt(window.area * inputs)
        weight = self._rng.normal(0, deviation, (*window.kernel, inputs, outputs))
        return self.add(
            Node(name, Linear(weight, np.zeros(outputs), window), (source,), activation)
        )


def mlp(
    shape: Shape, hidden: Sequence[int], activation: str, head: Activation, outputs: int, seed: int
) -> Graph[Node]:
    """Dense layers; the first one flattens an image."""
    net, source, window = _Builder(shape, seed), INPUT, Window(shape[:2])
    for number, width in enumerate(hidden, 1):
        source = net.linear(f"dense{number}", source, width, ACTIVATIONS[activation], window=window)
        window = Window()
    net.linear(f"dense{len(hidden) + 1}", source, outputs, head, window=window)
    return Graph(shape, tuple(net.nodes))


def cnn(name: str, shape: Shape, classes: int, seed: int) -> Graph[Node]:
    """FAA-CNN or a companion. Two classes share one sigmoid; more have a score each."""
    net, width = _Builder(shape, seed), CONV_CHANNELS[-1]
    activation = LEAKY_RELU if name == "base-cnn" else ACTIVATIONS["relu"]
    maps = [INPUT]
    for number, channels in enumerate(CONV_CHANNELS, 1):
        maps.append(
            net.linear(f"conv{number}", maps[-1], channels, activation, window=Window.same(3))
        )
    features = maps[-1]
    if name in ("faa-cnn", "faa-cnn-no-attention"):
        # Each branch brings a third of the sum's variance.
        first, second = (net.linear(f"proj{i}", maps[i], width, gain=3**-0.5) for i in (1, 2))
        partial = net.add(Node("add", Add(), (first, second)))
        third = net.linear("proj3", maps[3], width, gain=3**-0.5)
        features = net.add(Node("fusion", Add(), (partial, third)))
    if name in ("faa-cnn", "faa-cnn-no-fusion"):
        attention = net.linear("attention", features, width, SIGMOID)
        features = net.add(Node("gate", Mul(), (features, attention)))
    pool = net.add(Node("pool", MeanPool(Window(shape[:2]), shape.pixels), (features,)))
    outputs, head = (1, SIGMOID) if classes == 2 else (classes, None)
    net.linear("head", pool, outputs, head, gain=HEAD_GAIN)
    return Graph(shape, tuple(net.nodes))
