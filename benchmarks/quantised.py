"""Published quantised models against their own runtimes, in the golden model and in the Verilog.

Takes a folder with `mlperf-tiny/` and `qonnx/`, by default `../shared/models`. Needs Verilator.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.change_batchsize import ChangeBatchSize
from qonnx.util.cleanup import cleanup_model

import sqnet
from sqnet.cli.common import table
from sqnet.golden import fixed
from sqnet.importer.tflite.file import File
from sqnet.importer.tflite.litert import serve
from sqnet.running import batches
from sqnet.verification import compiled

MODELS = Path(__file__).parents[2] / "shared" / "models"
MLPERF = ("resnet8", "kws", "vww", "ad")
RTL_SAMPLES = 10


def litert_logits(path, x):
    """The codes before any final softmax, for values that are quantised as LiteRT's guide does."""
    file = File(path)
    (port,), last = file.inputs, file.operators[-1]
    logits = last.inputs[0] if last.kind == "SOFTMAX" else last.outputs[0]
    codes = (np.rint(x / np.float32(port.scale)) + port.zero).clip(-128, 127).astype(np.int8)
    runs = serve(file.content, list(codes[:, None]), [logits.number])
    return np.concatenate([run[logits.number] for run in runs])


def onnxruntime_scores(path, x):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def qonnx_scores(path, x):
    with warnings.catch_warnings(action="ignore"):
        model = cleanup_model(ModelWrapper(onnx.load(path)))
        model = cleanup_model(model.transform(ChangeBatchSize(len(x))))
        return execute_onnx(model, {model.graph.input[0].name: x})[model.graph.output[0].name]


def measure(path, data, source, folder):
    """A row of the table."""
    start = time.perf_counter()
    design = sqnet.generate(path, Path(folder) / path.stem)
    seconds = time.perf_counter() - start

    arrays, graph = np.load(data), design.graph
    x = arrays["x"].astype(np.float32)
    samples = design.model.standardise(x.reshape(-1, *graph.input_shape))
    codes = fixed.encode(samples, graph.input_format)
    parts = [fixed.run(graph, codes[batch]) for batch in batches(graph, len(x))]
    decisions, scores = map(np.concatenate, zip(*parts, strict=True))
    theirs = source(path, x)

    if source is litert_logits:
        agreement = f"{np.count_nonzero(scores == theirs):,} of {theirs.size:,} logits"
    else:
        agreement = f"{np.count_nonzero(decisions == theirs.argmax(1)):,} of {len(x):,} decisions"
    accuracies = ["", ""]
    if "y" in arrays:
        accuracies = [f"{np.mean(y == arrays['y']):.1%}" for y in (decisions, theirs.argmax(1))]
    simulated = compiled.run(design, codes[:RTL_SAMPLES])[1]
    equal = np.count_nonzero((simulated == scores[:RTL_SAMPLES]).all(axis=1))
    bits = max(layer.weight_format.stored_bits for layer in graph.nodes if layer.weight_format)
    return path.name, bits, agreement, *accuracies, f"{equal} of {RTL_SAMPLES}", f"{seconds:.1f} s"


def main(models=MODELS):
    tiny, zoo = Path(models) / "mlperf-tiny", Path(models) / "qonnx"
    if not (tiny.is_dir() and zoo.is_dir()):
        print(f"skipped: the published models are not in {models}")
        return
    cases = [(tiny / f"{name}_int8.tflite", tiny / f"{name}.npz", litert_logits) for name in MLPERF]
    cases.append((tiny / "resnet8_ort_qdq.onnx", tiny / "resnet8.npz", onnxruntime_scores))
    cases.append((zoo / "TFC_2W2A.onnx", zoo / "mnist.npz", qonnx_scores))
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(*case, folder) for case in cases]
    headings = ("model", "weight bits", "equal to the source", "accuracy", "the source's")
    print(table((*headings, "Verilog equals golden", "generate"), rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
