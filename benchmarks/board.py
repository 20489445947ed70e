"""What a board adds to `generate`, and the driver's own work per sample. CPU seconds."""

import os
import tempfile
from pathlib import Path

import numpy as np

import sqnet
from sqnet.board.package import add_board
from sqnet.constraints.boards import load_board
from sqnet.data.loading import load
from sqnet.driver.board import Driver
from sqnet.driver.image import Image


class NoBoard(Driver):
    """Everything that the driver does but wait for the hardware."""

    def _exchange(self, samples):
        return np.zeros((len(samples), self._result_bytes()), np.uint8)

    def _load(self, image):
        pass


def timed(work, *args):
    before = sum(os.times()[:4])
    result = work(*args)
    return result, sum(os.times()[:4]) - before


def main():
    print(f"{'model':8} {'pynq-z2':>8} {'arty':>6} {'samples':>10} {'driver, per second':>19}")
    for name, count in (("wbc", 500_000), ("faa-cnn", 500)):
        with tempfile.TemporaryDirectory() as folder:
            design, clock = sqnet.generate(name, Path(folder, "design")), {"clock_mhz": 10}
            _, serial = timed(add_board, design, load_board("arty-a7-35"), clock)
            (_, files), pynq = timed(add_board, design, load_board("pynq-z2"), clock)
            (path := Path(folder, "weights.npz")).write_bytes(files["overlay/weights.npz"])
            data = load(design.model.info.data, model=design.model)
            x = np.resize(data.samples(np.arange(50)), (count, *design.graph.input_shape))
            _, host = timed(NoBoard(Image.read(path)).run, x)
        print(f"{name:8} {pynq:8.2f} {serial:6.2f} {count:10,} {count / host:19,.0f}")


if __name__ == "__main__":
    main()
