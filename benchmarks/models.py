"""Other people's float models: how close their designs come to onnxruntime, and how long they take.

Needs the models in ../shared/models, or a folder laid out alike as its argument. A design is
calibrated on half of a model's samples, or on its training set, and judged on all the samples, or
on its test set. Models that come with no samples get ECG beats, digits or noise.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from sklearn.datasets import load_digits

import sqnet
from sqnet.cli.common import table
from sqnet.data.loading import load
from sqnet.running import run_fixed

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "models"
MLPERF = ("resnet8", "kws", "vww", "ad")
NOISE_SAMPLES = 200


def samples(path, shape):
    """Samples to calibrate on, samples to judge on, and the classes of those if they are known."""
    if (own := path.with_suffix(".npz")).exists():
        data = np.load(own)
        classes = data["y"] if "y" in data and path.parent.name == "mlperf-tiny" else None
        return data["x"][::2], data["x"], classes
    beats = np.load(path.with_name("ecg.npz"))
    if np.prod(shape) == beats["x_train"][0].size:
        train, test = (beats[key].reshape(-1, *shape) for key in ("x_train", "x_test"))
        return train, test, beats["y_test"] if path.stem == "ecg1d" else None
    if shape == [1, 28, 28]:
        digits = load_digits().images[:NOISE_SAMPLES] / 16
        x = np.pad(np.kron(digits, np.ones((3, 3))), ((0, 0), (2, 2), (2, 2)))[:, None]
    else:
        x = np.random.default_rng(0).normal(size=(NOISE_SAMPLES, *shape))
    return x[::2].astype(np.float32), x.astype(np.float32), None


def measure(path, folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    (port,) = session.get_inputs()
    calibration, x, classes = samples(path, port.shape[1:])
    expected = np.concatenate([session.run(None, {port.name: np.float32([one])})[0] for one in x])

    np.savez(folder / "calibration.npz", x=calibration)
    command = ["generate", path, "--data", folder / "calibration.npz", "-o", folder / "design"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "sqnet", *command], check=True, capture_output=True)
    seconds = time.perf_counter() - start

    design = sqnet.Design.load(folder / "design")
    run = run_fixed(design.model, design.graph, load((x, None), model=design.model))
    got = design.model.in_source_layout(run.scores).reshape(expected.shape)
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    accuracy = sensitivity = verified = ""
    if classes is not None:
        decisions = expected.argmax(axis=1), run.decisions
        accuracy = " / ".join(f"{np.mean(taken == classes):.2%}" for taken in decisions)
        if path.stem == "ecg1d":
            sensitivity = " / ".join(f"{np.mean(taken[classes == 1]):.2%}" for taken in decisions)
    if path.parent.name == "pytorch":
        verified = verification(design)
    return path.stem, len(x), f"{error:.3%}", accuracy, sensitivity, f"{seconds:.1f} s", verified


def verification(design):
    try:
        sqnet.verify(design)
    except sqnet.CheckError as error:
        print(error, file=sys.stderr)
        return "FAILED"
    return "passed"


def main():
    models = Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_FOLDER
    if not models.is_dir():
        print(f"skipped: needs the published models in {models}")
        return
    paths = [models / "mlperf-tiny" / f"{name}.onnx" for name in MLPERF]
    rows = []
    for path in [*paths, *sorted((models / "pytorch").glob("*.onnx"))]:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(path, Path(folder)))
    header = ["model", "samples", "relative error", "accuracy: source / design"]
    print(table([*header, "sensitivity: source / design", "generate", "verify"], rows))


if __name__ == "__main__":
    main()
