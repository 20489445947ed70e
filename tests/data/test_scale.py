"""A model keeps how it was fed, and the commands and the driver feed it alike."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import sqnet
from sqnet import InputError
from sqnet.data.loading import load, read_inputs
from sqnet.data.preparing import prepare
from sqnet.driver.samples import raw_samples
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Model
from sqnet.graph.ops import Linear, Shape, Window
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.requantise import Requantise

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (24, 4, 4, 3), np.uint8)
GREY = PIXELS[..., :1]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def saved(folder, images):
    folder.mkdir()
    for i, image in enumerate(images):
        Image.fromarray(image.squeeze()).save(folder / f"{i:02}.png")
    return folder


def by_commands(x, model, **reading):
    return read_inputs(x, model, **reading).samples(slice(None))


def by_driver(x, model):
    shape = model.graph.input_shape
    features = model.info.features or [None] * shape.channels
    facts = {"shape": shape, "layout": model.info.layout, "features": features}
    return raw_samples(x, facts | {"reader": dict(model.reader)})


@pytest.mark.parametrize(
    ("reading", "wanted"),
    [
        ({"input_range": "0,255"}, PIXELS),
        ({"input_range": (-1, 1)}, PIXELS / 127.5 - 1),
        ({"input_mean": MEAN, "input_std": "0.229,0.224,0.225"}, (PIXELS / 255 - MEAN) / STD),
        ({"input_range": "0,255", "input_mean": 120}, PIXELS - 120.0),
    ],
)
def test_the_given_scale_is_kept_for_files_arrays_and_the_driver(
    reading, wanted, imported, tmp_path
):
    folder = saved(tmp_path / "scans", PIXELS)
    model, _ = prepare(imported((4, 4, 3)), folder, **reading)
    files = sorted(folder.iterdir())
    for read in (by_commands, by_driver):
        for given in (files, PIXELS, wanted.astype("f4")):
            np.testing.assert_allclose(read(given, model), wanted, atol=1e-4)


@pytest.mark.parametrize("x", [GREY, GREY * 1.0, GREY / 255, GREY / 127.5 - 1])
def test_calibration_arrays_show_the_scale_of_files(x, imported, tmp_path):
    model, _ = prepare(imported((4, 4, 1)), x)
    np.testing.assert_allclose(by_commands(saved(tmp_path / "a", GREY), model), x, atol=1e-4)


@pytest.mark.parametrize(
    ("scaler", "white"),
    [({"offset": [120.0]}, 255), ({"offset": [0.13], "scale": [3.2]}, 1), ({}, None)],
)
def test_a_scale_that_the_model_does_not_show_is_asked_for(scaler, white, imported, tmp_path):
    model = imported((4, 4, 1), **{key: np.array(value) for key, value in scaler.items()})
    folder = saved(tmp_path / "a", GREY)
    if white is None:
        with pytest.raises(InputError, match="--input-range"):
            prepare(model, folder)
    else:
        got = by_commands(folder, prepare(model, folder)[0])
        np.testing.assert_allclose(got, GREY / 255 * white, atol=1e-4)


def test_twelve_bits_in_sixteen_stop_until_the_option_says_so(imported, tmp_path):
    model, _ = prepare(imported((4, 4, 1)), GREY / 255)
    deep = (GREY * (4095 / 255)).round().astype(np.uint16)
    folder = saved(tmp_path / "deep", deep)
    for given in (folder, [folder / "00.png"], deep):
        with pytest.raises(InputError, match=r"another scale.*--pixel-bits"):
            read_inputs(given, model)
    with pytest.raises(ValueError, match="another scale"):
        by_driver(deep[0], model)
    np.testing.assert_allclose(by_commands(folder, model, pixel_bits=12), GREY / 255, atol=2e-4)
    with pytest.raises(InputError, match="--pixel-bits 10 exceeds"):
        read_inputs(folder, model, pixel_bits=10)


def test_one_dark_or_black_slice_is_not_another_scale(imported):
    model, _ = prepare(imported((4, 4, 1)), GREY / 255)
    for dark in (GREY[:1] // 20, GREY[:1] * 0, GREY[:1] * 0.0):
        np.testing.assert_allclose(by_commands(dark, model), dark / 255, atol=1e-6)


TABLE = RNG.normal([100, 5, 37, 0], [10, 1, 0.5, 1], (200, 4))
SIGNALS = RNG.normal(size=(30, 1, 9, 1))


@pytest.mark.parametrize("read", [by_commands, by_driver])
@pytest.mark.parametrize(
    ("calibrated", "new"),
    [
        (GREY / 255, GREY * 1.0),
        (GREY / 255, GREY / 127.5 - 1),
        (GREY * 1.0, GREY[:1] / 255),
        (GREY / 127.5 - 1, GREY / 255),
        (SIGNALS, SIGNALS[:1] * 1000),
        (SIGNALS * 1000, SIGNALS),
        (TABLE, TABLE / [18, 1, 1, 1]),
        (TABLE, TABLE[:1] * 1000),
        ((TABLE - TABLE.mean(0)) / TABLE.std(0), TABLE),
    ],
)
def test_data_on_another_scale_is_refused(calibrated, new, read, imported):
    model, _ = prepare(imported(calibrated.shape[1:] if calibrated.ndim > 2 else 4), calibrated)
    assert len(read(calibrated[:1], model)) == 1
    with pytest.raises(ValueError, match="another scale"):
        read(new, model)


def test_a_user_may_vouch_for_unusual_data_once(imported):
    model, _ = prepare(imported(4), TABLE)
    np.testing.assert_array_equal(
        by_commands(TABLE * 20, model, any_scale=True)[:, 0, 0], TABLE * 20
    )
    again, _ = prepare(model, TABLE * 20, any_scale=True)
    with pytest.raises(InputError, match="another scale"):
        by_commands(TABLE, again)


def test_a_quantised_model_shows_its_pixel_scale_and_takes_no_codes():
    op = Linear(np.ones((4, 4, 1, 2), int), np.zeros(2, int), Window((4, 4)))
    formats = {"out": Format(8, 0), "weight_format": Format(8, 0), "bias_format": Format(8, 0)}
    head = Layer(
        "head", op, (INPUT,), requantise=Requantise.narrowing(0, Format(8, 0), "nearest"), **formats
    )
    graph = QuantGraph(Shape(4, 4, 1), (head,), input_format=Format(8, 0, scale=1 / 255, zero=-128))
    model, _ = prepare(Model(graph, ("0", "1")))
    np.testing.assert_allclose(by_driver(GREY, model), GREY / 255, atol=1e-6)
    with pytest.raises(InputError, match=r"int8.*\(code\+128\)"):
        by_commands(GREY.astype(np.int8), model)


def test_patients_with_a_rare_marker_are_not_another_scale(imported):
    x = TABLE.copy()
    x[0, 1] = 500
    model, _ = prepare(imported(4), x)
    assert len(by_commands(np.tile(x[0], (30, 1)), model)) == 30


@pytest.mark.parametrize("read", [by_commands, by_driver])
def test_an_imported_model_keeps_the_header_that_it_was_calibrated_on(read, imported):
    frame = pd.DataFrame(TABLE, columns=["glucose", "albumin", "temperature", "score"])
    model, _ = prepare(imported(4), frame.assign(diagnosis=np.arange(200) % 2))
    np.testing.assert_array_equal(read(frame[sorted(frame)], model)[:, 0, 0], TABLE)
    with pytest.raises(ValueError, match="'albumin'"):
        read(frame.rename(columns={"albumin": "urea"}), model)


@pytest.mark.parametrize("read", [by_commands, by_driver])
def test_a_pipelines_selection_and_fills_are_applied(read, imported):
    columns = [
        {"name": "c", "number": 3, "fill": 9.0},
        {"name": "a", "number": 1, "fill": 7.0, "missing": 0.0},
        {"name": "c", "number": 3, "indicator": True},
    ]
    model = imported(3, reader={"kind": "table", "source_columns": 3, "columns": columns})
    x = np.array([[1, 2, np.nan], [0, np.nan, 3]])
    for given in (x, pd.DataFrame({"c": x[:, 2], "a": x[:, 0]})):
        assert read(given, model)[:, 0, 0].tolist() == [[9, 1, 1], [3, 7, 0]]


def test_a_design_folder_keeps_the_scale(imported, tmp_path):
    folder = saved(tmp_path / "scans", GREY)
    sqnet.generate(imported((4, 4, 1)), tmp_path / "design", data=folder, input_range="-1,1")
    model = sqnet.Design.load(tmp_path / "design").model
    np.testing.assert_allclose(
        load(folder, model=model).samples([3]), GREY[3:4] / 127.5 - 1, atol=1e-6
    )
