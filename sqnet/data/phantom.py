"""Synthetic chest slices, normal or with fibrosis-like texture. They show no real anatomy."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from sqnet.driver.scaling import scaled_pixels
from sqnet.graph.ops import Shape
from sqnet.graph.reader import Reader

LABELS = ("normal", "fibrosis")
#: Rows of each split. Classes alternate, so any even run of rows is balanced.
SPLITS = {"train": range(1400), "val": range(1400, 1700), "test": range(1700, 2000)}


@dataclass(frozen=True)
class Phantoms:
    """Slices that are drawn only when asked for."""

    shape: Shape
    seed: int
    reader: Reader

    def __len__(self) -> int:
        return SPLITS["test"].stop

    @property
    def keys(self) -> np.ndarray:
        return np.arange(len(self), dtype="<u8") + np.uint64(self.seed << 32)

    def take(self, rows: np.ndarray) -> np.ndarray:
        x = np.empty((len(rows), *self.shape), np.uint8)
        for i, row in enumerate(rows.tolist()):
            rng = np.random.default_rng([self.seed, row])
            x[i] = draw(rng, *self.shape[:2], fibrosis=bool(row % 2))[..., None]
        return scaled_pixels(x, self.reader)


def draw(rng: np.random.Generator, height: int, width: int, *, fibrosis: bool) -> np.ndarray:
    """One 8-bit slice: body, spine, heart, and two lungs with vessels."""

    def noise(cells: float) -> np.ndarray:
        """Smooth, of about unit spread, with that many blobs across but none under two pixels."""
        grid = [max(2, min(int(cells), side // 2)) for side in (height, width)]
        coarse = Image.fromarray(rng.standard_normal(grid, np.float32))
        return np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))

    zoom, (down, across) = rng.uniform(0.9, 1.05), rng.uniform(-0.04, 0.04, 2).tolist()
    v = np.linspace(-1, 1, height, dtype=np.float32)[:, None] / zoom + down + 0.015 * noise(5)
    u = np.linspace(-1, 1, width, dtype=np.float32) / zoom + across + 0.015 * noise(5)

    def radius(x: float, y: float, a: float, b: float) -> np.ndarray:
        return np.sqrt(((u - x) / a) ** 2 + ((v - y) / b) ** 2)

    def inside(r: np.ndarray) -> np.ndarray:
        return np.clip((1 - r) * 25 + 0.5, 0, 1)

    a, b = rng.uniform(0.29, 0.35), rng.uniform(0.48, 0.58)
    lung_radius = np.minimum(radius(-0.42, 0, a, b), radius(0.42, 0, a, b))
    lungs = inside(lung_radius) * (1 - inside(radius(0.1, -0.2, 0.26, rng.uniform(0.2, 0.3))))

    vessels = np.clip(noise(36) - rng.uniform(1.1, 1.5), 0, 1) * np.clip(
        1.3 - np.abs(u) * 1.4, 0, 1
    )
    texture = 0.6 * vessels + 0.02 * noise(6)
    if fibrosis:
        # A net of thin walls, densest under the pleura and towards the back.
        walls = np.clip(1 - np.abs(noise(rng.uniform(34, 50))) * 2.5, 0, 1)
        reach = lung_radius + 0.25 * v + 0.12 * noise(7) - rng.uniform(0.45, 0.8)
        texture += rng.uniform(0.25, 0.45) * walls * np.clip(reach * 6, 0, 1)
    # The lungs' mean is drawn alike for both classes, so brightness says nothing of the class.
    texture += rng.uniform(0.17, 0.3) - (texture * lungs).sum() / max(lungs.sum(), 1)

    tissue = rng.uniform(0.62, 0.78) + 0.025 * noise(10) + 0.2 * inside(radius(0, 0.52, 0.11, 0.12))
    image = inside(radius(0, 0, 0.92, 0.76)) * (tissue * (1 - lungs) + texture * lungs)
    image += rng.uniform(0.005, 0.02) * rng.standard_normal((height, width), np.float32)
    return np.round(np.clip(image, 0, 1) * 255).astype(np.uint8)
