"""``sqnet train`` as users meet it."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import load_digits, load_wine

import sqnet
from sqnet.data.loading import load
from sqnet.golden.comparison import compare
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import Widths
from sqnet.running import run_fixed, run_float
from sqnet.studies.baselines import logistic_regression
from sqnet.training import tuning
from sqnet.training.architectures import CNNS


def accuracy(model, dataset, split="test"):
    rows = dataset.rows(split)
    return np.mean(run_float(model, dataset, rows).decisions == dataset.y[rows])


def stripes(count=120, shape=(10, 12, 3), classes=2):
    """Synthetic noise with stripes across, down or nowhere: the same mean brightness in all."""
    rng, y = np.random.default_rng(0), np.arange(count) % classes
    rows, columns = np.indices(shape)[:2] % 2 - 0.5
    pattern = np.stack([rows, columns, 0 * rows])[y]
    return (0.5 + 0.3 * pattern + rng.uniform(-0.2, 0.2, pattern.shape)).astype("f4"), y


def test_the_bundled_wbc_is_what_the_default_recipe_gives():
    bundled, trained = sqnet.load_model("wbc"), sqnet.train("mlp", data="wbc")
    assert bundled.info["training"] == trained.info["training"]
    for ours, theirs in zip(trained.graph.nodes, bundled.graph.nodes, strict=True):
        np.testing.assert_allclose(ours.op.weight, theirs.op.weight, atol=0.02)
    assert accuracy(trained, load("wbc")) > 0.95


def test_the_bundled_cnn_says_that_it_is_synthetic_and_knows_its_phantoms():
    model = sqnet.load_model("faa-cnn")
    assert model.info["synthetic"] and model.labels[model.positive] == "fibrosis"
    data = load("phantom", model=model)
    assert accuracy(model, replace(data, splits={"test": data.rows("test")[:20]})) >= 0.9


def test_test_rows_reach_neither_scaling_nor_weights():
    data = load("wbc")
    x = data.samples(data.rows("all"))[:, 0, 0]
    spoilt = x.copy()
    spoilt[data.rows("test")] *= 100
    a, b = (
        sqnet.train("mlp", data=replace(load((v, data.y)), splits=data.splits)) for v in (x, spoilt)
    )
    np.testing.assert_allclose(a.offset, x[data.rows("train")].mean(axis=0))
    np.testing.assert_array_equal(a.graph.output.op.weight, b.graph.output.op.weight)


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": (8, 6), "activation": "logsqnl"},
        {"recipe": "paper", "epochs": 100},
        pytest.param({"hidden": ()}, marks=pytest.mark.regression),
        pytest.param({"lean": True}, marks=pytest.mark.regression),
        pytest.param({"lean": True, "activation": "sqish"}, marks=pytest.mark.regression),
        pytest.param({"weight_bits": 4, "act_bits": 5}, marks=pytest.mark.regression),
    ],
    ids=str,
)
def test_three_classes_in_a_file_that_onnxruntime_runs(options, tmp_path):
    x, y = load_wine(return_X_y=True)
    sqnet.train("mlp", tmp_path / "wine.onnx", data=(x, y), **options)
    session = onnxruntime.InferenceSession(tmp_path / "wine.onnx")
    (scores,) = session.run(None, {session.get_inputs()[0].name: x.astype("f4")})
    assert np.mean(scores.argmax(axis=1) == y) > 0.93


@pytest.mark.parametrize(
    ("name", "classes"),
    [("faa-cnn", 2), *(pytest.param(name, 3, marks=pytest.mark.regression) for name in CNNS)],
)
def test_cnns_learn_texture_from_raw_pixels(name, classes):
    data = load(stripes(classes=classes))
    model = sqnet.train(name, data=data, epochs=8, batch_size=8)
    assert model.offset is None and model.scale is None
    assert model.info["history"][-1]["val_accuracy"] == accuracy(model, data, "val")
    assert accuracy(model, data) > 0.9


@pytest.mark.parametrize(("source", "share"), [(load_digits, 0.95), (load_wine, 1)])
def test_fine_tuning_brings_short_words_closer_to_float_and_never_further(source, share):
    data = load(source(return_X_y=True))
    model = sqnet.train("mlp", data=data)
    tuned, wanted = sqnet.train(model, data=data, weight_bits=2), run_float(model, data)

    def error(model, widths):
        result = quantise(calibrate(model, data), widths)
        return compare(model, wanted, run_fixed(result.model, result.graph, data)).mean_error

    assert error(tuned, None) <= share * error(model, Widths(weight_bits=2))


def test_area_cost_buys_fewer_weights():
    models = [sqnet.train("mlp", data="wbc", lean=True, area_cost=cost) for cost in (None, 1e-3)]
    usual, thrifty = (np.count_nonzero(model.graph.nodes[0].op.weight) for model in models)
    assert 0 < thrifty < usual < 90


@pytest.mark.regression
def test_the_lean_mlp_meets_its_area_and_delay(tmp_path):
    model = sqnet.train("mlp", data="wbc", lean=True)
    design = sqnet.generate(model, tmp_path / "lean", weights="constant")
    assert sqnet.verify(design, effort=0.2).passed
    report = sqnet.synth(design)
    assert report.area.lut <= 290 and report.logic_delay_ns <= 10
    assert report.area.dsp == report.area.bram == 0


@pytest.mark.regression
@pytest.mark.parametrize(
    ("name", "options"),
    [("diabetes.csv", {}), ("processed.cleveland.data", {"label": 14, "positive": "1,2,3,4"})],
)
def test_real_tables_come_near_logistic_regression(shared_data, name, options):
    gaps = []
    for seed in range(5):
        data = load(shared_data / "tabular" / name, seed=seed, **options)
        x, (train, test) = data.samples(slice(None))[:, 0, 0], map(data.rows, ("train", "test"))
        reference = logistic_regression(x[train], data.y[train]).score(x[test], data.y[test])
        gaps.append(accuracy(sqnet.train("mlp", data=data, seed=seed), data) - reference)
    assert np.mean(gaps) > -0.02


def test_fine_tuning_on_more_data_learns_from_it_and_holds_out_nothing_seen():
    x, y = (np.concatenate([a[::2], a[1::2]]) for a in load_wine(return_X_y=True))
    first = load((x[:89], y[:89]))
    model = sqnet.train(sqnet.train("mlp", data=first), data=(x, y), weight_bits=6)
    data = load((x, y), model=model)
    assert not set(first.rows("train")) & set(data.rows("test"))
    assert np.mean(data.rows("train") >= 89) > 0.3 and data.caveat is None


def test_after_fine_tuning_on_other_data_no_split_passes_for_a_clean_test():
    x, y = load_wine(return_X_y=True)
    model = sqnet.train(sqnet.train("mlp", data=(x[::2], y[::2])), data=(x, y), weight_bits=6)
    assert "first trained on other data" in load((x, y), model=model).caveat


class TestThreshold:
    @staticmethod
    def patches(bright_class):
        """Synthetic: one class has a fifth of its pixels bright, the other a twentieth."""
        rng, y = np.random.default_rng(0), np.arange(60) % 2
        x = rng.integers(0, 150, (60, 100))
        for image, label in zip(x, y, strict=True):
            image[: 20 if label == bright_class else 5] = 200
        return x.reshape(60, 10, 10).astype(np.uint8), y

    @pytest.mark.parametrize("positive", [0, 1])
    @pytest.mark.parametrize("bright_class", [0, 1])
    def test_the_graph_is_the_rule_in_float_and_fixed_point(self, bright_class, positive):
        x, y = self.patches(bright_class)
        data = load((x, y), positive=positive)
        model = sqnet.train("threshold", data=data)
        found = model.info["training"]["thresholds"]
        assert found["positive_above"] == (bright_class == positive)
        above = (x / 255 > found["pixel"]).mean(axis=(1, 2)) > found["share"]
        np.testing.assert_array_equal(above == found["positive_above"], y == positive)
        assert accuracy(model, data, "all") == 1
        assert tuning.fixed_accuracy(model, data, data.rows("all")) == 1

    def test_the_papers_search_only_calls_bright_images_positive(self):
        model = sqnet.train("threshold", data=self.patches(0), recipe="paper")
        assert model.info["training"]["thresholds"]["positive_above"]
        assert model.info["accuracy"]["val"] < 0.7


@pytest.mark.parametrize("grouped", [False, True])
def test_folds_cover_the_training_split_and_keep_groups_whole(grouped):
    x, y = load_wine(return_X_y=True)
    data = load((x, y), groups=np.arange(len(y)) // 4 if grouped else None)
    pairs = tuning.folds(data, (2, 3), seed=0)
    for repeat in (pairs[:3], pairs[3:]):
        assert sorted(np.concatenate([held for _, held in repeat])) == sorted(data.rows("train"))
    assert set(pairs[0][1]) != set(pairs[3][1])
    for kept, held in pairs:
        assert sorted([*kept, *held]) == sorted(data.rows("train"))
        assert not (grouped and set(kept // 4) & set(held // 4))


def test_the_command_searches_a_grid_and_trains_the_best_point(sqnet_cli, tmp_path):
    done = sqnet_cli(
        *("train", "mlp", "--data", "wbc", "-o", tmp_path / "m.onnx", "--hidden", "4", "--json"),
        *("--search", "learning-rate=1e-7,0.02", "--search", "batch-size=128.0", "--cv", "2"),
    )
    summary = json.loads(done.stdout)
    assert summary["positive"] == "malignant" and summary["parameters"] == 31 * 4 + 5 * 2
    idle, learning = summary["search"]["points"]
    assert idle["accuracy"] < 0.93 < learning["accuracy"]
    assert sqnet.load_model(tmp_path / "m.onnx").info["training"]["recipe"]["learning_rate"] == 0.02


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("resnet", {}, "no architecture"),
        ("mlp", {"data": None}, "needs --data"),
        ("mlp", {"epochs": 0}, "--epochs must be"),
        ("mlp", {"learning_rate": float("nan")}, "--learning-rate must be"),
        ("mlp", {"dropout": 1}, "--dropout must be"),
        ("mlp", {"hidden": (5, 0)}, "--hidden must be"),
        ("mlp", {"hidden": (10**5, 10**5)}, "past the limit"),
        ("mlp", {"activation": "gelu"}, "--activation must be"),
        ("mlp", {"weight_bits": 1}, "--weight-bits must be"),
        ("faa-cnn", {"formats": "missing.toml"}, "does not exist"),
        ("mlp", {"area_cost": 1.0}, "does not apply"),
        ("mlp", {"lean": True, "recipe": "paper"}, "no recipe"),
        ("mlp", {"search": {"depth": [1]}}, "no option is called 'depth'"),
        ("mlp", {"search": {"l2": ["much"]}}, "--l2 must be"),
        ("mlp", {"cv": (1, 500)}, "rarest class"),
        ("mlp", {"optimiser": "sgd", "learning_rate": 1e6}, "diverged"),
        ("faa-cnn", {}, "needs images"),
        ("faa-cnn", {"lean": True}, "--lean does not apply"),
        ("faa-cnn", {"data": (stripes()[0], ["a", "b"] * 60)}, "--positive 'a' or 'b'"),
        ("threshold", {"epochs": 3}, "--epochs does not apply"),
        ("threshold", {"data": stripes(classes=3)}, "two classes"),
        ("wbc", {"cv": (1, 5)}, "has seen the rows"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(architecture, options, message, tmp_path):
    with pytest.raises(sqnet.InputError, match=message):
        sqnet.train(architecture, tmp_path / "m.onnx", **{"data": "wbc", **options})
    assert not list(tmp_path.glob("*.onnx"))


def test_the_data_file_cannot_be_the_output(tmp_path):
    with pytest.raises(sqnet.InputError, match=r"\.onnx"):
        sqnet.train("mlp", tmp_path / "rows.csv", data=tmp_path / "rows.csv")
