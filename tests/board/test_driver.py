import csv
import io
import json
import math
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import networks
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Picture
from random_graphs import random_quant_graph

import sqnet
from sqnet.board.benches.tops import build_top
from sqnet.board.image import weights_image
from sqnet.board.vectors import result_beats, synthetic_codes
from sqnet.data.loading import load, read_inputs
from sqnet.driver import beats, codes, samples
from sqnet.driver.board import Driver
from sqnet.driver.image import Image
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.graph.network import Graph, Model
from sqnet.graph.ops import Linear, Shape


def case(model, graph, x, image=None):
    """What the driver must give: golden, on sqnet's own reading of ``x``, spare inputs zero."""
    inputs = fixed.encode(
        model.standardise(load((x, None), model=model).samples(np.arange(len(x)))),
        graph.input_format,
        graph.rounding,
    )
    spare = graph.input_shape.channels - inputs.shape[-1]
    classes, scores = fixed.run(graph, np.pad(inputs, [(0, 0)] * 3 + [(0, spare)]))
    wanted = [
        {"label": model.labels[index], "scores": (row * graph.output.out.step).tolist()}
        for index, row in zip(classes, scores, strict=True)
    ]
    return {"image": str(image), "x": x.tolist(), "dtype": x.dtype.name, "wanted": wanted}


def drive(design, foreign, tmp_path, cases, tests=None):
    design = Design.load(shutil.copytree(design.folder, tmp_path / "on the board"))
    about, stem = design.details["board"], design.folder / "overlay" / design.top
    stem.with_suffix(".bit").write_text(f"wrapper;UserID=0X{about['identity'][8:].upper()};")
    stem.with_suffix(".hwh").touch()
    (tmp_path / "models.json").write_text(json.dumps(cases))
    env = {"DESIGN": design.folder, "MODELS": tmp_path / "models.json"}
    env["FOREIGN"] = foreign.folder / "overlay" / "weights.npz"
    build_top(design, "overlay", sim="icarus").run(
        Path(__file__).with_name("driver_bench.py"),
        env={name: str(path) for name, path in env.items()},
        tests=tests,
        timeout=600,
    )


def wbc_case(design, count):
    x = load("wbc").samples(np.arange(15, 15 + count))[:, 0, 0]
    own = case(design.model, design.graph, x)
    assert own["wanted"] == sqnet.predict(design, x)
    return own


def test_the_mlp_with_a_reload_of_fewer_inputs(board_design, tmp_path):
    design, path = board_design("mlp"), tmp_path / "other.npz"
    # Made from the design's own weights, so that its binary points suit.
    first, last = design.model.graph.nodes
    first = replace(first, op=replace(first.op, weight=-first.op.weight[:, :, 5:18]))
    graph = Graph(Shape(1, 1, 13), (first, last))
    model = Model(graph, ("up", "down"), offset=np.arange(13.0), scale=np.full(13, 0.5))
    x = np.random.default_rng(0).normal(np.arange(13), 2, (300, 13))
    result = sqnet.weights(design, model, path, data=(x, None))
    cases = [wbc_case(design, 8), case(result.model, result.graph, x[:12], path)]
    assert all(len({w["label"] for w in c["wanted"]}) == 2 for c in cases)
    drive(design, board_design("pipelined"), tmp_path, cases)


def test_a_reload_from_breast_cancer_to_heart_disease(board_design, shared_data, tmp_path):
    design, path = board_design("mlp"), tmp_path / "heart.npz"
    table = shared_data / "tabular" / "processed.cleveland.data"
    model = sqnet.train("mlp", data=table, label=14, positive="1,2,3,4")
    result = sqnet.weights(design, model, path, data=table)

    # The file's own cells, with its question marks, go to the driver.
    dataset = load(table, model=result.model)
    cells = [row[:13] for row in csv.reader(table.read_text().split())]
    heart = case(result.model, result.graph, dataset.samples(np.arange(303))[:, 0, 0], path)
    heart |= {"x": cells, "dtype": "str"}
    labels = [result.model.labels[y] for y in dataset.truth()]
    assert np.mean([w["label"] == y for w, y in zip(heart["wanted"], labels, strict=True)]) > 0.8
    drive(design, board_design("pipelined"), tmp_path, [wbc_case(design, 8), heart], "other_models")


@pytest.mark.parametrize("name", ["cnn", pytest.param("colour", marks=pytest.mark.regression)])
def test_images(board_design, name, tmp_path):
    design, path = board_design(name), tmp_path / "other.npz"
    layers = [
        replace(n, op=replace(n.op, bias=~n.op.bias)) if isinstance(n.op, Linear) else n
        for n in design.graph.nodes
    ]
    graph = replace(design.graph, nodes=tuple(layers))
    model = replace(design.model, reader={"version": 1, "kind": "images"})
    path.write_bytes(weights_image(design, model, graph))
    x = np.random.default_rng(0).integers(256, size=(2, *graph.input_shape), dtype=np.uint8)
    cases = [case(design.model, design.graph, x / 255), case(model, graph, x, path)]
    assert cases[0]["wanted"] != cases[1]["wanted"]
    drive(design, board_design("pipelined"), tmp_path, cases)


class GoldenBoard(Driver):
    """A driver whose hardware is the golden model."""

    def __init__(self, design):
        image = weights_image(design, design.model, design.graph)
        super().__init__(Image.parse(io.BytesIO(image), ""))
        self._design = design

    def _exchange(self, sent):
        graph, ports = self._design.graph, self._design.ports
        inputs = beats.unpack(sent.reshape(-1, self._hardware["input_bytes"]), **vars(ports.values))
        results = result_beats(ports, *fixed.run(graph, inputs.reshape(-1, *graph.input_shape)))
        return np.pad(results, [(0, 0), (0, self._hardware["output_bytes"] - results.shape[1])])

    def _load(self, image):
        raise NotImplementedError


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("feature", ["classes", "multilabel", "threshold", "values", "map"])
def test_every_kind_is_answered_as_predict_answers(board_design, feature, seed):
    graph = random_quant_graph(seed, having=[feature, *(["zero_point"] if seed else [])])
    model = Model(graph, tuple(f"label {n}" for n in range(graph.class_count)), softmax=seed == 1)
    if feature == "map" and seed:
        order = np.arange(math.prod(graph.output_shape)).reshape(graph.output_shape)
        model = replace(model, output_index=order.transpose(2, 0, 1))
    design = replace(board_design("arty"), graph=graph, model=model)
    x = graph.input_format.decode(synthetic_codes(graph, 7) + 0.25)
    assert GoldenBoard(design).predict(x) == sqnet.predict(design, x)


def test_an_image_of_version_1_has_all_that_the_driver_asks_for(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "releases" / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    for name, data in (("mlp", "table.csv"), ("cnn", "images.npz")):
        design = Design.load(tmp_path / name / "design")
        board = GoldenBoard(design)
        Driver.__init__(board, Image.read(tmp_path / name / "weights.npz"))
        x = read_inputs(tmp_path / data, design.model).samples(np.arange(5))
        assert board.predict(x) == sqnet.predict(design, x)


def test_the_shipped_driver_imports_only_numpy(board_design):
    code = (
        "import sys, numpy; before = set(sys.modules); import sqnet_driver; "
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    folder = board_design("pipelined").folder / "overlay"
    done = subprocess.run([sys.executable, "-Bc", code], cwd=folder, capture_output=True, text=True)
    assert done.stdout.split() == ["sqnet_driver"], done.stderr


@given(st.integers(1, 32), st.data())
def test_packing_equals_integer_arithmetic(bits, data):
    values = st.integers(-(1 << bits - 1), (1 << bits - 1) - 1)
    codes = data.draw(st.lists(values, min_size=1, max_size=9))
    whole = sum(code % (1 << bits) << bits * i for i, code in enumerate(codes))
    size = (bits * len(codes) + 3) // 8 + 1
    assert beats.pack(np.array([codes]), bits, size).tobytes() == whole.to_bytes(size, "little")
    rows = np.frombuffer((whole << 3 | 7).to_bytes(size, "little"), np.uint8)[None]
    assert beats.unpack(rows, 3, bits, len(codes), True).tolist() == [codes]


@pytest.fixture
def image_of(board_design, tmp_path):
    def make(name, **changes):
        design = board_design(name)
        model = replace(design.model, **changes)
        (path := tmp_path / "weights.npz").write_bytes(weights_image(design, model, design.graph))
        return model, design.graph, Image.read(path)

    return make


def assert_prepared_alike(model, graph, image, files, *inputs):
    dataset = read_inputs(files, model)
    x = model.standardise(dataset.samples(np.arange(len(dataset))))
    wanted = fixed.encode(x, graph.input_format, graph.rounding).reshape(-1, x.shape[-1])
    for given_as in inputs:
        x = samples.standardised(samples.raw_samples(given_as, image.model), image)
        got = codes.encode(x, image.hardware["input_format"], graph.rounding).reshape(wanted.shape)
        np.testing.assert_array_equal(got, wanted)


def test_tables_are_prepared_as_predict_prepares_them(image_of, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "table.csv"
    frame = pd.DataFrame({"id": range(60), "Blood Pressure": rng.normal(0, 9, 60).round(2)})
    frame["sex"], frame["pain"] = rng.choice(["F", "M"], 60), rng.choice(["a", "b", "c"], 60)
    frame["label"] = np.arange(60) % 2
    frame.iloc[3, 1] = frame.iloc[4, 3] = None
    frame.to_csv(path, index=False)
    changes = {"offset": np.arange(5.0), "scale": np.full(5, 0.7), "reader": load(path).reader}
    model, graph, image = image_of("mlp", graph=networks.mlp((5, 5, 2)), **changes)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    shuffled = frame.iloc[:, ::-1].rename(columns={"Blood Pressure": "blood_pressure"})
    cells = [list(row.values())[1:4] for row in rows]
    assert_prepared_alike(model, graph, image, [path], shuffled, rows, cells)

    for bad, complaint in [
        (frame.drop(columns="sex"), "no columns called 'sex'"),
        (frame.assign(pain="d"), "'pain': d is not in"),
        ([["high", "F", "a"]], "'Blood Pressure'.*high"),
        ([["inf", "F", "a"]], "finite"),
        (np.zeros((2, 4)), "takes 5 features"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            samples.raw_samples(bad, image.model)


@pytest.mark.parametrize("name", ["cnn", "colour"])
def test_pictures_are_prepared_as_predict_prepares_them(image_of, name, tmp_path):
    changes = {"offset": np.float32([0.3]), "reader": {"version": 1, "kind": "images"}}
    model, graph, image = image_of(name, **changes)
    pixels = np.random.default_rng(0).integers(256, size=(9, 14, 3), dtype=np.uint8)
    Picture.fromarray(pixels).save(path := tmp_path / "scan.png")
    assert_prepared_alike(model, graph, image, [path], path, [path])
    with pytest.raises(ValueError, match="pixels from 0 to 1"):
        samples.raw_samples(np.full(graph.input_shape, 200.0), image.model)
    with pytest.raises(ValueError, match="takes images of"):
        samples.raw_samples(pixels, image.model)


def test_damaged_and_later_images_are_refused(board_design, tmp_path):
    folder, path = board_design("mlp").folder, tmp_path / "weights.npz"
    whole = (folder / "overlay" / "weights.npz").read_bytes()
    at = len(whole) // 2
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content in (b"", whole[:at], flipped, (folder / "float.npz").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged, or is not a weights image"):
            Image.read(path)
    later = json.dumps({"format": "sqnet weights image", "version": 3}).encode()
    np.savez(path, json=np.frombuffer(later, np.uint8))
    with pytest.raises(ValueError, match="format version 3"):
        Image.read(path)
