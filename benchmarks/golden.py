"""The golden model on one thread, beside hls4ml's emulation, alkaid and LiteRT's reference kernels.

Needs the `bench` extra and a C++ compiler. The int8 models are those of `quantised.py`.
"""

import os
import tempfile
import timeit

import numpy as np
from peers import alkaid_program
from quantised import MLPERF, MODELS
from threadpoolctl import threadpool_limits

import sqnet
from sqnet.cli.common import table
from sqnet.data.loading import load
from sqnet.golden import fixed
from sqnet.graph.errors import require
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, Linear, Mul
from sqnet.importer.loading import load_model
from sqnet.importer.tflite.litert import interpreter
from sqnet.running import batches

IMAGES, ROWS, INT8_SAMPLES = 4, 1_000_000, 100


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=3))


def golden(graph, x):
    for batch in batches(graph, len(x)):
        fixed.run(graph, fixed.encode(x[batch], graph.input_format, quick=True))


def hls4ml_model(design, folder):
    """The same layers and weights in Keras, converted at the same formats."""
    os.environ["KERAS_BACKEND"] = "jax"
    keras, hls4ml = require("keras", "bench"), require("hls4ml", "bench")
    layers, graph = keras.layers, design.model.graph
    tensors = {INPUT: keras.Input(graph.input_shape, name="pixels")}
    for node in graph.nodes:
        op, inputs = node.op, [tensors[name] for name in node.inputs]
        if isinstance(op, Add | Mul):
            x = (layers.Add if isinstance(op, Add) else layers.Multiply)(name=node.name)(inputs)
        elif not isinstance(op, Linear):
            x = layers.GlobalAveragePooling2D(name=node.name)(inputs[0])
        else:
            dense = graph.shapes[node.name].pixels == 1
            shape = () if dense else (op.window.kernel, (1, 1), "same")
            layer = (layers.Dense if dense else layers.Conv2D)(len(op.bias), *shape, name=node.name)
            x = layer(inputs[0])
            layer.set_weights([op.weight[0, 0] if dense else op.weight, op.bias])
        if node.activation:
            x = layers.Activation(node.activation.kind, name=f"{node.name}_activation")(x)
        tensors[node.name] = x
    model = keras.Model(tensors[INPUT], x)

    def precision(fmt):
        return f"{'' if fmt.signed else 'u'}fixed<{fmt.bits},{fmt.bits - fmt.frac},RND,SAT>"

    config = hls4ml.utils.config_from_keras_model(model, granularity="name", backend="Vitis")
    entries = config["LayerName"]
    entries["pixels"]["Precision"]["result"] = precision(design.graph.input_format)
    for layer in design.graph.nodes:
        last = f"{layer.name}_activation" if layer.activation else layer.name
        entries[last]["Precision"]["result"] = precision(layer.out)
        for key, fmt in (("weight", layer.weight_format), ("bias", layer.bias_format)):
            if fmt:
                entries[layer.name]["Precision"][key] = precision(fmt)
    converted = hls4ml.converters.convert_from_keras_model(
        model, hls_config=config, output_dir=folder, backend="Vitis", io_type="io_stream"
    )
    converted.compile()
    return converted


def int8_row(folder, name):
    """LiteRT is given codes, and sqnet's time includes making them."""
    path = folder / f"{name}_int8.tflite"
    graph, runtime = load_model(path).graph, interpreter(path.read_bytes())
    x = np.load(folder / f"{name}.npz")["x"][:INT8_SAMPLES].reshape(-1, *graph.input_shape)
    runtime.allocate_tensors()
    (port,) = runtime.get_input_details()
    codes = fixed.encode(x, graph.input_format).astype(np.int8).reshape(-1, *port["shape"])

    def litert():
        for sample in codes:
            runtime.set_tensor(port["index"], sample)
            runtime.invoke()

    ours, theirs = seconds(lambda: golden(graph, x)), seconds(litert)
    times = (f"{time / len(x) * 1e3:.3g} ms per sample" for time in (ours, theirs))
    return path.stem, "LiteRT", *times, f"{theirs / ours:.1f}"


def main():
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        mlp = sqnet.generate("wbc", f"{folder}/wbc")
        x = np.random.default_rng(0).normal(size=(ROWS, 1, 1, 30))
        program, flat = alkaid_program(mlp.graph), x[:, 0, 0].clip(-8, 7.99)
        ours = seconds(lambda: golden(mlp.graph, x))
        theirs = seconds(lambda: program.predict(flat, n_threads=1))
        rates = (f"{ROWS / time / 1e6:.2f}M samples/s" for time in (ours, theirs))
        rows = [("30-5-2", "alkaid", *rates, f"{theirs / ours:.1f}")]

        cnn = sqnet.generate("faa-cnn", f"{folder}/faa-cnn")
        images = load("phantom").samples(range(IMAGES))
        emulation = hls4ml_model(cnn, f"{folder}/hls4ml")
        ours = seconds(lambda: golden(cnn.graph, images))
        theirs = seconds(lambda: emulation.predict(images))
        times = (f"{time / IMAGES * 1e3:.1f} ms per image" for time in (ours, theirs))
        rows.append(("FAA-CNN", "hls4ml", *times, f"{theirs / ours:.0f}"))

        if (tiny := MODELS / "mlperf-tiny").is_dir():
            rows += [int8_row(tiny, name) for name in MLPERF]
    print(table(("network", "peer", "sqnet", "the peer", "times faster"), rows))


if __name__ == "__main__":
    main()
