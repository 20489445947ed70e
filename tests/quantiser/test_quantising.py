from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import RELU, Builder, faa_cnn, mlp, model_of, quantised, random_graph, samples_for

from sqnet.data.loading import load
from sqnet.golden import floating
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, Linear, MeanPool
from sqnet.graph.provenance import Provenance
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import Formats, Widths, read_formats


def calibrated(graph, x=None):
    model = model_of(graph)
    return calibrate(model, load((samples_for(graph, 64) if x is None else x, None), model=model))


def bits(graph):
    return [fmt.bits for fmt in graph.formats.values()]


def test_dense_defaults_are_the_sqish_papers():
    graph = quantised(mlp())
    assert graph.input_format == Format(11, 7)
    assert bits(graph) == [11, 11, 8]
    assert [layer.weight_format.bits for layer in graph.nodes] == [7, 7]


def test_cnn_defaults_are_the_faa_cnn_papers_and_act_bits_sets_what_feeds_a_multiplier():
    assert bits(quantised(faa_cnn(8, 8))) == [16, 8, 8, 16, 16, 16, 16, 16, 16, 8, 16, 16, 8]
    assert bits(quantised(faa_cnn(8, 8), act_bits=6)) == [
        6,
        6,
        6,
        6,
        16,
        16,
        16,
        16,
        6,
        6,
        16,
        6,
        8,
    ]
    assert bits(quantised(faa_cnn(8, 8), act_bits=6, input_bits=9))[:2] == [9, 6]


@given(st.integers(0, 10**6))
@settings(max_examples=40)
def test_rewrites_keep_the_float_scores_and_long_words_track_them(seed):
    graph = random_graph(seed)
    x = samples_for(graph, 16)
    result = quantise(calibrated(graph, x), Widths(20, 20, 20))
    scores = (
        floating.run(graph, x)[1],
        floating.run(result.model.graph, result.model.standardise(x))[1],
    )
    np.testing.assert_allclose(*scores, rtol=1e-9, atol=1e-12)
    assert result.errors[graph.output.name] < 0.03  # scores have only 8 bits
    for node in result.graph.nodes:
        assert not isinstance(node.op, MeanPool) or node.op.divisor.bit_count() == 1


def test_corrections_cut_the_error_of_short_words():
    calibration = calibrated(faa_cnn(16, 16))
    plain, corrected = (
        quantise(calibration, Widths(8, 6, 8, Formats(correct=on))) for on in (False, True)
    )
    assert corrected.errors["meanpool11"] < plain.errors["meanpool11"] / 3


def test_test_rows_never_calibrate():
    model, x = model_of(mlp()), samples_for(mlp(), 8)
    dataset = replace(
        load((x, None), model=model), splits={"val": np.arange(5), "test": np.arange(5, 8)}
    )
    np.testing.assert_array_equal(calibrate(model, dataset).x, x[:5])


def cancelling():
    """The class lies in the small difference of two large sums."""
    b = Builder((1, 1, 2))
    b.add(Linear(np.array([[[[8.0, 8.01], [8.01, 8.0]]]]), np.zeros(2)), INPUT)
    return b.graph()


def test_default_words_widen_until_they_agree_but_given_ones_are_obeyed():
    calibration = calibrated(cancelling())
    widened, given_bits = quantise(calibration), quantise(calibration, Widths(weight_bits=7))
    assert widened.agreement >= 0.99 and widened.widened[0] > 0
    assert given_bits.agreement < 0.9 and given_bits.graph.output.weight_format.bits == 7


def test_a_hopeless_model_fails_naming_the_tensor():
    b = Builder((1, 1, 2))
    doubled = b.add(Add(), INPUT, INPUT)  # which no scaler can be undone through
    b.add(Linear(np.array([[[[0.0], [1.0]]]]), np.zeros(1)), doubled)
    with pytest.raises(CheckError, match=r"even at 23-bit.*mostly at 'linear2'"):
        quantise(calibrated(b.graph(), samples_for(b.graph(), 64) * [1e12, 1]))


def test_the_layer_that_loses_accuracy_is_named_and_its_clipping_counted():
    b = Builder((1, 1, 6))
    b.linear(b.linear(b.linear(INPUT, 8, activation=RELU), 8), 3)
    formats = {"rescale": False, "layers": {"linear2": {"out": "s11.12"}}}
    result = quantise(calibrated(b.graph()), Widths(formats=formats))
    assert result.culprit == "linear2"
    assert result.clipping["linear2"] > 0.5 > result.clipping["linear1"]


def test_paper_formats_are_table_3_with_relu_channels_rescaled_to_fit():
    graph = faa_cnn(8, 8)
    loud = replace(
        graph.nodes[0], op=replace(graph.nodes[0].op, weight=graph.nodes[0].op.weight * 9)
    )
    result = quantise(
        calibrated(replace(graph, nodes=(loud, *graph.nodes[1:]))), Widths(formats="paper")
    )
    assert result.graph.rounding == "floor"
    formats = [str(fmt) for fmt in result.graph.formats.values()]
    assert formats[:4] + formats[-3:] == [
        "u16.15",
        "u8.7",
        "u8.7",
        "u16.11",
        "s16.10",
        "s16.12",
        "u8.7",
    ]
    assert result.clipping["linear1"] == 0 and "linear1" not in result.parameter_clipping
    assert result.parameter_clipping["linear4"] > 0


def test_a_formats_file_round_trips(tmp_path):
    graph = quantised(faa_cnn(6, 5), "floor", weight_bits=5)
    (path := tmp_path / "formats.toml").write_text(Formats.of(graph).toml())
    again = quantise(calibrated(faa_cnn(6, 5)), Widths(formats=path)).graph
    assert Formats.of(again) == Formats.of(graph)


def test_a_formats_file_may_quote_numbers_and_use_capitals():
    typed = Formats.parse({"rounding": "Floor", "input": "5", "layers": {"a": {"out": "U8.7"}}})
    assert typed == Formats.parse(
        {"rounding": "floor", "input": 5, "layers": {"a": {"out": "u8.7"}}}
    )


def test_a_model_trained_in_its_formats_keeps_its_codes():
    graph = quantised(mlp(), weight_bits=3)
    nodes = [
        replace(n, op=Linear(q.op.weight * q.weight_format.step, q.op.bias * q.bias_format.step))
        for n, q in zip(mlp().nodes, graph.nodes, strict=True)
    ]
    calibration = calibrated(replace(mlp(), nodes=tuple(nodes)))
    model = replace(calibration.model, info=Provenance(formats=Formats.of(graph).table()))
    for got, layer in zip(
        quantise(replace(calibration, model=model)).graph.nodes, graph.nodes, strict=True
    ):
        assert (got.op.weight == layer.op.weight).all() and (got.op.bias == layer.op.bias).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input = 99", "2 to 32 bits"),
        ("input = 'q4.12'", "such as 's11.7'"),
        ("rounding = 'up'", "'nearest' or 'floor'"),
        ("[layers.linear1]\nwieghts = 4", "cannot have 'wieghts'"),
        ("[layers.nope]\nout = 4", "its layers are linear1, linear2"),
        ("layers = 3", "must be tables"),
        ("input = ", "formats.toml"),
        ("", "is empty"),
    ],
)
def test_a_bad_formats_file_is_refused_by_name(text, message, tmp_path):
    (path := tmp_path / "formats.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_formats(path, dense=True).by_layer(mlp())


@pytest.mark.parametrize("widths", [{"weight_bits": 1}, {"act_bits": 25}, {"input_bits": 0}])
def test_impossible_widths_are_refused_with_the_range(widths):
    with pytest.raises(InputError, match="from 2 to 24"):
        Widths(**widths)
