"""From a quantised file to Verilog with no data; and the published models, if at hand."""

import numpy as np
import pytest
from quantised.tflite_files import FUSED, Net, run
from random_designs import check_design

import sqnet
from sqnet.golden import fixed
from sqnet.importer.loading import load_model
from sqnet.importer.tflite.file import File


def test_an_int8_file_becomes_verilog_that_gives_litert_s_logits(tmp_path):
    net = Net((5, 4, 2))
    x = net.conv(net.x, 4, fused=FUSED.RELU)
    x = net.pair("ADD", net.op("HARD_SWISH", [net.conv(x, 4, groups=None)]), x)
    logits = net.dense(net.pool("AVERAGE_POOL_2D", x, 3, 2), 3)
    (path := tmp_path / "model.tflite").write_bytes(net.content(net.softmax(logits)))
    sqnet.generate(path, tmp_path / "design", multipliers=4)

    design, (scale, zero) = sqnet.Design.load(tmp_path / "design"), net.grid_of(net.x)
    codes = (np.rint(net.samples / scale) + zero).clip(-128, 127)
    assert np.array_equal(fixed.encode(net.samples, design.graph.input_format), codes)
    wanted = run(path.read_bytes(), codes, logits)
    assert np.array_equal(fixed.run(design.graph, codes)[1], wanted)
    answers = sqnet.predict(design, net.samples)
    assert [int(answer["label"]) for answer in answers] == wanted.argmax(axis=1).tolist()
    check_design(design, only=["samples"])


@pytest.mark.parametrize("name", ["resnet8", "kws", "vww", "ad"])
def test_mlperf_tiny_logits_equal_litert(shared_models, name):
    path = shared_models / "mlperf-tiny" / f"{name}_int8.tflite"
    graph, last = load_model(path).graph, File(path).operators[-1]
    x = np.load(path.with_name(f"{name}.npz"))["x"][:20]
    codes = fixed.encode(x.reshape(-1, *graph.input_shape), graph.input_format)
    logits = last.inputs[0] if last.kind == "SOFTMAX" else last.outputs[0]
    assert np.array_equal(fixed.run(graph, codes)[1], run(path.read_bytes(), codes, logits.number))


def test_finns_two_bit_network_keeps_its_words_and_its_accuracy(shared_models):
    model = load_model(shared_models / "qonnx" / "TFC_2W2A.onnx")
    graph, digits = model.graph, np.load(shared_models / "qonnx" / "mnist.npz")
    x = model.standardise(digits["x"].reshape(-1, *graph.input_shape))
    decisions = fixed.run(graph, fixed.encode(x, graph.input_format))[0]
    assert [layer.weight_format.stored_bits for layer in graph.nodes] == [2] * 4
    # As many as qonnx's executor gets right.
    assert np.count_nonzero(decisions == digits["y"]) == 974
