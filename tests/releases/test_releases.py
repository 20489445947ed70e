"""What users stored with a release still opens, whole.

``format-1.zip`` holds three models as version 0.1.0 wrote them, trained on the synthetic table and
images beside them, and the design of an imported one with SiLU, groups and dilation.
Never write it again with a later sqnet.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sqnet
from sqnet.driver.image import Image

DATA = {"mlp": "table.csv", "lean": "table.csv", "cnn": "images.npz", "imported": "images.npz"}


@pytest.fixture(params=DATA)
def stored(request, tmp_path):
    """A model's folder, and the data that it was made from."""
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / request.param, tmp_path / DATA[request.param]


def image(path):
    with np.load(path) as arrays:
        return json.loads(arrays["json"].tobytes()), arrays["writes"]


def predicted(folder):
    return json.loads((folder / "predicted.json").read_text())


def test_a_design_predicts_what_it_did(stored):
    folder, data = stored
    assert sqnet.predict(folder / "design", data) == predicted(folder)


def test_a_model_keeps_its_layers_classes_and_trained_formats(stored):
    folder, _ = stored
    model, design = sqnet.load_model(folder / "model.onnx"), sqnet.Design.load(folder / "design")
    if folder.name != "imported":
        assert [node.name for node in model.graph.nodes] == [n.name for n in design.graph.nodes]
    assert (model.labels, model.positive) == (design.model.labels, design.model.positive)
    assert bool(model.info.formats) == (folder.name == "lean")


def test_a_design_verifies(stored):
    folder, data = stored
    assert sqnet.verify(folder / "design", data=data, sim="icarus", effort=0.3).passed


def test_new_weights_carry_the_identity_that_the_hardware_has(stored):
    folder, data = stored
    sqnet.weights(folder / "design", folder / "model.onnx", folder / "new.npz", data=data)
    (old, old_writes), (new, new_writes) = image(folder / "weights.npz"), image(folder / "new.npz")
    assert new["hardware"]["identity"] == old["hardware"]["identity"]
    assert sorted(new_writes[:, 0]) == sorted(old_writes[:, 0])


def test_a_weights_image_opens_in_the_driver(stored):
    folder, _ = stored
    description, writes = image(folder / "weights.npz")
    opened = Image.read(folder / "weights.npz")
    assert opened.hardware["identity"] == description["hardware"]["identity"]
    np.testing.assert_array_equal(opened.writes, writes)


def test_a_design_can_be_generated_over(stored):
    folder, data = stored
    design = sqnet.generate(folder / "model.onnx", folder / "design", data=data)
    labels = [row["label"] for row in sqnet.predict(design.folder, data)]
    assert np.mean(np.equal(labels, [row["label"] for row in predicted(folder)])) >= 0.99
