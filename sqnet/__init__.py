"""Small neural networks as Verilog, checked bit for bit against a golden model."""

import importlib
from typing import Any

# Imported on first use: `sqnet --help` stays quick, and the lower folders, which install as
# subpackages, load without the layers above them.
_API = {
    "CheckError": "graph.errors",
    "Design": "graph.design",
    "InputError": "graph.errors",
    "MissingToolError": "graph.errors",
    "Model": "graph.network",
    "SqnetError": "graph.errors",
    "load_model": "importer.loading",
    "doctor": "api.doctor",
    "evaluate": "api.evaluate",
    "generate": "api.generate",
    "predict": "api.predict",
    "reproduce": "api.reproduce",
    "sweep": "api.sweep",
    "synth": "api.synth",
    "train": "api.train",
    "verify": "api.verify",
    "weights": "api.weights",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'sqnet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sqnet.{_API[name]}"), name)


def __dir__() -> list[str]:
    return __all__
