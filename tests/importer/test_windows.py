"""Convolution, pooling, resizing and padding with any attributes, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sqnet.graph.ops import Window

ranks, groups = st.sampled_from([1, 2]), st.sampled_from([1, 2, 4])
MODES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def draw(data, count, low, high):
    return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


def sized(rank, channels=4):
    return f"n,{channels},9" if rank == 1 else f"n,{channels},7,9"


def macs(model):
    return sum(map(model.graph.macs, model.graph.nodes))


@given(st.data(), ranks, groups)
@settings(max_examples=60)
def test_convolutions_cost_their_own_taps_and_no_more(imported, data, rank, group):
    kernel, strides, dilations = (draw(data, rank, 1, 3) for _ in range(3))
    pads = draw(data, 2 * rank, 0, 3)
    body = f"y = Conv<{strides=}, {pads=}, {dilations=}, {group=}>(x, w, b)"
    model = imported(sized(rank), body, w=(8, 4 // group, *kernel), b=(8,))
    assert macs(model) == model.graph.output_shape.size * np.prod(kernel) * 4 // group


@given(st.data(), ranks, groups, st.sampled_from(["NOTSET", "SAME_UPPER", "SAME_LOWER"]))
@settings(max_examples=120)
def test_transposed_convolutions(imported, data, rank, group, mode):
    kernel, strides, dilations = (
        draw(data, rank, 1, 4),
        draw(data, rank, 1, 3),
        draw(data, rank, 1, 2),
    )
    output_padding = [data.draw(st.integers(0, stride - 1)) for stride in strides]
    border = f"pads={draw(data, 2 * rank, 0, 3)}, {output_padding=}"
    border = border if mode == "NOTSET" else f'auto_pad="{mode}"'
    body = f"c = ConvTranspose<{strides=}, {dilations=}, {group=}, {border}>(x, w, b); y = Relu(c)"
    imported(sized(rank), body, w=(4, 2, *kernel), b=(2 * group,))


@pytest.mark.parametrize(("taps", "pad", "expected"), [(2, 0, ""), (4, 1, " pool")])
def test_a_transposed_convolution_multiplies_no_inserted_zeros(
    imported, layers, taps, pad, expected
):
    body = (
        f"c = ConvTranspose<strides=[2,2], pads={[pad] * 4}>(x, w); r = Relu(c);"
        "y = Conv<pads=[1,1,1,1]>(r, v)"
    )
    model = imported("n,3,6,6", body, w=(3, 5, taps, taps), v=(1, 5, 3, 3))
    assert layers(model) == f"conv:relu unfold{expected} conv"
    assert model.graph.nodes[0].op.weight.size == 3 * 5 * taps * taps


@given(st.data(), ranks, st.sampled_from([None, 0, 1]), st.integers(0, 1))
@settings(max_examples=150)
def test_pools(imported, data, rank, counted, ceil_mode):
    kernel_shape, strides, dilations = (
        draw(data, rank, 1, 3),
        draw(data, rank, 1, 3),
        draw(data, rank, 1, 2),
    )
    pads = [data.draw(st.integers(0, size - 1)) for size in kernel_shape * 2]
    kind = "MaxPool<" if counted is None else f"AveragePool<count_include_pad={counted}, "
    pool = f"{kind}{kernel_shape=}, {strides=}, {dilations=}, {pads=}, {ceil_mode=}>"
    imported(sized(rank), f"p = {pool}(x); y = Tanh(p)")


@given(
    st.data(),
    ranks,
    st.sampled_from(MODES),
    st.sampled_from(["linear", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.booleans(),
)
@settings(max_examples=200)
def test_resizing(imported, data, rank, coordinates, mode, by_scale):
    size = draw(data, rank, 1, 9)
    how = 'mode="linear"' if mode == "linear" else f'nearest_mode="{mode}"'
    resize = f'Resize<{how}, coordinate_transformation_mode="{coordinates}">'
    if by_scale:
        scales = [data.draw(st.sampled_from([0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 8.0])) for _ in size]
        assume(all(n > 1 or scale % 1 == 0 for n, scale in zip(size, scales, strict=True)))
        body, given = f"r = {resize}(t, , given)", [1.0, 1.0, *scales]
    else:
        body, given = f"r = {resize}(t, , , given)", [1, 2, *draw(data, rank, 2, 20)]
    shape = ",".join(map(str, [1, 2, *size]))
    imported(shape, f"t = Conv(x, w); {body}; y = Tanh(r)", w=(2, 2, *[1] * rank), given=given)


@pytest.mark.parametrize(
    ("mode", "coordinates", "expected"),
    [
        ("nearest", "asymmetric", "upsample"),
        ("linear", "half_pixel", "upsample conv constant mul"),
        ("linear", "asymmetric", "upsample conv constant mul"),
        ("linear", "align_corners", " ".join(["upsample conv constant mul add"] * 2)),
    ],
)
def test_doubling_takes_few_layers(imported, layers, mode, coordinates, expected):
    body = f'y = Resize<mode="{mode}", coordinate_transformation_mode="{coordinates}">(x, , twice)'
    assert layers(imported("n,2,5,6", body, twice=[1.0, 1, 2, 2])) == expected


def test_resizing_with_channels_last(imported):
    model = imported("n,5,6,3", 'y = Resize<mode="linear">(x, , s)', s=[1.0, 2, 3, 1])
    assert (model.graph.output_shape, model.output_index) == ((10, 18, 3), None)


@given(
    st.data(),
    ranks,
    st.sampled_from(["constant", "edge", "reflect", "wrap"]),
    st.sampled_from([0.0, 1.5]),
)
@settings(max_examples=120)
def test_padding_before_anything(imported, data, rank, mode, value):
    before, after = (draw(data, rank, -2 if mode == "constant" else 0, 2) for _ in range(2))
    window = f"kernel_shape={[2] * rank}, pads={draw(data, 2 * rank, 0, 1)}"
    user = data.draw(
        st.sampled_from(["Conv<{}>(p, w)", "MaxPool<{}>(p)", "AveragePool<{}>(p)", "Tanh(p)"])
    )
    body = f'c = Conv(x, w); p = Pad<mode="{mode}">(c, pads, value); y = {user.format(window)}'
    imported(
        sized(rank, 2), body, w=(2, 2, *[2] * rank), pads=[0, 0, *before, 0, 0, *after], value=value
    )


@pytest.mark.parametrize(
    "causal",
    [
        "p = Pad(x, left); c = Conv<dilations=[2]>(p, w); y = Relu(c)",
        "c = Conv<dilations=[2], pads=[4,4]>(x, w); r = Relu(c); y = Slice(r, first, cut, time)",
    ],
)
def test_a_causal_convolution_is_one_layer_on_one_row(imported, causal):
    constants = {"left": [0, 0, 4, 0, 0, 0], "first": [0], "cut": [-4], "time": [2]}
    (node,) = imported("n,2,12", causal, w=(3, 2, 3), **constants).graph.nodes
    assert node.op.window == Window((1, 3), pads=(0, 4, 0, 0), dilation=(1, 2))


def test_a_signal_stays_one_row_where_an_exporter_stands_it_upright(imported, layers):
    body = (
        "u = Unsqueeze(x, two); t = Transpose<perm=[0,3,1,2]>(u); c = Conv(t, w);"
        "y = MaxPool<kernel_shape=[2,1], strides=[2,1]>(c)"
    )
    model = imported("n,12,3", body, two=[2], w=(4, 3, 3, 1))
    assert (model.info.layout, model.graph.input_shape) == ("channels_last", (1, 12, 3))
    assert (layers(model), model.graph.output_shape) == ("conv pool", (1, 5, 4))
