"""The state of unfinished runs, so that an interrupted one resumes."""

import io
import json
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.support.cache import digest, source_key
from sqnet.support.output import replace_file
from sqnet.support.progress import log

#: Seconds between saves.
INTERVAL = 2.0

History = list[dict[str, Any]]


class Checkpoints:
    """A file in ``folder`` for each stage of training, named by a hash of all that decides it.

    So a run with other data, options or code never finds it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: list[Path] = []
        self._saved = time.monotonic()

    def begin(self, *facts: bytes) -> tuple[list[np.ndarray], History] | None:
        """Start the stage that ``facts`` describe: its saved arrays and history, if any."""
        path = self._folder / f".sqnet-checkpoint-{digest([source_key(), *facts])}.npz"
        self._paths.append(path)
        try:
            with np.load(path, allow_pickle=False) as saved:
                text, *arrays = saved.values()
            history = json.loads(text.tobytes())
        except FileNotFoundError:
            return None
        except (ValueError, EOFError, zipfile.BadZipFile):
            log.info("%s is damaged, so training starts again", path)
            return None
        log.info("Resuming after epoch %d", history[-1]["epoch"])
        return arrays, history

    def save(self, arrays: Sequence[Any], history: History) -> None:
        """Save the current stage, unless that was done a moment ago."""
        if time.monotonic() - self._saved >= INTERVAL:
            text = np.frombuffer(json.dumps(history).encode(), np.uint8)
            np.savez(out := io.BytesIO(), text, *arrays)
            replace_file(self._paths[-1], out.getvalue())
            self._saved = time.monotonic()

    def discard(self) -> None:
        """Once the model is safely written."""
        for path in self._paths:
            path.unlink(missing_ok=True)
