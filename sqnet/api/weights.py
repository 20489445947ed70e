"""New weights for hardware that already exists."""

from dataclasses import replace
from typing import Any

import numpy as np

from sqnet.board.image import weights_image
from sqnet.data.loading import calibration_data
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import QuantGraph
from sqnet.importer.loading import load_model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import MIN_AGREEMENT, Quantisation, quantise
from sqnet.quantiser.rewriting import shift_only_means, undo
from sqnet.quantiser.widths import Formats, Widths
from sqnet.support.output import PathLike, write_file


def weights(
    design: Design | PathLike,
    model: Any,
    output: PathLike | None = None,
    *,
    data: Any = None,
    label: str | int | None = None,
    seed: int = 0,
) -> Quantisation:
    """Quantise a retrained ``model`` in ``design``'s formats, and write its weights image.

    The model has the design's layers; a dense one may have fewer inputs. The binary points are
    fixed in the hardware, so a model that they do not suit is refused.
    """
    design = Design.load(design)
    if design.weight_map is None:
        raise InputError(f"{design.folder} has constant weights; generate a new design instead")
    loaded = _fitted(design, _renamed(design, load_model(model)))
    calibration = calibrate(loaded, calibration_data(loaded, data, label, seed), seed)
    result = quantise(calibration, Widths(formats=Formats.of(design.graph)))
    if result.agreement < MIN_AGREEMENT:
        clips = [f"{n}'s weights {share:.1%}" for n, share in result.parameter_clipping.items()]
        clips += [f"{n}'s values {share:.1%}" for n, share in result.clipping.items() if share]
        raise CheckError(
            f"the model does not suit this design's formats: it agrees with float on "
            f"{result.agreement:.1%} of {result.samples} samples, under {MIN_AGREEMENT:.0%}. The "
            f"error arises mostly at {result.culprit!r}; clipped: {', '.join(clips) or 'nothing'}. "
            "Generate a design for it instead"
        )
    result = replace(result, graph=_padded(design, result.graph))
    if output is not None:
        write_file(output, weights_image(design, result.model, result.graph))
    return result


def _renamed(design: Design, model: Model) -> Model:
    """``model`` with the design's layer names, if it has the design's layers."""
    graph = shift_only_means(model.graph)
    _check_layers(design, graph)
    names = _names(design, graph)
    nodes = [
        replace(node, name=names[node.name], inputs=tuple(names[name] for name in node.inputs))
        for node in graph.nodes
    ]
    return replace(model, graph=Graph(graph.input_shape, tuple(nodes)))


def _fitted(design: Design, model: Model) -> Model:
    """Move what the first weights cannot hold into the scaler, which the host applies."""
    readers = design.graph.consumers(INPUT)
    if model.scale is None or not all(layer.weight_format for layer in readers):
        return model
    fills = [
        np.abs(node.op.weight).max(axis=(0, 1, 3)) / (fmt.max * fmt.step)
        for node, layer in zip(model.graph.consumers(INPUT), readers, strict=True)
        if isinstance(node.op, Linear) and (fmt := layer.weight_format)
    ]
    gain = np.maximum(np.max(fills, axis=0), 1)
    graph = replace(model.graph, nodes=tuple(undo(model.graph, INPUT, gain)))
    return replace(model, graph=graph, scale=model.scale * gain)


def _names(design: Design, graph: Graph[Node]) -> dict[str, str]:
    pairs = zip(graph.nodes, design.graph.nodes, strict=True)
    return {INPUT: INPUT} | {node.name: layer.name for node, layer in pairs}


def _check_layers(design: Design, graph: Graph[Node]) -> None:
    built = design.graph
    if len(graph.nodes) != len(built.nodes):
        raise InputError(f"the model has {len(graph.nodes)} layers, the design {len(built.nodes)}")
    fewer = (
        graph.is_dense
        and built.is_dense
        and graph.input_shape.channels < built.input_shape.channels
        and all(isinstance(node.op, Linear) for node in graph.consumers(INPUT))
    )
    if graph.input_shape != built.input_shape and not fewer:
        raise InputError(
            f"the model's input is {graph.input_shape}, the design's {built.input_shape}"
        )
    names = _names(design, graph)
    for node, layer in zip(graph.nodes, built.nodes, strict=True):
        aspects = {
            "shape": (str(graph.shapes[node.name]), str(built.shapes[layer.name])),
            "activation": (node.activation, layer.activation),
            "operator": [n.op.window if isinstance(n.op, Linear) else n.op for n in (node, layer)],
            "inputs": (tuple(names[name] for name in node.inputs), layer.inputs),
        }
        for aspect, (ours, theirs) in aspects.items():
            if ours != theirs:
                raise InputError(
                    f"layer {node.name!r} has {aspect} {ours}, and the design's has {theirs}"
                )


def _padded(design: Design, graph: QuantGraph) -> QuantGraph:
    """The quantised graph with zero weights for the design's inputs that the model lacks."""
    shape = design.graph.input_shape
    spare = ((0, 0), (0, 0), (0, shape.channels - graph.input_shape.channels), (0, 0))
    layers = [
        replace(layer, op=replace(layer.op, weight=np.pad(layer.op.weight, spare)))
        if isinstance(layer.op, Linear) and layer.inputs == (INPUT,)
        else layer
        for layer in graph.nodes
    ]
    return replace(graph, input_shape=shape, nodes=tuple(layers))
