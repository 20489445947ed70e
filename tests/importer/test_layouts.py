"""Joins, slices and reshapes, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

CONV = "c = Conv(x, w); t = Tanh(c);"


@given(
    st.permutations(range(1, 6)), st.sampled_from([(4, 4, 6), (2, 8, 6), (1, 12, 8), (96, 1, 1)])
)
@settings(max_examples=80)
def test_values_in_any_order_feed_a_convolution(imported, order, image):
    body = (
        f"{CONV} r = Reshape(t, five); p = Transpose<perm={[0, *order]}>(r);"
        "i = Reshape(p, image); y = Conv(i, v)"
    )
    constants = {"five": [-1, 4, 2, 2, 2, 3], "image": [-1, *image], "v": (2, image[0], 1, 1)}
    imported("n,2,4,6", body, w=(4, 2, 1, 1), **constants)


@given(
    st.data(),
    st.sampled_from(["n", 2]),
    st.sampled_from(["Conv(s, v)", "Relu(s)", "GlobalMaxPool(s)"]),
)
@settings(max_examples=100)
def test_slices(imported, data, batch, user):
    cuts = [data.draw(st.slices(n).filter(lambda s, n=n: range(n)[s])) for n in (4, 5, 6)]
    starts, ends, steps = zip(
        *(s.indices(n) for s, n in zip(cuts, (4, 5, 6), strict=True)), strict=True
    )
    constants = {
        "a": list(starts),
        "b": [end if end >= 0 else -99 for end in ends],
        "d": list(steps),
    }
    body = f"{CONV} s = Slice(t, a, b, axes, d); y = {user}"
    v = (2, len(range(4)[cuts[0]]), 1, 1)
    imported(f"{batch},2,5,6", body, w=(4, 2, 1, 1), v=v, axes=[1, 2, 3], **constants)


@pytest.mark.parametrize("axis", [1, 2, 3])
@pytest.mark.parametrize("parts", ["t, x", "t, t", "x, t, x", "k, t", "g, t"])
def test_joins_along_any_axis(imported, axis, parts):
    body = (
        f"{CONV} m = GlobalMaxPool(t); s = Shape(t); g = Expand(m, s);"
        f"j = Concat<{axis=}>({parts}); y = Conv(j, v)"
    )
    channels = 2 * len(parts.split()) if axis == 1 else 2
    imported("1,2,3,4", body, w=(2, 2, 1, 1), k=(1, 2, 3, 4), v=(3, channels, 2, 2))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "a, b = Split<axis=1, num_outputs=2>(c); g = Sigmoid(b); y = Mul(a, g)",
            "conv conv:sigmoid mul",
        ),
        (
            'r = Relu(c); d = DepthToSpace<blocksize=2, mode="CRD">(r); y = Conv(d, one)',
            "conv:relu unfold conv",
        ),
        ("r = Relu(c); y = DepthToSpace<blocksize=2>(r)", "conv:relu unfold"),
        (
            "d = Conv(x, v); j = Concat<axis=1>(c, d); n = Mul(j, gains); y = Relu(n)",
            "conv conv concat:relu",
        ),
        ("d = Conv(x, w); j = Concat<axis=1>(c, d); y = Relu(j)", "conv:relu"),
        (
            "p = MaxPool<kernel_shape=[2,2]>(x); a = Flatten(c); b = Flatten(p);"
            "j = Concat<axis=1>(a, b); y = MatMul(j, wide)",
            "conv pool dense dense add",
        ),
        (
            "u = Reshape(c, six); e = Tile(u, twice); r = Reshape(e, large); y = Relu(r)",
            "conv:relu upsample",
        ),
    ],
)
def test_moving_values_costs_no_layer_that_can_be_spared(imported, layers, body, expected):
    constants = {
        "w": (4, 2, 1, 1),
        "v": (4, 2, 3, 3),
        "one": (1, 1, 2, 2),
        "gains": (8, 1, 1),
        "wide": (60, 2),
    }
    constants |= {"six": [-1, 4, 3, 1, 4, 1], "twice": [1, 1, 1, 2, 1, 2], "large": [-1, 4, 6, 8]}
    body = "c = Conv(x, w);" + body.replace("Conv(x, v)", "Conv<pads=[1,1,1,1]>(x, v)")
    assert sorted(layers(imported("n,2,3,4", body, **constants)).split()) == sorted(
        expected.split()
    )


def test_a_vector_becomes_an_image(imported, layers):
    body = "d = MatMul(x, w); r = Relu(d); i = Reshape(r, image); y = Conv(i, v)"
    model = imported("n,5", body, w=(5, 24), image=[-1, 2, 3, 4], v=(1, 2, 2, 2))
    assert layers(model) == "dense:relu unfold conv"


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3, 1, 2]])
def test_a_flat_input_that_is_reshaped_at_once_streams_as_an_image(imported, layers, order):
    body = f"i = Reshape(x, image); t = Transpose<perm={order}>(i); y = Conv(t, w)"
    image = [-1, *np.array([0, 2, 3, 4])[np.argsort(order)][1:]]
    model = imported("n,24", body, image=image, w=(3, 2, 2, 2))
    assert (model.graph.input_shape, layers(model)) == ((3, 4, 2), "conv")


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMax(t, one); y = Mul(t, m)",
        "m = ReduceMin(t, three); y = Sub(t, m)",
        "a = ReduceMean(t, two); b = ReduceMean(t, three); y = Mul(a, b)",
        "s = Transpose<perm=[0,1,3,2]>(t); y = Add(t, s)",
        "m = Mul(t, mask); y = Add(m, mask)",
        "y = MatMul(t, mask)",
        "p = Pad(t, channels); y = Relu(p)",
        "m = Max(t, x); y = Min(m, mask)",
        "g = Greater(t, x); y = Where(g, x, t)",
        "a = Abs(x); s = Add(a, unit); y = Div(t, s)",
    ],
)
def test_operands_that_are_not_laid_out_alike(imported, body):
    constants = {
        "one": [1],
        "two": [2],
        "three": [3],
        "channels": [0, 1, 0, 0, 0, 2, 1, 0],
        "unit": 1.0,
    }
    imported("n,3,4,4", CONV + body, w=(3, 3, 1, 1), mask=(4, 4), **constants)


def test_columns_that_nothing_reads_are_dropped_by_the_host(imported):
    model = imported("n,6", "g = Gather<axis=1>(x, some); y = MatMul(g, w)", some=[4, 1], w=(2, 2))
    assert [column["number"] for column in model.reader.columns] == [2, 5]


def test_the_batch_may_leave_its_axis_between_two_transposes(imported):
    body = "a = Transpose<perm=[2,0,1]>(x); g = Gather(a, some); b = Transpose<perm=[1,2,0]>(g);"
    imported("3,2,6", body + "y = Conv(b, w)", some=[0, 2, 4], w=(2, 2, 2))
