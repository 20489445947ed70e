"""A design folder: ``design.json`` and the files that it names."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sqnet.graph import files, folders, migration
from sqnet.graph.errors import InputError
from sqnet.graph.interface import Ports, Probe, Timing
from sqnet.graph.network import Model
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.record import Record
from sqnet.graph.weight_map import WeightMap

FORMAT_VERSION = 2
MANIFEST = "design.json"
FLOAT_MODEL, QUANTISED_MODEL, WEIGHT_MAP = "float.npz", "quantised.npz", "weight_map.npz"


@dataclass(frozen=True, eq=False)
class Details(Record):
    """The keys of ``design.json`` that say how a design was made and what it costs."""

    command: str | None = None
    options: Mapping[str, Any] | None = None
    quantisation: Mapping[str, Any] | None = None
    hardware: Mapping[str, Any] | None = None
    estimated_area: Mapping[str, float] | None = None
    synthetic: bool = False
    board: Mapping[str, Any] | None = None
    #: The part's name, and all the keys of its file, which may be the user's own.
    part: str | None = None
    part_file: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Design:
    folder: Path
    top: str
    #: The core's Verilog, relative to the folder.
    sources: tuple[str, ...]
    model: Model
    graph: QuantGraph
    timing: Timing
    probes: tuple[Probe, ...]
    #: None where the weights are constant.
    weight_map: WeightMap | None
    #: Sixteen hex digits that differ with the hardware, its clock or its power-up weights.
    identity: str
    details: Details

    @property
    def ports(self) -> Ports:
        return Ports.of(self.graph)

    @property
    def input_beats(self) -> int:
        return self.graph.input_shape.pixels

    @property
    def output_beats(self) -> int:
        return self.graph.output_shape.pixels

    @property
    def source_paths(self) -> list[Path]:
        return [self.folder / source for source in self.sources]

    def manifest(self) -> dict[str, Any]:
        weights = self.weight_map
        return {
            "format_version": FORMAT_VERSION,
            "top": self.top,
            "sources": list(self.sources),
            "identity": self.identity,
            "output": self.graph.kind.name,
            "threshold": self.graph.threshold if self.ports.label.count else None,
            "labels": list(self.model.labels),
            "input_shape": list(self.graph.input_shape),
            "input_beats": self.input_beats,
            "input_scaling": self._input_scaling(),
            "output_shape": list(self.graph.output_shape),
            "output_beats": self.output_beats,
            **asdict(self.timing),
            "rounding": self.graph.rounding,
            "formats": {name: fmt.json() for name, fmt in self.graph.formats.items()},
            "ports": asdict(self.ports),
            "weight_port": weights
            and {"address_bits": weights.address_bits, "data_bits": weights.data_bits},
            "probes": [asdict(probe) for probe in self.probes],
            **self.details,
        }

    def _input_scaling(self) -> dict[str, Any]:
        """What the host does to raw values before it rounds them to the input's format."""
        model, reader = self.model, self.model.reader
        columns = [column.get("name") for column in reader.columns or ()]
        black, white = reader.black, reader.white
        if reader.kind == "images" and black is None:
            black, white = [0], [1]
        return {
            "columns": columns or model.info.features,
            "black": black,
            "white": white,
            "offset": None if model.offset is None else model.offset.tolist(),
            "scale": None if model.scale is None else model.scale.tolist(),
        }

    def files(self) -> dict[str, bytes]:
        """Everything in the folder but the Verilog, by relative path."""
        stored = {FLOAT_MODEL: files.dumps(self.model), QUANTISED_MODEL: files.dumps(self.graph)}
        if self.weight_map:
            stored[WEIGHT_MAP] = files.dumps(self.weight_map)
        return stored | {MANIFEST: (json.dumps(self.manifest(), indent=2) + "\n").encode()}

    @classmethod
    def load(cls, folder: "str | os.PathLike[str] | Design") -> "Design":
        if isinstance(folder, Design):
            return folder
        folder = Path(folder)
        folders.recover(folder)
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder} is not a design folder: it has no {MANIFEST}")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
                raise InputError(
                    f"{path} has format version {stored['format_version']}, and this sqnet reads "
                    f"up to version {FORMAT_VERSION}; upgrade sqnet"
                )
            graph = files.load(folder / QUANTISED_MODEL, QuantGraph)
            weight_map = stored["weight_port"] and files.load(folder / WEIGHT_MAP, WeightMap)
            if stored["format_version"] == 1:
                writes = weight_map.image(graph) if weight_map else None
                stored["identity"] = migration.identity(stored, folder / QUANTISED_MODEL, writes)
            design = cls(
                folder,
                stored["top"],
                tuple(stored["sources"]),
                files.load(folder / FLOAT_MODEL, Model),
                graph,
                Timing(*(int(stored[f"{k}_cycles"]) for k in ("latency", "interval", "startup"))),
                tuple(Probe(**probe) for probe in stored["probes"]),
                weight_map,
                stored["identity"],
                Details.of(stored),
            )
            missing = [source for source in design.source_paths if not source.is_file()]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from None
        if missing:
            raise InputError(f"{missing[0]} is missing")
        return design
