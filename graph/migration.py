"""What design folders of format 1 do not state."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.graph import files


def identity(manifest: Mapping[str, Any], quantised: Path, writes: np.ndarray | None) -> str:
    """The identity that a format 1 design has in its hardware and in its weights images.

    Only a board's design stores it. For the others it is hashed here from the fields as they lie
    in the file ``quantised``, so that nothing which a later graph gains can change it.
    """
    if board := manifest.get("board"):
        return board["identity"]
    graph = files.read(quantised, lambda name, members: members | {"class": name})
    timing = {f"{k}_cycles": manifest[f"{k}_cycles"] for k in ("latency", "interval", "startup")}
    facts = [manifest["top"], timing, manifest.get("hardware"), None]
    facts += [graph["input_shape"], _bare(graph["input_format"]), graph["rounding"]]
    facts.append(None if writes is None else writes.tolist())
    for layer in graph["nodes"]:
        name, op = layer["op"]["class"], _bare(layer["op"])
        if name == "Linear":
            op = [op["window"], op["weight"].tolist(), op["bias"].tolist()]
        facts.append(_bare(layer) | {"op": [name, op]})
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _bare(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _bare(member) for key, member in value.items() if key != "class"}
