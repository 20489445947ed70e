"""What each ONNX operator makes of the model's data. To support another, add a function here."""

from sqnet.importer.operators import classifiers, dense, elementwise, layout, windows
from sqnet.importer.operators.calls import OPERATORS, Call

__all__ = ["OPERATORS", "Call", "classifiers", "dense", "elementwise", "layout", "windows"]
