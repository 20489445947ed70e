"""The trainer against the golden models, and against itself when interrupted."""

from dataclasses import replace

import numpy as np
import pytest
from networks import faa_cnn, model_of, quantised, random_graph, samples_for

import sqnet
from sqnet.data.loading import load
from sqnet.golden import fixed, floating
from sqnet.graph.formats import Format
from sqnet.graph.ops import Linear, Shape
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.training import architectures, checkpoints, coordinates, fitting, objective, recipes
from sqnet.training.aware import with_floats
from sqnet.training.batching import epoch_batches


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("faa-cnn", 8865),
        ("faa-cnn-no-attention", 8865 - 1056),
        ("faa-cnn-no-fusion", 8865 - 288 - 544 - 1056),
        ("base-cnn", 80 + 1168 + 4640 + 33),
    ],
)
def test_parameter_counts(name, parameters):
    graph = architectures.cnn(name, Shape(128, 128, 1), 2, seed=0)
    assert sum(map(graph.parameters, graph.nodes)) == parameters
    if name == "faa-cnn":
        assert sum(map(graph.macs, graph.nodes)) == 141_688_864


@pytest.mark.parametrize("seed", range(6))
def test_centring_leaves_a_trained_graph_as_it_was(seed):
    graph = random_graph(seed)
    x = samples_for(graph)
    nodes = coordinates.fold(graph.nodes, *coordinates.start(graph.nodes, x, fresh=False))
    _, scores = floating.run(replace(graph, nodes=nodes), x)
    np.testing.assert_allclose(scores, floating.run(graph, x)[1], atol=1e-4, rtol=1e-4)


def test_folded_standardisation_equals_padding_before_standardising():
    graph = faa_cnn(6, 7)
    x = samples_for(graph)
    first = coordinates.fold(graph.nodes, *coordinates.start(graph.nodes, x, fresh=True))[0].op
    padded = (np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))) - x.mean()) / x.std()
    op = graph.nodes[0].op
    unpadded = Linear(op.weight, op.bias, replace(op.window, pads=(0, 0, 0, 0)))
    np.testing.assert_allclose(
        floating.apply(first, x), floating.apply(unpadded, padded), atol=1e-5
    )


@pytest.mark.parametrize("rounding", ["nearest", "floor"])
@pytest.mark.parametrize("fmt", [Format(3, 1), Format(4, -1), Format(8, 9, signed=False)], ids=str)
def test_snap_is_the_golden_narrowing(fmt, rounding):
    x = np.arange(fmt.min * 4 - 9, fmt.max * 4 + 9) * fmt.step / 4
    codes = np.asarray(objective.snap(x, fmt, rounding)) / fmt.step
    np.testing.assert_array_equal(codes, fixed.encode(x, fmt, rounding))


def test_generate_gets_exactly_the_arithmetic_that_lean_training_used(tmp_path):
    model = sqnet.train("mlp", tmp_path / "lean.onnx", data="wbc", lean=True)
    dataset = load("wbc")
    graph = quantise(calibrate(sqnet.load_model(tmp_path / "lean.onnx"), dataset)).graph
    layers = tuple(map(with_floats, graph.nodes))
    for layer, node in zip(layers, model.graph.nodes, strict=True):
        np.testing.assert_array_equal(layer.op.weight, node.op.weight)
        np.testing.assert_array_equal(layer.op.bias, node.op.bias)

    x = model.standardise(dataset.samples(dataset.rows("all")))
    arithmetic = objective.FixedPoint(graph.input_format, graph.rounding)
    *_, (last, totals, _) = fixed.trace(graph, fixed.encode(x, graph.input_format))
    trained = np.asarray(objective.accumulators(layers, x, 1.0, arithmetic))
    np.testing.assert_array_equal(trained * 2 ** graph.total_frac(last), totals[:, 0, 0])

    digits = np.array([0, 1, 1, 2, 1, 2, 2, 2, 1])  # of 0 to 8; 7 is 8 − 1
    sizes = np.concatenate([np.abs(layer.op.weight).ravel() for layer in graph.nodes])
    expected = 4 * (np.log2(1 + sizes) + 0.3 * digits[sizes]).sum()
    assert objective.area(layers, arithmetic) == pytest.approx(expected, rel=1e-4)


def test_a_weight_that_drifts_within_its_step_does_not_move_the_bias():
    graph = quantised(faa_cnn(5, 5), weight_bits=4)
    layers, x = tuple(map(with_floats, graph.nodes)), samples_for(graph)
    matrices, centres = coordinates.start(layers, x, fresh=False)
    matrices[layers[1].name][:-1] += (
        0.4 * layers[1].weight_format.step * centres[layers[1].name].deviation
    )
    arithmetic = objective.FixedPoint(graph.input_format, graph.rounding)
    moved = objective.rounded(coordinates.fold(layers, matrices, centres), centres, arithmetic)
    np.testing.assert_array_equal(moved[1].op.weight, layers[1].op.weight)
    np.testing.assert_allclose(moved[1].op.bias, layers[1].op.bias, atol=1e-3)


def labelled(graph, count=48):
    x = samples_for(graph, count)
    feature = x.reshape(count, -1)[:, 0]
    y = (feature > np.median(feature)).astype(int)
    return replace(load((x, y)), splits={"train": np.arange(count)})


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.regression) for s in range(1, 30))]
)
def test_fine_tuning_lowers_the_loss_of_any_graph(seed):
    graph = random_graph(seed)
    data = labelled(graph)
    model = sqnet.train(
        model_of(graph),
        data=(data.samples(slice(None)), data.y),
        weight_bits=8,
        act_bits=8,
        epochs=30,
        distil=False,
        learning_rate=0.002,
        batch_size=64,
    )
    history = model.info["history"]
    assert history[-1]["loss"] < history[0]["loss"]
    assert {
        entry.get("weights", "s8.")[:3] for entry in model.info["formats"]["layers"].values()
    } == {"s8."}


def test_an_epoch_shows_every_row_in_batches_of_the_size_asked():
    graph = architectures.cnn("base-cnn", Shape(48, 48, 1), 2, seed=0)
    data = labelled(graph, 23)
    recipe, rng = replace(recipes.CNN_PAPER, batch_size=10), np.random.default_rng(0)
    (batch,) = epoch_batches(model_of(graph), graph, data, np.arange(23), recipe, rng)
    assert batch.y.shape[0] == 3 and batch.y[0].size == 10
    seen = dict(zip(batch.x[..., 0, 0, 0].ravel(), batch.y.ravel(), strict=True))
    assert seen == dict(
        zip(data.samples(slice(None))[:, 0, 0, 0].astype("f4"), data.y, strict=True)
    )
    assert set(batch.keep.ravel()) == {0, 2}


class TestResuming:
    @pytest.fixture
    def run(self, tmp_path, monkeypatch):
        """Train, breaking off as epoch ``stop`` begins. Gives the file and the epochs that ran."""
        monkeypatch.setattr(checkpoints, "INTERVAL", 0)
        x = np.random.default_rng(0).normal(size=(40, 3))

        def train(stop=None, flip=1, **options):
            begun = []

            def batches(*args):
                if len(begun) + 1 == stop:
                    raise KeyboardInterrupt
                begun.append(1)
                return epoch_batches(*args)

            monkeypatch.setattr(fitting, "epoch_batches", batches)
            options = {"epochs": 6, "optimiser": "soap", "noise": 0.1, **options}
            sqnet.train("mlp", path := tmp_path / "m.onnx", data=(x * flip, x[:, 0] > 0), **options)
            return path.read_bytes(), len(begun)

        return train

    def test_gives_the_bytes_of_an_unbroken_run(self, run, tmp_path):
        with pytest.raises(KeyboardInterrupt):
            run(stop=5)
        assert not (tmp_path / "m.onnx").exists()
        resumed, epochs = run()
        assert epochs == 2
        assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
        assert run() == (resumed, 6)

    @pytest.mark.parametrize("change", [{"seed": 1}, {"flip": -1}, {"optimiser": "adam"}], ids=str)
    def test_never_uses_the_checkpoint_of_another_run(self, run, change):
        with pytest.raises(KeyboardInterrupt):
            run(stop=5)
        assert run(**change)[1] == 6

    def test_starts_again_from_a_damaged_checkpoint(self, run, tmp_path):
        with pytest.raises(KeyboardInterrupt):
            run(stop=5)
        (saved,) = tmp_path.iterdir()
        saved.write_bytes(saved.read_bytes()[:500])
        assert run()[1] == 6


def test_centring_does_not_magnify_the_rounding_of_a_constant_input():
    graph = faa_cnn(5, 7)
    _, centres = coordinates.start(graph.nodes, np.full((3, 5, 7, 1), 0.1), fresh=True)
    assert min(centre.deviation for centre in centres.values()) > 1e-3
