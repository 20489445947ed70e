"""The one way in for models."""

import os
from pathlib import Path
from typing import Any

from sqnet.graph.errors import InputError, SqnetError
from sqnet.graph.network import Model

BUNDLED = Path(__file__).parents[1] / "models"
_EXPORTERS = {
    (".pt", ".pth", ".pt2", ".ckpt", ".safetensors"): "torch.onnx.export",
    (".h5", ".keras"): "model.export(path, format='onnx')",
    (".pkl", ".pickle", ".joblib"): "skl2onnx, or pass the fitted estimator to sqnet in Python",
}


def load_model(source: Any) -> Model:
    """An ONNX or TFLite file, a bundled model's name or a fitted scikit-learn estimator.

    The result has been run beside its source, and gives the same values.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike):
        source = _find(source)
        name, read = str(source), _read_file
    elif hasattr(source, "get_params"):
        name, read = f"the {type(source).__name__}", _read_estimator
    else:
        raise InputError(
            "a model is an ONNX or TFLite file's path, a bundled name or a fitted scikit-learn "
            f"estimator, not a {type(source).__name__}; export PyTorch and Keras models to ONNX"
        )
    try:
        return read(source)
    except InputError as error:
        raise InputError(f"cannot import {name}: {error}") from None
    except (OSError, SqnetError):
        raise
    except Exception as error:  # onnx, onnxruntime, numpy and json each have their own
        raise InputError(
            f"cannot import {name}: it is damaged or inconsistent ({type(error).__name__}: {error})"
        ) from error


# Each reader is imported when it is needed, since its library takes a while to load.
def _read_estimator(source: Any) -> Model:
    from sqnet.importer.estimators.reading import read_estimator

    return read_estimator(source)


def _read_file(source: Any) -> Model:
    for suffixes, exporter in _EXPORTERS.items():
        if source.suffix.lower() in suffixes:
            raise InputError(f"only ONNX and TFLite files are read; export it with {exporter}")
    with source.open("rb") as file:
        is_tflite = source.suffix.lower() == ".tflite" or file.read(8)[4:] == b"TFL3"
    if is_tflite:
        from sqnet.importer.tflite.reading import read_tflite

        return read_tflite(source)
    from sqnet.importer import files, parsing, stored
    from sqnet.importer.quantised.reading import is_quantised, read_quantised

    proto = parsing.parse(source)
    if is_quantised(proto):
        return read_quantised(proto)
    return stored.read_stored(proto) if stored.is_stored(proto) else files.read_float(proto)


def _find(source: str | os.PathLike[str]) -> Path:
    if (path := Path(source)).is_file():
        return path
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.onnx"))}
    if str(source) in bundled:
        return bundled[str(source)]
    problem = "is a folder" if path.is_dir() else "does not exist"
    raise InputError(
        f"the model {path} {problem}; give an ONNX or TFLite file, "
        f"or a bundled name ({', '.join(bundled)})"
    )
