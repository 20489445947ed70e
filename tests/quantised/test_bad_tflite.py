"""TFLite files that cannot be built get a clear error, and never take the process down."""

import subprocess
import sys

import numpy as np
import pytest
from quantised.tflite_files import Net

from sqnet.graph.errors import InputError, MissingToolError
from sqnet.importer.loading import load_model
from sqnet.importer.tflite import file, litert


@pytest.fixture(scope="module")
def content():
    net = Net((4, 4, 2))
    x = net.pool("AVERAGE_POOL_2D", net.pair("ADD", net.conv(net.x, 2), net.x), 2, 2)
    return net.content(net.softmax(net.dense(x, 3)))


def load(tmp_path, content, name="model.tflite"):
    (tmp_path / name).write_bytes(content)
    return load_model(tmp_path / name)


def test_a_file_is_known_by_its_content_too(tmp_path, content):
    assert load(tmp_path, content, "model.bin").graph.score_count == 3


def test_truncated_files(tmp_path, content):
    for length in (0, 3, 8, *range(9, len(content) - 16, 37)):
        with pytest.raises(InputError, match="cut short or damaged"):
            load(tmp_path, content[:length])


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 300), marks=pytest.mark.regression)]
)
def test_damaged_bytes_are_refused_or_still_follow_litert(tmp_path, content, seeds):
    refused = 0
    for seed in seeds:
        rng, damaged = np.random.default_rng(seed), np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(8, len(damaged), 3)] = rng.integers(0, 256, 3)
        try:
            load(tmp_path, damaged.tobytes())
        except InputError:
            refused += 1
    assert refused > len(seeds) / 3


def test_a_crash_of_litert_is_an_error(tmp_path, content, monkeypatch):
    crashed = subprocess.CompletedProcess([], -11, b"", b"")
    monkeypatch.setattr(litert.subprocess, "run", lambda *command, **options: crashed)
    with pytest.raises(InputError, match="LiteRT crashed"):
        load(tmp_path, content)


def test_one_message_names_every_operator_that_cannot_be_built(tmp_path):
    net = Net((4, 4), "float32")
    other, a, b, c, d = (net.tensor((1, 4, 4), "float32") for _ in range(5))
    wide = net.tensor((1, 4, 4), "int16", (0.1, 0))
    net.graph.inputs.append(other)
    net.append("UNIDIRECTIONAL_SEQUENCE_LSTM", [net.x], [a])
    net.append("BATCH_MATMUL", [a, other], [b])
    net.append("CUMSUM", [b, net.whole(1)], [c])
    net.append("QUANTIZE", [c], [wide])
    net.append("DEQUANTIZE", [wide], [d])
    with pytest.raises(InputError) as raised:
        load(tmp_path, net.content(d))
    for words in (
        "input 't1': a model takes one input",
        "UNIDIRECTIONAL_SEQUENCE_LSTM 't2': recurrent",
        "BATCH_MATMUL 't3': attention",
        "CUMSUM 't4': this operator is not supported",
        "QUANTIZE 't6': its values are INT16",
    ):
        assert words in str(raised.value)


def test_a_softmax_within_a_model_is_named_in_tflites_words(tmp_path):
    net = Net((4,))
    y = net.dense(net.softmax(net.x), 2)
    with pytest.raises(InputError, match="SOFTMAX 't1'"):
        load(tmp_path, net.content(y))


def test_resizing_that_cannot_be_exact_is_refused_by_name(tmp_path):
    net = Net((3, 3, 1))
    y = net.moved("RESIZE_BILINEAR", net.x, [9, 9], options="ResizeBilinear")
    with pytest.raises(InputError, match="RESIZE_BILINEAR 't2': in 8 bits it must enlarge by 2"):
        load(tmp_path, net.content(y))


def test_a_huge_tensor_is_refused_before_anything_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(litert, "run", None)
    net = Net((4,), "float32")
    y = net.op("RELU", [net.x])
    net.graph.tensors[net.x].shape = [1, 2**15, 2**15, 3]
    with pytest.raises(InputError, match="3,221,225,472 values in one tensor; the limit"):
        load(tmp_path, net.content(y))


def test_a_tensor_that_would_grow_huge_is_refused(tmp_path):
    net = Net((1, 1, 1), "float32")
    y = net.tensor((1, 1, 1, 1), "float32")
    net.append("PAD", [net.x, net.whole([[0, 0], [0, 9000], [0, 9000], [0, 0]])], [y])
    with pytest.raises(InputError, match="the limit is"):
        load(tmp_path, net.content(y))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_NODES", "MAX_WEIGHTS"])
def test_the_limits_on_size_hold(tmp_path, content, monkeypatch, limit):
    monkeypatch.setattr(file, limit, 4)
    with pytest.raises(InputError, match=r"the limit is 4$"):
        load(tmp_path, content)


def test_the_missing_extra_is_named(tmp_path, content, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.schema_py_generated", None)
    with pytest.raises(MissingToolError, match="'tflite' extra"):
        load(tmp_path, content)
