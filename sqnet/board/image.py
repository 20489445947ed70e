"""Writing the weights image: all that the driver needs to run one model on one design."""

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
    ports, channels = design.ports, model.graph.input_shape.channels
    names: Any = model.info.features or [None for _ in range(channels)]
    description = {
        **{"format": FORMAT, "version": VERSION},
        "hardware": {
            **{"top": design.top, "identity": design.identity, "clock_mhz": _clock(design)},
            **{"magic": MAGIC, "registers": REGISTERS, "status": STATUS},
            "ports": asdict(ports),
            "input_bytes": 4 * words(ports.input_bits),
            "output_bytes": 4 * words(ports.output_bits),
            "input_format": asdict(graph.input_format),
            "rounding": graph.rounding,
            "score_frac": graph.output.out.frac,
            **asdict(design.timing),
        },
        "model": {
            **{"labels": model.labels, "shape": model.graph.input_shape},
            "reader": dict(model.reader),
            "features": names,
            "layout": model.info.layout,
            "softmax": model.softmax,
            "synthetic": bool(model.info.synthetic),
        },
    }
    writes = design.weight_map.image(graph) if design.weight_map else np.zeros((0, 2), np.int64)
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    offset = np.atleast_1d(np.float32(0) if model.offset is None else model.offset)
    scale = np.atleast_1d(np.float32(1) if model.scale is None else model.scale)
    np.savez_compressed(out := io.BytesIO(), json=text, writes=writes, offset=offset, scale=scale)
    return out.getvalue()


def _clock(design: Design) -> float | None:
    return design.details.get("board", {}).get("clock_mhz")
