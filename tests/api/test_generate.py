import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from networks import faa_cnn, mlp, model_of, samples_for
from PIL import Image
from sklearn.datasets import load_breast_cancer

import sqnet
from sqnet.graph.network import Graph
from sqnet.graph.ops import Linear, Shape


def content(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_same_inputs_give_the_same_bytes_and_no_path(wbc_design, sqnet_cli, tmp_path):
    manifest = json.loads(sqnet_cli("generate", "wbc", "-o", tmp_path / "a b", "--json").stdout)
    made = content(tmp_path / "a b")
    assert made == {name: (wbc_design.folder / name).read_bytes() for name in made}
    assert manifest == json.loads(made["design.json"])
    assert [manifest[k] for k in ("input_beats", "latency_cycles", "interval_cycles")] == [1, 1, 1]
    for path in (tmp_path, Path(sqnet.__file__).parent):
        assert not any(str(path).encode() in data for data in made.values())


def test_engines_agree_in_a_moved_folder(wbc_design, sqnet_cli, tmp_path):
    x, y = load_breast_cancer(return_X_y=True)
    np.savez(tmp_path / "rows.npz", x=x)
    moved = shutil.copytree(wbc_design.folder, tmp_path / "moved")
    done = sqnet_cli("predict", moved, tmp_path / "rows.npz", "--json")
    golden, floating = json.loads(done.stdout), sqnet.predict(moved, x, engine="float")
    assert "saturated" in done.stderr
    assert golden == sqnet.predict(moved, x, engine="rtl")
    labels = np.array([[row["label"] for row in rows] for rows in (golden, floating)])
    assert np.mean(labels[0] == labels[1]) >= 0.99
    assert np.mean((labels[0] == "benign") == y) > 0.97


@pytest.mark.parametrize(
    ("x", "message"),
    [(np.full((2, 30), np.nan), "row 1 has no features"), (np.ones((2, 29)), "30 features")],
)
def test_bad_samples_are_refused(wbc_design, x, message):
    with pytest.raises(sqnet.InputError, match=message):
        sqnet.predict(wbc_design, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sharing", "0"], "from 1 up"),
        (["--sharing", "2", "--fit", "xc7z020"], "give one"),
        (["--fit", "xc9"], "xc7z020"),
        (["--weight-bits", "70"], "from 2 to 24"),
        (["--weights", "fixed"], "reloadable or constant"),
        (["--labels", "a,b,c"], "2 classes but 3 labels"),
        (["--self-test-data"], "needs --board"),
        (["--formats", "missing.toml"], "does not exist"),
    ],
)
def test_bad_options_leave_nothing(options, message, sqnet_cli, tmp_path):
    done = sqnet_cli("generate", "wbc", "-o", tmp_path / "out", *options, status=2)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_model_without_data_of_its_own_asks_for_some(tmp_path):
    with pytest.raises(sqnet.InputError, match="--data"):
        sqnet.generate(model_of(mlp()), tmp_path)


@pytest.mark.parametrize("name", ["design.json", "float.npz", "quantised.npz", "weight_map.npz"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"[]", None])
def test_a_damaged_folder_is_refused_by_name(wbc_design, name, damage, tmp_path):
    path = shutil.copytree(wbc_design.folder, tmp_path / "design") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(sqnet.InputError, match=name):
        sqnet.Design.load(path.parent)


def test_a_later_format_version_is_refused(wbc_design, tmp_path):
    (tmp_path / "design.json").write_text(json.dumps(wbc_design.manifest() | {"format_version": 9}))
    with pytest.raises(sqnet.InputError, match="version 9"):
        sqnet.Design.load(tmp_path)


def test_a_retrained_model_with_fewer_inputs_reloads(wbc_design, tmp_path):
    graph = wbc_design.model.graph
    first = replace(graph.nodes[0].op, weight=graph.nodes[0].op.weight[:, :, 17:])
    graph = Graph(Shape(1, 1, 13), (replace(graph.nodes[0], op=first), graph.output))
    data = samples_for(graph, 300), None
    result = sqnet.weights(wbc_design, model_of(graph), tmp_path / "image.npz", data=data)
    assert result.graph.formats == wbc_design.graph.formats
    weight = result.graph.nodes[0].op.weight[0, 0]
    assert weight[:13].any() and not weight[13:].any()
    assert (tmp_path / "image.npz").is_file()


def test_a_reload_that_does_not_suit_the_design_is_refused(wbc_design, tmp_path):
    graph, image = mlp(), tmp_path / "image.npz"
    first, data = graph.nodes[0], (samples_for(graph, 300), None)
    loud = replace(first, op=Linear(first.op.weight * 40, first.op.bias))
    with pytest.raises(sqnet.CheckError, match="dense1's weights"):
        sqnet.weights(
            wbc_design, model_of(replace(graph, nodes=(loud, graph.output))), image, data=data
        )
    with pytest.raises(sqnet.InputError, match="shape 1×1×6"):
        sqnet.weights(wbc_design, model_of(mlp((30, 6, 2))), image, data=data)
    assert not image.exists()


def test_images_come_back_in_the_order_given_and_a_folders_are_named(tmp_path):
    graph = faa_cnn(4, 4, channels=(2, 2, 2))
    design = sqnet.generate(model_of(graph), tmp_path / "d", data=(samples_for(graph), None))
    (folder := tmp_path / "scans").mkdir()
    for name, grey in (("a.png", 0), ("b.png", 255)):
        Image.new("L", (4, 4), grey).save(folder / name)
    b, a = sqnet.predict(design, [folder / "b.png", folder / "a.png"])
    assert a != b
    listed = sqnet.predict(design, folder)
    assert [Path(row.pop("file")).name for row in listed] == ["a.png", "b.png"]
    assert listed == [a, b]
