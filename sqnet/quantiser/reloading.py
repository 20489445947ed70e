"""A retrained model in the formats of hardware that already exists."""

from dataclasses import replace
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.graph.activations import Activation
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Constant, Copy, Linear, Mul, Op, Window
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import QuantGraph
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import Quantisation, quantise
from sqnet.quantiser.rewriting import shift_only_means
from sqnet.quantiser.widths import Formats, Widths
from sqnet.support.progress import log


def matched(design: Design, model: Model) -> Model:
    """``model`` with the design's layer names, if it has the design's layers."""
    built = design.graph
    if isinstance(design.model.graph, QuantGraph) and not isinstance(model.graph, QuantGraph):
        raise InputError(
            "the design has the grids of a model that came quantised, which a float model cannot "
            "take; give one that is quantised on those grids, or generate a design for this one"
        )
    graph = model.graph if isinstance(model.graph, QuantGraph) else shift_only_means(model.graph)
    if len(graph.nodes) < len(built.nodes) and not isinstance(graph, QuantGraph):
        graph = _with_gates(graph)
    if len(graph.nodes) != len(built.nodes):
        raise InputError(f"the model has {len(graph.nodes)} layers, the design {len(built.nodes)}")
    _check_input(built, graph)
    pairs = list(zip(graph.nodes, built.nodes, strict=True))
    names = {INPUT: INPUT} | {node.name: layer.name for node, layer in pairs}
    nodes = []
    for node, layer in pairs:
        inputs = tuple(names[name] for name in node.inputs)
        nodes.append(replace(node, name=layer.name, inputs=inputs, op=_as_built(node.op, layer.op)))
        aspects = {
            "shape": (graph.shapes[node.name], built.shapes[layer.name]),
            "activation": (node.activation, layer.activation),
            "operator": (_structure(nodes[-1].op), _structure(layer.op)),
            "inputs": (inputs, layer.inputs),
        }
        for aspect, (ours, theirs) in aspects.items():
            if ours != theirs:
                raise InputError(
                    f"layer {node.name!r} has {aspect} {_said(ours)}, and the design's has "
                    f"{_said(theirs)}"
                )
    return replace(model, graph=replace(graph, nodes=tuple(nodes)))


def reload(design: Design, model: Model, dataset: Dataset | None, seed: int) -> Quantisation:
    """A `matched` model in the design's formats. One that they do not suit is refused."""
    built = design.graph
    model = _deciding_as(design.model, model)
    if isinstance(model.graph, QuantGraph):
        result = Quantisation(_in_words(built, model.graph), model)
    else:
        result = quantise(calibrate(model, dataset, seed), Widths(formats=Formats.of(built)))
    if not result.acceptable:
        clips = [f"{n}'s weights {share:.1%}" for n, share in result.parameter_clipping.items()]
        clips += [f"{n}'s values {share:.1%}" for n, share in result.clipping.items() if share]
        raise CheckError(
            f"the model does not suit this design's formats: in them it {result.comparison}. "
            f"The error arises mostly at {result.culprit!r}; clipped: "
            f"{', '.join(clips) or 'nothing'}. Generate a design for it instead"
        )
    graph = _padded(built, result.graph)
    assert design.weight_map
    design.weight_map.check(built, graph)
    return replace(result, graph=graph)


def _deciding_as(built: Model, model: Model) -> Model:
    """``model`` with the threshold that the hardware has."""
    kind = built.graph.kind
    moved = set(model.labels) == set(built.labels) and model.labels != built.labels
    if moved and kind.margin and isinstance(kind, Classes):
        raise InputError(
            f"the design's threshold is for the classes {','.join(built.labels)} in that order, "
            f"and the model has {','.join(model.labels)}; generate a design for it instead"
        )
    if moved:
        log.warning("The outputs are now %s, in that order", ", ".join(model.labels))
    if kind.margin:
        log.info("The hardware keeps the threshold that it was generated with")
    return replace(model, graph=replace(model.graph, kind=kind))


def _in_words(built: QuantGraph, graph: QuantGraph) -> QuantGraph:
    """A graph that came quantised, with its parameters in ``built``'s words where those are longer.

    An importer may size a format to the codes that it holds, which retraining changes.
    """

    def lengthened(ours: Format | None, theirs: Format | None) -> Format | None:
        if not (ours and theirs and theirs.min <= ours.min and ours.max <= theirs.max):
            return ours
        return replace(ours, bits=theirs.bits, signed=theirs.signed)

    layers = [
        replace(
            layer,
            weight_format=lengthened(layer.weight_format, wired.weight_format),
            bias_format=lengthened(layer.bias_format, wired.bias_format),
        )
        for layer, wired in zip(graph.nodes, built.nodes, strict=True)
    ]
    return replace(graph, nodes=tuple(layers))


def _check_input(built: QuantGraph, graph: Graph[Node]) -> None:
    fewer = (
        graph.is_dense
        and built.is_dense
        and graph.input_shape.channels < built.input_shape.channels
        and all(isinstance(n.op, Linear) and n.op.groups == 1 for n in graph.consumers(INPUT))
    )
    if graph.input_shape != built.input_shape and not fewer:
        raise InputError(
            f"the model's input is {graph.input_shape}, the design's {built.input_shape}"
        )


def _said(aspect: Any) -> str:
    if not isinstance(aspect, Activation):
        return str(aspect or "none")
    if aspect.slope:
        return f"{aspect.name} with slope {np.round(aspect.slope, 4)}"
    return aspect.name if aspect.ceiling is None else f"{aspect.name} up to {aspect.ceiling:g}"


def _structure(op: Op) -> Any:
    """An operator without its numbers."""
    if isinstance(op, Linear):
        return f"{op.window} in {op.groups} groups"
    return "a constant" if isinstance(op, Constant) else op


def _with_gates(graph: Graph[Node]) -> Graph[Node]:
    """Each SiLU as a sigmoid and a product, which is how designs of format 1 have it."""
    nodes = []
    for node in graph.nodes:
        if not (node.activation and node.activation.name == "silu"):
            nodes.append(node)
            continue
        source, gate = f"{node.name} sum", f"{node.name} gate"
        if isinstance(node.op, Copy):
            source = node.inputs[0]
        else:
            nodes.append(replace(node, name=source, activation=None))
        nodes.append(Node(gate, Copy(), (source,), Activation("sigmoid")))
        nodes.append(Node(node.name, Mul(), (source, gate)))
    return replace(graph, nodes=tuple(nodes))


def _as_built(op: Op, built: Op) -> Op:
    """A grouped or dilated kernel as a full one with zeros, where the hardware has a full one."""
    if not (isinstance(op, Linear) and isinstance(built, Linear) and built.groups == 1):
        return op
    full = Window(op.window.extent, op.window.stride, op.window.pads)
    if built.window != full:
        return op
    (down, across), inputs, outputs = op.window.dilation, op.weight.shape[2], len(op.bias)
    weight = np.zeros((*full.kernel, inputs * op.groups, outputs), op.weight.dtype)
    for group, run in enumerate(np.split(np.arange(outputs), op.groups)):
        weight[::down, ::across, group * inputs : (group + 1) * inputs, run] = op.weight[..., run]
    return Linear(weight, op.bias, full)


def _padded(built: QuantGraph, graph: QuantGraph) -> QuantGraph:
    """The quantised graph with zero weights for the design's inputs that the model lacks."""
    shape = built.input_shape
    spare = ((0, 0), (0, 0), (0, shape.channels - graph.input_shape.channels), (0, 0))
    layers = [
        replace(layer, op=replace(layer.op, weight=np.pad(layer.op.weight, spare)))
        if isinstance(layer.op, Linear) and layer.inputs == (INPUT,)
        else layer
        for layer in graph.nodes
    ]
    return replace(graph, input_shape=shape, nodes=tuple(layers))
