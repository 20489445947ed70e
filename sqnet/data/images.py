"""One image file, PNG, JPEG, TIFF, BMP or DICOM, as pixels of a model's size."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from sqnet.data import dicom
from sqnet.data.request import Request
from sqnet.graph.errors import InputError, SqnetError
from sqnet.graph.ops import Shape

PICTURE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".webp",
    ".pgm",
)
SUFFIXES = PICTURE_SUFFIXES + dicom.SUFFIXES
#: Pillow's other formats include some that start outside programs.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
DEFAULT_SIDE, MAX_SIDE = 128, 4096
MAX_PIXELS = 80_000_000
#: The shares of red, green and blue in grey (ITU-R 601), as Pillow has them.
LUMA = np.array([0.299, 0.587, 0.114])
#: TIFF's tags, and the photometric value for "zero is white".
BITS_PER_SAMPLE, PHOTOMETRIC, MIN_IS_WHITE = 258, 262, 0

Window = Sequence[float] | None


def wanted_shape(request: Request) -> Shape:
    """What images are stretched to: the model's input, or grey of the size asked for."""
    if request.model:
        shape = request.model.graph.input_shape
        if shape.pixels == 1:
            raise InputError(f"the model takes rows of {shape.channels} features, not images")
        if shape.channels not in (1, 3):
            raise InputError(f"the model takes {shape.channels} channels; give it an .npz")
        return shape
    size = DEFAULT_SIDE if request.size is None else request.size
    height, width, channels = (size, size, 1) if isinstance(size, int) else (*size, 1)[:3]
    if not (2 <= min(height, width) <= max(height, width) <= MAX_SIDE and channels in (1, 3)):
        raise InputError(f"images have sides from 2 to {MAX_SIDE} and 1 or 3 channels, not {size}")
    return Shape(height, width, channels)


def inspect(name: str, content: bytes) -> str | None:
    """Check that a file is whole, as cheaply as its format allows, and give its patient's id.

    That is "" if it has none. None is for a DICOM file that is no scan.
    """
    with _naming(name):
        if _takes_pydicom(name, content):
            if (scan := _open_dicom(content)) is None:
                return None
            dicom.render(scan, None)
            return str(scan.get("PatientID") or "")
        image = _open_picture(content)
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()
        return ""


def decode(name: str, content: bytes, shape: Shape, window: Window) -> np.ndarray:
    """Pixels of ``shape``: uint8 or uint16 as the file has them, or else floats from 0 to 1."""
    with _naming(name):
        if _takes_pydicom(name, content):
            pixels = _resized(dicom.render(_open_dicom(content), window), shape)
        else:
            pixels = _picture_pixels(_open_picture(content), shape)
    return np.broadcast_to(np.atleast_3d(pixels), shape)


def decode_mask(name: str, content: bytes, shape: Shape) -> np.ndarray:
    """The class of each pixel, (height, width), for a model whose output has ``shape``."""
    with _naming(name):
        image = ImageOps.exif_transpose(_open_picture(content))
        # A palette's indices are the classes, whatever colours it gives them.
        image = image if image.mode == "P" or image.mode.startswith("I") else image.convert("L")
        mask = np.asarray(image.resize((shape.width, shape.height), Image.Resampling.NEAREST))
        if shape.channels <= 2:
            # One class is marked with 1, or in white, whose edges JPEG blurs.
            return (mask > mask.max() // 2).astype(np.uint8)
        if mask.max() >= min(shape.channels, 256):
            raise InputError(f"it marks class {mask.max()}, but the model has {shape.channels}")
        return mask.astype(np.uint8)


def _picture_pixels(image: Image.Image, shape: Shape) -> np.ndarray:
    tags = dict(getattr(image, "tag_v2", {}))
    ImageOps.exif_transpose(image, in_place=True)
    if not image.mode.startswith(("I", "F")):
        image = image.convert("L" if shape.channels == 1 else "RGB")
        return np.asarray(image.resize((shape.width, shape.height), Image.Resampling.BILINEAR))
    bits = min(np.ravel(tags.get(BITS_PER_SAMPLE, 16))[0], 16)
    values, white = np.asarray(image, np.float32), 1 if image.mode == "F" else 2 ** int(bits) - 1
    if not 0 <= values.min() <= values.max() <= white:
        raise InputError(f"its pixels are not between 0 and {white}")
    # Pillow inverts such a TIFF only up to 8 bits.
    if tags.get(PHOTOMETRIC) == MIN_IS_WHITE:
        return _resized(1 - values / white, shape)
    if white < 2**16 - 1:
        return _resized(values / white, shape)
    return _resized(values, shape).round().astype(np.uint16)


def _resized(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Grey or colour floats at the model's size. Pillow resizes floats one plane at a time."""
    if values.ndim == 3 and shape.channels == 1:
        values = values @ LUMA
    planes = np.moveaxis(np.atleast_3d(values).astype(np.float32), -1, 0)
    size = (shape.width, shape.height)
    resized = (Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes)
    return np.dstack(list(map(np.asarray, resized)))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        # pydicom's warnings quote the fields that they dislike, patients' among them.
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.UnidentifiedImageError:
        raise InputError(f"cannot read the image {name}: it is empty or not an image") from None
    except Exception as error:  # each decoder has its own
        if isinstance(error, SqnetError) and not isinstance(error, InputError):
            raise
        raise InputError(f"cannot read the image {name}: {error}") from None


def _takes_pydicom(name: str, content: bytes) -> bool:
    return dicom.is_dicom(content) or name.lower().endswith(dicom.SUFFIXES)


def _check_size(height: int, width: int, frames: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"it has {height}×{width} pixels, past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise InputError(f"it holds {frames} frames; save each slice as a file of its own")


def _open_picture(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    # A camera's JPEG may carry previews as further frames.
    _check_size(*image.size[::-1], 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    return image


def _open_dicom(content: bytes) -> Any:
    if (scan := dicom.read(content)) is not None:
        _check_size(scan.Rows, scan.Columns, int(scan.get("NumberOfFrames") or 1))
    return scan
