"""Writing the weights image: all that a driver needs to run one model on one design."""

import io
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from sqnet.driver.image import FORMAT, VERSION
from sqnet.graph.design import Design
from sqnet.graph.network import Model
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.board.overlay import words
from sqnet.hdl.board.registers import MAGIC, REGISTERS, STATUS


def weights_image(design: Design, model: Model, graph: QuantGraph) -> bytes:
    """An ``.npz`` of a description in JSON and the arrays of `sqnet.driver.image.Image`.

    ``graph`` is ``model`` quantised in the design's shape and formats. The model may have fewer
    inputs, and the driver then sends zeros for the rest.
    """
    shape = model.graph.input_shape
    unnamed: Any = [None] * shape.channels
    description = {
        "format": FORMAT,
        "version": VERSION,
        "hardware": _hardware(design, graph),
        "model": {
            "labels": model.labels,
            "shape": shape,
            "reader": dict(model.reader),
            "features": model.info.features or unnamed,
            "layout": model.info.layout,
            "softmax": model.softmax,
            "synthetic": model.info.synthetic,
        },
    }
    arrays: dict[str, Any] = {
        "json": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "writes": weight_writes(design, graph),
        "offset": np.atleast_1d(np.float32(0) if model.offset is None else model.offset),
        "scale": np.atleast_1d(np.float32(1) if model.scale is None else model.scale),
    }
    if model.output_index is not None:
        arrays["output_index"] = model.output_index
    np.savez_compressed(out := io.BytesIO(), **arrays)
    return out.getvalue()


def weight_writes(design: Design, graph: QuantGraph) -> np.ndarray:
    return design.weight_map.image(graph) if design.weight_map else np.zeros((0, 2), np.int64)


def _hardware(design: Design, graph: QuantGraph) -> dict[str, Any]:
    ports, board = design.ports, design.details.board or {}
    hardware = {
        "top": design.top,
        "identity": design.identity,
        "clock_mhz": board.get("clock_mhz"),
        "ports": asdict(ports),
        "input_beats": design.input_beats,
        "input_format": asdict(graph.input_format),
        "rounding": graph.rounding,
        "output": graph.kind.name,
        "output_beats": design.output_beats,
        "output_shape": graph.output_shape,
        "output_format": asdict(graph.output.out),
        **asdict(design.timing),
    }
    if serial := board.get("serial"):
        sizes = {"input_bytes": ports.input_bits // 8, "output_bytes": ports.output_bits // 8}
        return hardware | sizes | {"serial": serial}
    sizes = {
        "input_bytes": 4 * words(ports.input_bits),
        "output_bytes": 4 * words(ports.output_bits),
    }
    return hardware | sizes | {"magic": MAGIC, "registers": REGISTERS, "status": STATUS}
