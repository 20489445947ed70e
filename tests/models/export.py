"""Remakes the fixtures that `FIXTURES` lists, each with the exporter that users would run.

Usage: python export.py NAME, where that framework and its exporter are installed.
Keras exports through tf2onnx or PyTorch, as KERAS_BACKEND says. The image models are trained for a
moment on scikit-learn's digits, divided by 16; those named ``crop`` take columns 1 to 6 only.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from sklearn.datasets import load_breast_cancer, load_digits

HERE = Path(__file__).parent
DIGITS = load_digits()
IMAGES = (DIGITS.images / 16).astype(np.float32)
WBC = load_breast_cancer()
ROWS = WBC.data.astype(np.float32)


def save(proto, name):
    """Without the stack traces and paths that exporters leave in a file."""
    graph = proto.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    for tensor in graph.initializer:
        tensor.ClearField("metadata_props")
    onnx.save(proto, HERE / f"{name}.onnx")


def from_torch():
    import torch
    from torch import nn
    from torch.nn import functional as F

    def export(name, build, x, y, *, dynamo, **options):
        torch.manual_seed(0)
        net, x, y = build(), torch.tensor(x), torch.tensor(y)
        optimiser = torch.optim.Adam(net.parameters(), 0.02)
        for _ in range(300):
            rows = torch.randint(len(x), (64,))
            optimiser.zero_grad()
            F.cross_entropy(net(x[rows]), y[rows]).backward()
            optimiser.step()
        path = HERE / f"{name}.onnx"
        options |= {"input_names": ["x"], "external_data": False, "verbose": False}
        torch.onnx.export(net.eval(), (x[:2],), path, dynamo=dynamo, **options)
        save(onnx.load(path), name)

    class Paper(nn.Module):
        """Sqish and LogSQNL as their definitions read."""

        def __init__(self):
            super().__init__()
            self.hidden, self.out = nn.Linear(30, 5), nn.Linear(5, 2)
            self.register_buffer("mean", torch.tensor(ROWS.mean(0)))
            self.register_buffer("std", torch.tensor(ROWS.std(0)))

        def forward(self, x):
            z = self.hidden((x - self.mean) / self.std)
            below = torch.where(z >= -2, z + z**2 / 2, torch.zeros_like(z))
            z = self.out(torch.where(z >= 0, z + z**2 / 32, below))
            inside = ((z >= -2) & (z <= 2)).float()
            return inside * ((z - torch.sign(z) * z * z / 4) / 2 + 0.5) + (z > 2).float()

    class Gated(nn.Module):
        """Squeeze-and-excite and spatial gates, SiLU, and a flatten by ``view``."""

        def __init__(self):
            super().__init__()
            self.conv, self.spatial = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 1, 1)
            self.excite, self.out = nn.Linear(4, 4), nn.Linear(4 * 4 * 3, 10)

        def forward(self, x):
            x = F.silu(self.conv((x - 0.3) / 0.4))
            gate = torch.sigmoid(self.excite(x.mean((2, 3))))
            x = gate[:, :, None, None] * x
            x = F.avg_pool2d(x * torch.sigmoid(self.spatial(x)), 2)
            return F.log_softmax(self.out(x.view(x.size(0), -1)), dim=1)

    def strided():
        return nn.Sequential(
            nn.ZeroPad2d((0, 1, 2, 0)),
            nn.Conv2d(1, 4, (3, 2), stride=(2, 1)),
            nn.BatchNorm2d(4),
            nn.MaxPool2d(3, (1, 2), 1, ceil_mode=True),
            nn.LeakyReLU(0.1),
            nn.Conv2d(4, 4, 3, padding=1, groups=2),
            nn.ReLU(),
            nn.BatchNorm2d(4),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(64, 12),
            nn.Tanh(),
            nn.Linear(12, 10),
        )

    crop = IMAGES[:, None, :, 1:7]
    new = {"dynamo": True, "dynamic_shapes": ({0: "n"},)}
    old = {"dynamo": False, "dynamic_axes": {"x": {0: "n"}}}
    export("wbc_sqish_torch", Paper, ROWS, WBC.target, **new)
    export("wbc_sqish_opset14", Paper, ROWS, WBC.target, opset_version=14, **old)
    export("crop_gated_torch", Gated, crop, DIGITS.target, opset_version=23, **new)
    export("crop_gated_opset17", Gated, crop, DIGITS.target, opset_version=17, **old)
    export("crop_strided_torch", strided, crop, DIGITS.target, dynamo=True)
    export("crop_strided_opset13", strided, crop, DIGITS.target, opset_version=13, dynamo=False)


def kinds_from_torch():
    """Untrained networks of the kinds that edge and medical engineers write, in ``kinds/``."""
    import torch
    from torch import nn
    from torch.nn import functional as F

    class UNet(nn.Module):
        """Both ways of enlarging, and the padding that an odd size then needs."""

        def __init__(self):
            super().__init__()
            self.top = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.PReLU(2))
            self.bottom = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(2, 3, 3, padding=1), nn.ReLU6())
            self.up, self.out = nn.ConvTranspose2d(3, 2, 2, 2), nn.Conv2d(7, 2, 1)

        def forward(self, x):
            low = self.bottom(skip := self.top(x))
            smooth = F.interpolate(low, scale_factor=2, mode="bilinear", align_corners=True)
            both = F.pad(torch.cat([self.up(low), smooth], 1), (0, 1, 0, 1))
            return self.out(torch.cat([skip, both], 1)).softmax(1)

    class Causal(nn.Module):
        """A temporal convolutional block, linear upsampling, and a pool of uneven windows."""

        def __init__(self):
            super().__init__()
            self.conv, self.skip = nn.Conv1d(2, 3, 3, padding=4, dilation=2), nn.Conv1d(2, 3, 1)
            self.out = nn.Linear(3 * 5, 2)

        def forward(self, x):
            x = F.gelu(self.conv(x)[:, :, :-4]) + self.skip(x)
            x = F.elu(F.interpolate(x, scale_factor=2, mode="linear"))
            return self.out(F.adaptive_avg_pool1d(x, 5).flatten(1))

    def mobile():
        return nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1),
            nn.Hardswish(),
            nn.Conv2d(4, 4, 3, padding=1, groups=4),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            nn.SiLU(),
            nn.AdaptiveAvgPool2d((2, 3)),
            nn.Flatten(),
            nn.Linear(4 * 2 * 3, 3),
        )

    for name, build, shape, dynamo in [
        ("unet_torch", UNet, (1, 7, 9), True),
        ("unet_opset17", UNet, (1, 7, 9), False),
        ("causal_torch", Causal, (2, 12), True),
        ("mobile_torch", mobile, (3, 9, 13), True),
    ]:
        torch.manual_seed(0)
        path, options = HERE / f"kinds/{name}.onnx", {} if dynamo else {"opset_version": 17}
        example = (torch.zeros(1, *shape),)
        torch.onnx.export(
            build().eval(), example, path, dynamo=dynamo, external_data=False, **options
        )
        save(onnx.load(path), f"kinds/{name}")


def kinds_from_keras():
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    slopes = keras.initializers.RandomUniform(0.1, 0.4)
    autoencoder = keras.Sequential(
        [
            keras.Input((16, 2)),
            layers.Conv1D(3, 3, padding="causal", dilation_rate=2, activation="gelu"),
            layers.MaxPooling1D(4),
            layers.SeparableConv1D(3, 3, padding="same"),
            layers.PReLU(slopes, shared_axes=[1]),
            layers.UpSampling1D(2),
            layers.Conv1DTranspose(2, 3, 2, "same"),
        ]
    )
    autoencoder(np.zeros((1, 16, 2)))
    name = f"kinds/autoencoder_keras_{keras.backend.backend()}"
    autoencoder.export(str(path := HERE / f"{name}.onnx"), format="onnx", verbose=False)
    save(onnx.load(path), name)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def from_keras():
    import keras
    from keras import layers, ops

    def export(name, x, y, inputs, outputs):
        net = keras.Model(inputs, outputs)
        loss = "binary" if outputs.shape[-1] == 1 else "sparse_categorical"
        net.compile(keras.optimizers.Adam(0.02), f"{loss}_crossentropy")
        net.fit(x, y, batch_size=64, epochs=12, verbose=0)
        net(x[:2])
        name = f"{name}_keras_{keras.backend.backend()}"
        net.export(str(path := HERE / f"{name}.onnx"), format="onnx", verbose=False)
        save(onnx.load(path), name)
        path.with_suffix(".onnx.data").unlink(missing_ok=True)

    keras.utils.set_random_seed(0)
    x = inputs = keras.Input((8, 6, 1))
    x = layers.Rescaling(2, -1)(x)
    x = layers.Conv2D(4, 3, strides=(2, 1), padding="same")(x)
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    gate = layers.Dense(4, activation="sigmoid")(layers.GlobalAveragePooling2D()(x))
    gated = layers.Multiply()([x, layers.Reshape((1, 1, 4))(gate)])
    x = layers.Add()([x, gated, layers.Conv2D(4, 1, activation="tanh")(x)])
    x = layers.Flatten()(layers.MaxPooling2D((2, 2))(x))
    x = layers.Dense(10, activation="softmax")(x)
    export("crop", IMAGES[:, :, 1:7, None], DIGITS.target, inputs, x)

    def sqish(z):
        return (
            ops.relu(z)
            + ops.square(ops.relu(z)) / 32
            + (ops.square(ops.clip(z, -2, 0) + 1) - 1) / 2
        )

    x = inputs = keras.Input((30,))
    x = layers.Normalization(mean=ROWS.mean(0), variance=ROWS.var(0))(x)
    x = layers.BatchNormalization(momentum=0.9)(layers.Dense(5, activation=sqish)(x))
    export("wbc", ROWS, WBC.target, inputs, layers.Dense(1, activation="sigmoid")(x))


def from_sklearn():
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    flat = IMAGES.reshape(len(IMAGES), -1)
    binary = make_pipeline(MinMaxScaler(), LogisticRegression(C=10))
    save(to_onnx(binary.fit(ROWS, WBC.target_names[WBC.target]), ROWS[:1]), "wbc_logistic_skl2onnx")
    linear = LogisticRegression(max_iter=500).fit(flat, DIGITS.target + 10)
    save(to_onnx(linear, flat[:1], options={"zipmap": False}), "flat_logistic_skl2onnx")
    mlp = make_pipeline(StandardScaler(), MLPClassifier((8,), "tanh", max_iter=300, random_state=0))
    save(to_onnx(mlp.fit(flat, DIGITS.target), flat[:1].astype(float)), "flat_mlp_skl2onnx")


FIXTURES = {"torch": from_torch, "keras": from_keras, "sklearn": from_sklearn}
FIXTURES |= {"torch-kinds": kinds_from_torch, "keras-kinds": kinds_from_keras}

if __name__ == "__main__":
    FIXTURES[sys.argv[1]]()
