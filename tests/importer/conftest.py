import numpy as np
import onnx
import onnxruntime
import pytest

from sqnet.driver.columns import from_array
from sqnet.golden import floating
from sqnet.importer.loading import load_model
from sqnet.running import outputs


@pytest.fixture(scope="session")
def onnx_file(tmp_path_factory):
    """Write a graph from ``x`` to ``y``. A constant given as a tuple is random, of that shape."""
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"

    def write(shape, body, opset=19, outputs="y", **constants):
        ports = ", ".join(f"float[?,?] {name}" for name in outputs.split())
        proto = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": {opset}]> g (float[{shape}] x) => ({ports})'
            f"{{ {body.replace(';', chr(10))} }}"
        )
        rng = np.random.default_rng(0)
        for name, value in constants.items():
            value = np.array(rng.normal(size=value) / 2 if isinstance(value, tuple) else value)
            value = value.astype(np.float32) if value.dtype.kind == "f" else value
            proto.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        for output in proto.graph.output:
            output.type.tensor_type.ClearField("shape")
        onnx.save(proto, path)
        return path

    return write


@pytest.fixture(scope="session")
def imported(onnx_file):
    """Import a graph, and compare it with onnxruntime here rather than trust the importer to."""

    def run(*args, **constants):
        model = load_model(path := onnx_file(*args, **constants))
        session = onnxruntime.InferenceSession(path)
        shape = [size if isinstance(size, int) else 5 for size in session.get_inputs()[0].shape]
        x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
        expected = session.run(None, {"x": x})[0]
        if (
            x.ndim > 1
            and model.info.layout == "channels_first"
            and model.graph.input_shape.pixels > 1
        ):
            x = x.reshape(len(x), model.graph.input_shape.channels, -1).swapaxes(1, 2)
        x = from_array(x, model.reader).reshape(-1, *model.graph.input_shape)
        scores = floating.run(model.graph, model.standardise(x))[1]
        got = model.in_source_layout(outputs(model, None, scores).scores)
        if model.graph.output_shape.pixels > 1:
            assert got.shape == expected.shape
        np.testing.assert_allclose(got.reshape(expected.shape), expected, 1e-4, 1e-4)
        return model

    return run


@pytest.fixture(scope="session")
def layers():
    """A model's layers, without their numbers: ``"conv:relu pool dense"``."""

    def describe(node):
        stem = node.name.rstrip("0123456789")
        return f"{stem}:{node.activation.name}" if node.activation else stem

    return lambda model: " ".join(map(describe, model.graph.nodes))
