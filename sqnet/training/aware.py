"""Quantisation-aware training: fine-tuning any graph, and the lean MLP."""

from dataclasses import replace

from sqnet.data.dataset import Dataset, spaced
from sqnet.golden.comparison import compare
from sqnet.graph.activations import Activation
from sqnet.graph.formats import Format
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.ops import Constant, Linear
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import Formats, LayerFormats, Widths
from sqnet.running import run_fixed, run_float
from sqnet.support.progress import log
from sqnet.training.checkpoints import Checkpoints
from sqnet.training.fitting import fit, without_formats
from sqnet.training.objective import FixedPoint
from sqnet.training.recipes import Recipe

LEAN_BITS = 4
#: A lean score, and the logit that it is looked up from: one small table.
LEAN_SCORE, LEAN_LOGIT = Format(4, 4, signed=False), Format(4, 0)


def fine_tune(
    model: Model,
    dataset: Dataset,
    recipe: Recipe,
    widths: Widths,
    seed: int,
    checkpoints: Checkpoints | None,
) -> Model:
    """Train on from ``model`` in the formats that ``widths`` give it, and record those formats."""
    start = quantise(calibrate(model, dataset, seed), widths)
    graph = start.graph
    layers = tuple(map(with_floats, graph.nodes))
    info = replace(
        start.model.info, formats=Formats.of(graph, rescale=False, correct=False).table()
    )
    model = replace(start.model, graph=Graph(graph.input_shape, layers, graph.kind), info=info)
    fixed = FixedPoint(graph.input_format, graph.rounding)
    teacher = start.model if recipe.distil else None
    tuned = fit(
        model, dataset, recipe, seed=seed, fixed=fixed, teacher=teacher, checkpoints=checkpoints
    )
    if teacher and not recipe.area_cost:
        # Coarse weights flip between neighbouring codes to the last, and may stop in a bad place.
        trained = quantise(calibrate(tuned, dataset, seed)).graph
        before, after = (_error(teacher, fixed_graph, dataset) for fixed_graph in (graph, trained))
        log.info("Mean error against float: %.4f before, %.4f after", before, after)
        if after > before:
            log.info("Training did not help, so the weights are kept as they were rounded")
            return replace(tuned, graph=without_formats(graph, layers))
    return tuned


def _error(teacher: Model, graph: QuantGraph, dataset: Dataset) -> float:
    rows = spaced(dataset.rows("train"), dataset.shape)
    expected, got = run_float(teacher, dataset, rows), run_fixed(teacher, graph, dataset, rows)
    return compare(teacher, expected, got).mean_error


def lean_widths(graph: Graph[Node], widths: Widths) -> Widths:
    """Formats of a few bits for an MLP with standardised inputs, unless ``widths`` has formats.

    The binary points are set, not calibrated: so few bits are better spent on the values near the
    decision boundary, and training makes up for those that saturate.
    """
    if widths.formats is not None:
        return widths
    weights, values = widths.weight_bits or LEAN_BITS, widths.act_bits or LEAN_BITS
    inputs = widths.input_bits or values
    layers = {}
    for node in graph.nodes[:-1]:
        relu = node.activation == Activation("relu")
        out = Format(values, values - 2, signed=False) if relu else values + 1
        layers[node.name] = LayerFormats(
            Format(weights, weights - 1), None, None if relu else out, out
        )
    head = Format(weights, weights - (3 if layers else 2))
    layers[graph.output.name] = LayerFormats(head, None, LEAN_LOGIT, LEAN_SCORE)
    formats = Formats(rescale=False, correct=False, input=Format(inputs, inputs - 2), layers=layers)
    return Widths(formats=formats)


def with_floats(layer: Layer) -> Layer:
    """``layer`` with the values of its parameters in place of their codes."""
    if isinstance(layer.op, Constant):
        return replace(layer, op=Constant(layer.op.values * layer.out.step))
    if not (isinstance(op := layer.op, Linear) and layer.weight_format and layer.bias_format):
        return layer
    weight, bias = op.weight * layer.weight_format.step, op.bias * layer.bias_format.step
    return replace(layer, op=replace(op, weight=weight, bias=bias))
