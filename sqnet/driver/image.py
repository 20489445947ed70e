"""Reading a weights image: one model's weights and preprocessing, for one design."""

from __future__ import annotations

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

FORMAT, VERSION = "sqnet weights image", 2


@dataclass(frozen=True, eq=False)
class Image:
    hardware: dict[str, Any]
    model: dict[str, Any]
    #: Rows of (address, data) for the weight port.
    writes: np.ndarray
    #: The core takes ``(x - offset) * scale``.
    offset: np.ndarray
    scale: np.ndarray
    #: A result in the source model's own layout, as indices into its scores.
    output_index: np.ndarray | None = None

    @classmethod
    def read(cls, path: str | os.PathLike[str] | Image) -> Image:
        if isinstance(path, Image):
            return path
        with Path(path).open("rb") as file:
            return cls.parse(file, str(path))

    @classmethod
    def parse(cls, file: BinaryIO, name: str) -> Image:
        try:
            archive = np.load(file, allow_pickle=False)
            arrays = {key: archive[key] for key in archive}
            description = json.loads(arrays.pop("json").tobytes())
            ours, version = description["format"] == FORMAT, description["version"]
            if version == 1:
                _upgrade(description)
            if ours and version in (1, VERSION):
                return cls(description["hardware"], description["model"], **arrays)
        except Exception:  # zipfile, zlib, numpy and json each have their own
            ours = False
        if not ours:
            raise ValueError(f"{name} is damaged, or is not a weights image from `sqnet weights`")
        raise ValueError(
            f"{name} has format version {version}, and this driver reads up to version {VERSION}"
        )

    @property
    def tag(self) -> int:
        return tag(self.writes)


def tag(writes: np.ndarray) -> int:
    """Names a set of weights on a board, where 0 means none."""
    return zlib.crc32(writes.tobytes()) or 1


def _upgrade(description: dict[str, Any]) -> None:
    """Version 1 had only classes, and formats with a binary point alone."""
    hardware, (height, width, _) = description["hardware"], description["model"]["shape"]
    plain = {"scale": 1.0, "zero": 0, "ties": "up", "narrow": False}
    hardware.update(
        input_beats=height * width,
        input_format={**plain, **hardware["input_format"]},
        output="classes",
        output_beats=1,
        output_shape=[1, 1, hardware["ports"]["scores"]["count"]],
        output_format={**plain, "frac": hardware.pop("score_frac")},
    )
