"""What every board does alike: from raw samples to input beats, and from results to answers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from . import codes as fixed_point
from .beats import pack, unpack
from .image import Image
from .samples import raw_samples, standardised

#: Samples are scaled and encoded in batches of about this many values.
BATCH_VALUES = 1 << 20


class BoardError(RuntimeError):
    """The hardware is not the design's, or did not answer as it should."""


class Driver(ABC):
    """Runs the model of a weights image on a board."""

    def __init__(self, image: Image) -> None:
        self._image, self._hardware = image, image.hardware

    @property
    def labels(self) -> list[str]:
        return list(self._image.model["labels"])

    def predict(self, x: Any) -> list[dict[str, Any]]:
        """An answer for each sample, as `sqnet predict` gives them."""
        labels, (decisions, scores) = self.labels, self.run(x)
        rows = scores.tolist()
        if self._hardware["output"] == "values":
            return [{"values": row} for row in rows]
        if self._hardware["output"] == "classes":
            return [{"label": labels[decisions[i]], "scores": row} for i, row in enumerate(rows)]
        chosen = [[labels[index] for index in np.flatnonzero(row)] for row in decisions]
        return [{"labels": chosen[i], "scores": row} for i, row in enumerate(rows)]

    def run(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Decisions and scores for raw samples: an array, or a table's columns by name.

        The decisions are class indices, a row of ones and zeros for each sample, or empty rows.
        """
        image, hardware = self._image, self._hardware
        samples = raw_samples(x, image.model)
        batches = np.array_split(samples, max(min(samples.size // BATCH_VALUES, len(samples)), 1))
        fmt, rounding = hardware["input_format"], hardware["rounding"]
        encoded = (fixed_point.encode(standardised(b, image), fmt, rounding) for b in batches)
        results = [self.run_codes(codes) for codes in encoded]
        decisions = np.concatenate([result[0] for result in results])
        return decisions, self._scores(np.concatenate([result[1] for result in results]))

    def run_codes(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decisions and score codes for input codes (samples, height, width, channels).

        A model may leave the design's last inputs unused. Whatever goes in there meets zeros.
        """
        hardware, ports, count = self._hardware, self._hardware["ports"], len(codes)
        pixels, beats = hardware["input_beats"], hardware["output_beats"]
        rows = codes.reshape(count * pixels, codes.shape[-1])
        sent = pack(rows, ports["values"]["bits"], hardware["input_bytes"])
        received = self._exchange(sent.reshape(count, pixels * hardware["input_bytes"]))
        results = received.reshape(count * beats, hardware["output_bytes"])
        if unpack(results, **ports["bad_frame"]).any():
            raise BoardError("the core received a sample of the wrong length")
        decisions = unpack(results[beats - 1 :: beats], **ports["label"])
        scores = unpack(results, **ports["scores"]).reshape(count, beats * ports["scores"]["count"])
        return decisions[:, 0] if hardware["output"] == "classes" else decisions, scores

    def load_weights(self, path: str | os.PathLike[str] | Image) -> None:
        """Switch to the model in an image from `sqnet weights`: weights, inputs and labels."""
        image = Image.read(path)
        if (theirs := image.hardware["identity"]) != (ours := self._hardware["identity"]):
            raise BoardError(f"the weights image is for another design: {theirs}, not {ours}")
        self._load(image)
        self._image = image

    @abstractmethod
    def _exchange(self, samples: np.ndarray) -> np.ndarray:
        """A row of result bytes for each row of a sample's bytes."""

    @abstractmethod
    def _load(self, image: Image) -> None:
        """Write the weights and their tag."""

    def _check_identity(self, found: int) -> None:
        if f"{found:016x}" != (wanted := self._hardware["identity"]):
            raise BoardError(f"the board holds another design: {found:016x}, not {wanted}")

    def _result_bytes(self) -> int:
        return self._hardware["output_beats"] * self._hardware["output_bytes"]

    def _seconds(self, samples: int) -> float:
        """The longest that the core takes for so many samples."""
        timing = self._hardware
        cycles = timing["startup_cycles"] + timing["latency_cycles"]
        return (cycles + samples * timing["interval_cycles"]) / (timing["clock_mhz"] * 1e6)

    def _scores(self, codes: np.ndarray) -> np.ndarray:
        """As the source model gives them: after any softmax, and in its own layout."""
        image, shape = self._image, self._hardware["output_shape"]
        scores = fixed_point.decode(codes, self._hardware["output_format"]).reshape(-1, shape[-1])
        if image.model["softmax"] and shape[-1] > 1:
            powers = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores = powers / powers.sum(axis=1, keepdims=True)
        if image.output_index is not None:
            return scores.reshape(codes.shape)[:, image.output_index]
        return scores if self._hardware["output_beats"] == 1 else scores.reshape(-1, *shape)
