"""Rounding equals LiteRT's on both sides of every step, where random inputs seldom land."""

import numpy as np
import pytest
from quantised.tflite_files import VALID, Net, run

from sqnet.golden import fixed
from sqnet.importer.loading import load_model
from sqnet.importer.quantised import rules

pytestmark = pytest.mark.usefixtures("sound_files")

CODES = np.arange(-128, 128)
PAIRS = np.stack(np.meshgrid(CODES, CODES), axis=-1)
SEEDS = [range(4), pytest.param(range(4, 40), marks=pytest.mark.regression)]


def grids(seed, *sizes):
    """A scale of about each size, and a zero point. The first seeds give many ties."""
    rng = np.random.default_rng(seed)
    scales = np.float32(rng.uniform(1, 2, len(sizes)) * sizes).astype(float)
    if seed < 2:
        scales = 2.0 ** np.round(np.log2(scales))
        scales[-1] *= 1 + seed / 2
    return list(zip(scales, rng.integers(-40, 40, len(sizes)), strict=True))


def start(shape, grid):
    net = Net(shape, "float32")
    net.graph.inputs = [net.tensor((1, *shape), "int8", grid)]
    return net, net.graph.inputs[0]


def assert_equal(tmp_path, net, y, codes):
    (path := tmp_path / "model.tflite").write_bytes(net.content(y))
    model, wanted = load_model(path), run(path.read_bytes(), codes)
    if model.info.layout == "channels_first":
        codes = np.moveaxis(codes, 1, -1)
    scores = fixed.run(model.graph, codes.reshape(-1, *model.graph.input_shape))[1]
    assert len(np.unique(wanted)) > 50
    np.testing.assert_array_equal(model.in_source_layout(scores).reshape(wanted.shape), wanted)
    return model.graph


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_every_total_of_a_weighted_layer(tmp_path, name, seeds):
    """With weights of 127 and 1, the pairs of codes make every total of their range."""
    for seed in seeds:
        given, (scale, _), out = grids(seed, 0.01, 0.005, 0.004)
        net, x = start(PAIRS.shape, given)
        weight = np.reshape([127, 1], (1, 1, 1, 2) if name == "CONV_2D" else (1, 2))
        weight = net.tensor(weight.shape, "int8", (scale, 0), weight)
        bias = net.tensor((1,), "int32", (scale * given[0], 0), np.array([seed]))
        y = net.tensor((1, 256, 256, 1), "int8", out)
        if name == "CONV_2D":
            net.append(name, [x, weight, bias], [y], "Conv2D", strideH=1, strideW=1, padding=VALID)
        else:
            net.append(name, [x, weight, bias], [y], "FullyConnected", keepNumDims=True)
        rule = assert_equal(tmp_path, net, y, PAIRS[None]).output.requantise
        assert rules.multiplier_bits(rule) < 26


def halves(net, x, grid, other):
    """The two channels of ``x``, the second with its codes read on the grid ``other``."""
    parts = []
    for channel, out in enumerate((grid, other)):
        scale = np.float32(out[0] / grid[0])
        weight = net.tensor((1, 1, 1, 2), "int8", (scale, 0), np.eye(2)[channel])
        bias = net.tensor((1,), "int32", (scale * grid[0], 0), np.array([grid[1] - out[1]]))
        parts.append(net.tensor((1, 256, 256, 1), "int8", out))
        net.append("CONV_2D", [x, weight, bias], parts[-1:], "Conv2D", strideH=1, strideW=1)
    return parts


def pair_net(name, seed):
    a, b, out = grids(seed, 0.02, 0.01, 0.03)
    net, x = start(PAIRS.shape, a)
    y = net.tensor((1, 256, 256, 1), "int8", out)
    net.append(name, halves(net, x, a, b), [y], name.title())
    return net, y


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
def test_every_pair_of_codes(tmp_path, name, seeds):
    graphs = [assert_equal(tmp_path, *pair_net(name, seed), PAIRS[None]) for seed in seeds]
    assert np.mean([len(graph.nodes) == 3 for graph in graphs]) > 0.9


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_a_sum_with_no_short_factors_rescales_each_operand(tmp_path, monkeypatch, name):
    monkeypatch.setattr(rules, "shortest_sum", lambda *operands: None)
    assert len(assert_equal(tmp_path, *pair_net(name, 5), PAIRS[None]).nodes) == 5


@pytest.mark.parametrize("seeds", SEEDS)
def test_every_code_and_slope_of_a_prelu(tmp_path, seeds):
    for seed in seeds:
        given, (scale, _), out = grids(seed, 0.02, 0.005, 0.02)
        net, x = start((1, 256, 256), given)
        y = net.tensor((1, 1, 256, 256), "int8", out)
        net.append("PRELU", [x, net.tensor((1, 1, 256), "int8", (scale, 3), CODES)], [y])
        assert_equal(tmp_path, net, y, PAIRS[None, None, :, :, 1])


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("name", ["MEAN", "SUM"])
def test_every_total_of_a_reduction(tmp_path, name, seeds):
    for seed in seeds:
        count = 20 + seed % 13
        given, out = grids(seed, 0.02, 0.02 * (count if name == "SUM" else 1))
        totals = np.arange(-128 * count, 127 * count + 1)
        codes = (totals + np.arange(count)[:, None]) // count
        net, x = start((1, *codes.shape), given)
        y = net.tensor((1, len(totals)), "int8", out)
        net.append(name, [x, net.whole([1, 2])], [y], "Reducer")
        assert_equal(tmp_path, net, y, codes[None, None])
