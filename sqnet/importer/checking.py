"""Every imported model is run beside its source before anything is built from it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from scipy.special import softmax

from sqnet.driver.columns import from_array
from sqnet.golden import floating
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes
from sqnet.graph.reader import Reader
from sqnet.importer.limits import check_size

#: Large images take two samples: they already try every weight thousands of times.
_SAMPLES, _MACS_TO_SPEND = 16, 10**7
#: How far the source's own rounding may take it, relative to its largest sum.
SINGLE_PRECISION, HALF_PRECISION = 1e-4, 2e-2
#: What float32 loses in a scaler, relative to the offset that it cancels.
_CANCELLATION = 1e-6


def check(
    model: Model,
    source: Callable[[np.ndarray], np.ndarray],
    name: str,
    types: Sequence[Any],
    precision: float = SINGLE_PRECISION,
) -> None:
    """``source`` gives rows of values, or class indices, for raw (n, height, width, channels).

    ``types`` has the type in which it takes them: one, or one for each channel.
    """
    check_size(model.graph)
    raw = _samples(model, types)
    x = from_array(raw, model.reader).reshape(-1, *model.graph.input_shape)
    totals, scores = _run(model, x)
    if model.offset is not None and model.scale is not None:
        precision += _CANCELLATION * np.abs(model.offset * model.scale).max()
    allowed = precision * np.abs(np.hstack([totals, scores])).max(axis=1).clip(1)

    theirs = source(raw)
    if theirs.ndim == 1:
        # The source's class may trail the best by no more than rounding could make up.
        both = np.hstack([np.zeros_like(totals), totals]) if totals.shape[1] == 1 else totals.copy()
        both[:, 0] += model.graph.kind.margin
        taken = both[np.arange(len(x)), np.nan_to_num(theirs).astype(int)]
        error = np.where(np.isnan(theirs), np.nan, both.max(axis=1) - taken)
    else:
        # Of two classes with one score, the source may give the other's score too.
        is_pair = isinstance(model.graph.kind, Classes) and scores.shape[1] == 1
        error = np.abs((theirs[:, -1:] if is_pair else theirs) - scores).max(axis=1)
    # A random sample may lie where the source has no value, as below zero for a logarithm.
    defined = np.isfinite(error)
    if not defined.any():
        raise InputError(f"{name} gives NaN or infinity for every random input")
    if (error[defined] > allowed[defined]).any():
        raise InputError(
            f"the imported graph differs from {name} by {error[defined].max():.3g} on random "
            "input, so nothing is built from it; the model uses something that sqnet misreads"
        )


def _samples(model: Model, types: Sequence[Any]) -> np.ndarray:
    """Half are standardised values and half are like pixels, once the host has scaled them."""
    macs = sum(map(model.graph.macs, model.graph.nodes))
    pairs = np.clip(_MACS_TO_SPEND // (macs + 1), 2, _SAMPLES) // 2
    rng, size = np.random.default_rng(0), (pairs, *model.graph.input_shape)
    x = np.concatenate([rng.normal(size=size), rng.random(size)])
    if model.scale is not None:
        x = x / np.where(model.scale == 0, 1, model.scale)
    if model.offset is not None:
        x = x + model.offset
    if model.reader.source_columns:
        x = _in_source_columns(x, model.reader)
    parts = zip(np.split(x, len(types), axis=3), map(np.dtype, types), strict=True)
    # Whole numbers are spread out, and kept to what every integer type holds.
    cast = [
        (v if dtype.kind == "f" else np.abs(np.nan_to_num(v) * 4) % 128).astype(dtype)
        for v, dtype in parts
    ]
    return np.concatenate(cast, axis=3).astype(float)


def _in_source_columns(x: np.ndarray, reader: Reader) -> np.ndarray:
    """Rows that the host turns into ``x``, but for gaps in two of them where it fills gaps."""
    assert reader.columns and reader.source_columns
    rows = np.ones((len(x), 1, 1, reader.source_columns))
    for place, column in enumerate(reader.columns):
        if not column.get("indicator"):
            rows[..., column["number"] - 1] = x[..., place]
    unfilled = {c["number"] for c in reader.columns if "fill" not in c and not c.get("indicator")}
    gaps = {c["number"]: c.get("missing", np.nan) for c in reader.columns if "fill" in c}
    for number in gaps.keys() - unfilled:
        # A row with no value at all is refused, so each of the two rows keeps some.
        rows[number % 2, ..., number - 1] = gaps[number]
    return rows


def _run(model: Model, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last layer's totals, and the model's values in its source's order, as rows."""
    last = None
    with np.errstate(all="ignore"):
        for node, *last in floating.trace(model.graph, model.standardise(x).astype(np.float32)):
            if not np.isfinite(last[0]).all():
                raise InputError(f"layer {node.name!r} gives NaN or infinity: check its weights")
    assert last
    totals, scores = last
    scores = softmax(scores, axis=3) if model.softmax else scores
    scores = model.in_source_layout(scores.reshape(len(x), -1))
    return totals.reshape(len(x), -1), scores.reshape(len(x), -1)


def runtime(proto: onnx.ModelProto) -> tuple[Any, str]:
    """onnxruntime, or ONNX's slower reference where it lacks an opset or a float64 operator."""
    # A ZipMap only names scores, and neither runtime has it for float64.
    for node in (node for node in proto.graph.node if node.op_type == "ZipMap"):
        node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        content, cpu = proto.SerializeToString(), ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(content, options, cpu), "onnxruntime"
    except Exception:  # its errors share no other base
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(proto), "ONNX's reference runtime"
