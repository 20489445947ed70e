"""A few samples with their feature, attention and output maps, from the fixed-point model."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from PIL import Image

from sqnet.data.dataset import Dataset
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.graph.ops import Linear, Mul
from sqnet.graph.quantised import QuantGraph
from sqnet.reports import html

#: How many samples, layers and channels are shown, and the longest side of a map.
SAMPLES, LAYERS, CHANNELS, SIDE = 3, 4, 7, 256


@dataclass(frozen=True)
class Picture:
    image: Markup
    caption: str
    #: The colour map and the values at its ends. A signal is a line with an axis, and has none.
    key: tuple[Markup, str, str] | None = None


@dataclass(frozen=True)
class Strip:
    title: str
    pictures: list[Picture]


@dataclass(frozen=True)
class Example:
    title: str
    strips: list[Strip]


def examples(
    design: Design, dataset: Dataset, rows: np.ndarray, names: Sequence[str]
) -> list[Example]:
    """The first samples, of each class where there are classes: none is picked for its looks."""
    if design.graph.input_shape.pixels == design.graph.output_shape.pixels == 1:
        return []
    if dataset.target == "classes":
        rows = rows[np.unique(dataset.truth(rows), return_index=True)[1]]
    return [
        _example(design, dataset, row, number, names)
        for number, row in enumerate(rows[:SAMPLES], 1)
    ]


def gates(graph: QuantGraph) -> list[str]:
    """The tensors that weigh each pixel of another by a value from 0 to 1."""
    return [
        node.name
        for node in graph.nodes
        if node.activation
        and node.activation.kind in ("sigmoid", "logsqnl")
        and graph.shapes[node.name].pixels > 1
        and any(isinstance(user.op, Mul) for user in graph.consumers(node.name))
    ]


def _example(
    design: Design, dataset: Dataset, row: int, number: int, names: Sequence[str]
) -> Example:
    graph, raw, truth = design.graph, dataset.samples([row]), dataset.truth(np.array([row]))[0]
    codes = fixed.encode(design.model.standardise(raw), graph.input_format, graph.rounding)
    tensors = {node.name: node.out.decode(out[0]) for node, _, out in fixed.trace(graph, codes)}

    strips = []
    if graph.input_shape.pixels > 1:
        first = [_picture(raw[0].mean(axis=-1), "gray", "The input image", "input")]
        first += [
            _picture(tensors[name].mean(axis=-1), "inferno", f"Attention map of {name}", name)
            for name in gates(graph)
        ]
        title = "Input and attention" if first[1:] else "Input"
        strips.append(Strip(f"{title}, as a mean over channels", first))
    if graph.output_shape.pixels > 1:
        strips.append(_strip("Truth", truth.reshape(graph.output_shape), varied=False))
        strips.append(_strip("Result", tensors[graph.output.name], varied=False))

    inner = [n for n in graph.nodes[:-1] if graph.shapes[n.name].pixels > 1]
    inner = [n for n in inner if n.name not in gates(graph)]
    shown = [n for n in inner if n.activation or isinstance(n.op, Mul)]
    for node in (shown or [n for n in inner if isinstance(n.op, Linear)])[:LAYERS]:
        strips.append(_strip(node.name, tensors[node.name], varied=True))

    title, decided = f"Sample {number}", fixed.run(graph, codes)[0][0]
    if dataset.target == "classes":
        title += f": truly {names[truth]}, and classified as {names[decided]}"
    elif dataset.target == "labels":
        true, given = (", ".join(np.compress(marks, names)) or "none" for marks in (truth, decided))
        title += f": truly {true}, and labelled {given}"
    return Example(title, strips)


def _strip(name: str, maps: np.ndarray, *, varied: bool) -> Strip:
    """The first channels of ``maps``, or the most ``varied``."""
    channels = np.arange(maps.shape[-1])
    if varied:
        channels = np.argsort(-maps.std(axis=(0, 1)), kind="stable")
    pictures = [
        _picture(maps[..., c], "viridis", f"Channel {c} of {name}", f"channel {c}")
        for c in np.sort(channels[:CHANNELS])
    ]
    return Strip(f"{name}, {'×'.join(map(str, maps.shape))}", pictures)


def _picture(values: np.ndarray, colours: str, alt: str, caption: str) -> Picture:
    """A map stretched between its own least and greatest values, or a signal as a line."""
    values = values.astype(np.float64)
    if len(values) == 1:
        line = html.chart(lambda figure: figure.subplots().plot(values[0], lw=1), alt, (2.4, 1.4))
        return Picture(line, caption)
    ramp = _coloured(np.linspace(0, 1, 64)[None], colours, "Colour key")
    levels = (values - values.min()) / (np.ptp(values) or 1)
    key = ramp, f"{values.min():.3g}", f"{values.max():.3g}"
    return Picture(_coloured(levels, colours, alt), caption, key)


def _coloured(levels: np.ndarray, colours: str, alt: str) -> Markup:
    image = Image.fromarray((levels * 255).round().astype(np.uint8))
    image.thumbnail((SIDE, SIDE))
    image.putpalette(html.palette(colours))
    image.save(png := io.BytesIO(), "PNG")
    return html.embed(png.getvalue(), "png", alt)
