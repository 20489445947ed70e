"""Labels for every kind of output, and how `prepare` settles the kind and names the outputs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sqnet import InputError
from sqnet.data.loading import load
from sqnet.data.preparing import prepare
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Linear, Shape
from sqnet.graph.outputs import Classes, MultiLabel, Values

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5))
ANSWERS = (X[:, :3] > 0).astype(int)


def network(shape, outputs, kind=None, **fields):
    shape, kind = Shape(*shape), kind or Classes()
    op = Linear(np.ones((1, 1, shape.channels, outputs)), np.zeros(outputs))
    graph = Graph(shape, (Node("head", op, (INPUT,)),), kind)
    labels = () if kind == Values() else tuple(map(str, range(graph.class_count)))
    return Model(graph, fields.pop("labels", labels), **fields)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("channels", [1, 3, 7])
def test_signals_are_one_row_images(channels, layout):
    x = RNG.normal(size=(4, 7, channels)).astype("f4")
    model = network((1, 7, channels), 1, Values(), info={"layout": layout})
    own = x.transpose(0, 2, 1) if layout == "channels_first" else x
    for given in (own, own.reshape(4, -1), *([x, x.transpose(0, 2, 1)] if channels < 7 else [])):
        np.testing.assert_array_equal(load(given, model=model).samples(slice(None))[:, 0], x)
    np.testing.assert_array_equal(load(own[0], model=model).samples([0])[0, 0], x[0])


@pytest.mark.parametrize(
    ("outputs", "y", "kind"),
    [
        (3, ANSWERS, "multilabel"),
        (3, np.eye(3)[np.arange(60) % 3], "classes"),
        (3, np.arange(60) % 3, "classes"),
        (3, X[:, :3], "values"),
        (1, np.arange(60) * 7, "values"),
        (1, ANSWERS[:, 0], "classes"),
        (1, None, "classes"),
    ],
)
def test_the_labels_settle_an_open_kind(outputs, y, kind, notes):
    model, dataset = prepare(network((1, 1, 5), outputs), (X, y))
    assert model.graph.kind.name == kind and f"output: {kind}" in notes.text
    if kind != "classes":
        np.testing.assert_array_equal(dataset.truth(), y.reshape(60, -1))


def test_a_conflict_is_asked_about_and_the_option_answers():
    stated = network((1, 1, 5), 3, info={"output": "classes"})
    with pytest.raises(InputError, match=r"one class .* several labels.*--output"):
        prepare(stated, (X, ANSWERS))
    assert prepare(stated, (X, ANSWERS), kind="multilabel")[0].graph.kind == MultiLabel()
    with pytest.raises(InputError, match="classes or values"):
        prepare(network((1, 1, 5), 1), (X, np.arange(60) % 5))


def test_given_names_do_not_make_a_guessed_kind_sure():
    model, _ = prepare(network((1, 1, 5), 3), (X, ANSWERS), labels=["a", "b", "c"])
    assert (model.graph.kind, model.labels) == (MultiLabel(), ("a", "b", "c"))


def test_label_columns_name_the_outputs_and_are_then_found_by_name():
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame[["fever", "cough", "rash"]] = np.where(ANSWERS, "yes", "no")
    model, dataset = prepare(network((1, 1, 5), 3), frame, label="fever,cough,rash")
    assert model.labels == ("fever", "cough", "rash")
    for data in (dataset, load(frame.iloc[:, ::-1], model=model)):
        np.testing.assert_array_equal(data.truth(), ANSWERS)


def test_a_column_of_values_is_found():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(target=X[:, 0] * 3)
    model, _ = prepare(network((1, 1, 5), 1), frame)
    truth = load(frame.iloc[:, ::-1], model=model).truth()
    np.testing.assert_array_equal(truth, X[:, :1] * 3)


def test_maps_and_masks_come_in_the_last_tensors_order():
    index = np.arange(24).reshape(3, 4, 2).transpose(2, 0, 1)
    model = network((3, 4, 1), 2, Values(), output_index=index)
    x, maps = RNG.normal(size=(5, 3, 4)), RNG.normal(size=(5, 2, 3, 4))
    np.testing.assert_array_equal(
        model.in_source_layout(load((x, maps), model=model).truth()), maps
    )
    for masks in (x > 0, (x > 0)[:, None] * 255):
        data = load((x, masks), model=model)
        assert data.target == "masks"
        np.testing.assert_array_equal(model.in_source_layout(data.truth())[:, 1], x > 0)


def test_an_autoencoder_needs_no_labels():
    index = np.arange(24).reshape(3, 4, 2).transpose(2, 0, 1)
    info = {"layout": "channels_first"}
    model = network((3, 4, 2), 2, Values(), output_index=index, info=info)
    x = RNG.normal(size=(5, 2, 3, 4)).astype("f4")
    for given in (x, (x, np.arange(5) % 2)):
        data = load(given, model=model)
        assert data.target == "inputs"
        np.testing.assert_array_equal(model.in_source_layout(data.truth()), x)
    with pytest.raises(InputError, match="gives 24 values, but the data has 12"):
        load((x, x[:, 0]), model=model).truth()


@pytest.mark.parametrize("mask", ["masks/{}.png", "images/{}_mask.png"])
def test_a_segmentation_reads_the_masks_beside_its_scans(mask, tmp_path):
    scans = RNG.integers(0, 256, (3, 4, 4), np.uint8)
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for i, scan in enumerate(scans):
        Image.fromarray(scan).save(tmp_path / f"images/{i}.png")
        Image.fromarray(scan > 99).save(tmp_path / mask.format(i))
    data = load(tmp_path, model=network((4, 4, 1), 1, Values()), input_range="0,1")
    np.testing.assert_array_equal(data.truth(), (scans > 99).reshape(3, -1))


@pytest.mark.parametrize(
    "labels", [("benign", "malignant"), ("B", "M"), ("Benign", "cancer"), ("normal", "tumour")]
)
def test_labels_in_another_order_are_refused(labels):
    model = network((1, 1, 5), 2, labels=("malignant", "benign"), positive=0)
    with pytest.raises(InputError, match="another order"):
        prepare(model, X, labels=labels)
    renamed, data = prepare(model, (X[:2], ["benign", "malignant"]), labels=labels[::-1])
    assert (renamed.labels, data.truth().tolist()) == (labels[::-1], [1, 0])


def test_a_design_of_format_1_is_scored_by_the_names_that_it_says():
    trained = network((1, 1, 5), 2, reader={"classes": {"malignant": 0, "benign": 1}})
    swapped = replace(trained, labels=("benign", "malignant"))
    assert load((X[:2], ["benign", "malignant"]), model=swapped).truth().tolist() == [0, 1]


def test_medmnist_arrays(tmp_path):
    images, y = RNG.integers(0, 256, (9, 4, 4), np.uint8), np.arange(9)[:, None] % 2
    splits = {"train": slice(5), "val": slice(5, 7), "test": slice(7, 9)}
    arrays = {
        f"{s}_{k}": a[r] for s, r in splits.items() for k, a in (("images", images), ("labels", y))
    }
    np.savez(path := tmp_path / "set.npz", **arrays)
    data = load(path)
    assert (data.rows("test").tolist(), data.y.tolist()) == ([7, 8], y.ravel().tolist())
    np.testing.assert_allclose(data.samples(slice(None))[..., 0], images / 255, atol=1e-7)
