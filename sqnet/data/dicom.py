"""A DICOM slice as it is meant to be seen, by the pipeline of the standard (PS3.4 N.2)."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError, require

SUFFIXES = (".dcm", ".dicom", ".ima")
#: Level and width in Hounsfield units.
LUNG_WINDOW = (-600.0, 1500.0)
#: Stored values that cannot reach this low cannot show air, so are not Hounsfield units.
AIR = -900

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
#: These have pixels, but are drawn over a scan.
_OVERLAYS = ("SEG", "RTDOSE")
_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = ("PixelValueTransformationSequence", "FrameVOILUTSequence", "FrameAnatomySequence")
_CHEST = re.compile(r"(?i)chest|thora|lung|pulmo")
_ELSEWHERE = re.compile(r"(?i)head|brain|skull|crani|neck|abdom|liver|pelvi|spine|knee|extrem")


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def read(content: bytes) -> Any:
    """The data set, with an enhanced image's fields where a classic one has them.

    None for a file that is no scan, such as a dose report.
    """
    pydicom = require("pydicom", "dicom")
    scan = pydicom.dcmread(io.BytesIO(content), force=True)
    if scan.get("Modality") in _OVERLAYS:
        return None
    if not any(name in scan for name in _PIXELS):
        kind = scan.get("SOPClassUID") or scan.file_meta.get("MediaStorageSOPClassUID")
        # An image that was cut short has lost its pixels too.
        if not kind or "Rows" in scan or "Image Storage" in kind.name:
            raise InputError("it is not a DICOM file with pixels")
        return None
    if "TransferSyntaxUID" not in scan.file_meta:
        scan.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    groups = [scan.get(name)[0] for name in _GROUPS if scan.get(name)]
    for item in (group.get(name)[0] for group in groups for name in _MACROS if group.get(name)):
        scan.update({element.tag: element for element in item if not element.is_empty})
    return scan


def render(scan: Any, window: Sequence[float] | None) -> np.ndarray:
    """Floats from 0 to 1: (height, width), or in colour (height, width, 3)."""
    from pydicom.pixels import apply_color_lut

    stored = scan.pixel_array
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, scan)[..., :3]
        return colours / np.iinfo(colours.dtype).max
    if stored.ndim == 3:
        return stored / (2**scan.BitsStored - 1)
    return _presented(_windowed(_rescaled(stored, scan), scan, window), scan)


def _fields(scan: Any, *names: str, **more: Any) -> Any:
    """A data set of just these fields, but for the empty ones, which pydicom takes for present."""
    part = require("pydicom", "dicom").Dataset()
    part.file_meta = scan.file_meta
    part.update(more)
    for name in names:
        if name in scan and not scan[name].is_empty:
            part.add(scan[name])
    return part


def _rescaled(stored: np.ndarray, scan: Any) -> np.ndarray:
    from pydicom.pixels import apply_modality_lut

    names = ("ModalityLUTSequence", "RescaleSlope", "RescaleIntercept")
    # A wide type, so that pydicom's offsets into a table cannot wrap.
    wide = stored if stored.dtype.kind == "f" else stored.astype(np.int64)
    return apply_modality_lut(wide, _fields(scan, *names, RescaleSlope=1, RescaleIntercept=0))


def _windowed(values: np.ndarray, scan: Any, window: Sequence[float] | None) -> np.ndarray:
    from pydicom.pixels import apply_windowing

    # pydicom's windows span the stored bits, so one bit gives 0 to 1.
    unit = {"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 1, "PixelRepresentation": 0}
    own = _fields(scan, "WindowCenter", "WindowWidth", "VOILUTFunction", **unit)
    has_window = "WindowCenter" in own and np.ravel(own.get("WindowWidth", 0))[0] > 0
    tables = [item for item in scan.get("VOILUTSequence") or () if item.get("LUTData")]
    if window is None and _is_chest_ct(scan, has_own_view=bool(has_window or tables)):
        window = LUNG_WINDOW
    if window is None and tables:
        return _looked_up(values, tables[0], scan)
    if window is None and has_window:
        if np.ravel(own.WindowWidth)[0] <= 1 and own.get("VOILUTFunction", "LINEAR") == "LINEAR":
            own.VOILUTFunction = "LINEAR_EXACT"  # as scanners mean it for values below 1
        return apply_windowing(values, own)
    if window is None:
        # Few scans fill more than 8 bits, so deeper ones are shown over their own range.
        ends = _stored_range(scan) if scan.get("BitsStored", 32) <= 8 else values
        low, high = float(ends.min()), float(ends.max())
        window = (low + high) / 2, (high - low) or 1.0
    exact = {"WindowCenter": window[0], "WindowWidth": window[1], "VOILUTFunction": "LINEAR_EXACT"}
    return apply_windowing(values, _fields(scan, **unit, **exact))


def _looked_up(values: np.ndarray, table: Any, scan: Any) -> np.ndarray:
    from pydicom.pixels import apply_voi

    count, first, bits = table.LUTDescriptor
    # pydicom indexes a table in the type of its entries, so that type must be the widest.
    wide = _fields(scan, LUTDescriptor=[count, first, 16])
    wide.add(table["LUTData"])
    inside = np.clip(np.rint(values), first, first + (count or 2**16) - 1).astype(np.int64)
    return apply_voi(inside, _fields(scan, VOILUTSequence=[wide])) / (2**bits - 1)


def _presented(shown: np.ndarray, scan: Any) -> np.ndarray:
    """MONOCHROME1 and the shape INVERSE are two ways to ask for one inversion."""
    from pydicom.pixels import apply_presentation_lut

    shape = "INVERSE" if scan.PhotometricInterpretation == "MONOCHROME1" else "IDENTITY"
    step = _fields(
        scan, "PresentationLUTSequence", "PresentationLUTShape", PresentationLUTShape=shape
    )
    tables = step.get("PresentationLUTSequence")
    white = 2 ** tables[0].LUTDescriptor[2] - 1 if tables else 1
    # pydicom takes the range from the pixels, so black and white are put among them.
    with_ends = apply_presentation_lut(np.append(shown, [0, 1]), step)
    return with_ends[:-2].reshape(shown.shape) / white


def _stored_range(scan: Any) -> np.ndarray:
    """The least and the greatest value that the stored bits can stand for."""
    low = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
    return _rescaled(np.array([low, low + 2**scan.BitsStored - 1]), scan)


def _is_chest_ct(scan: Any, *, has_own_view: bool) -> bool:
    """Whether it holds Hounsfield units of a chest, or of a part unknown and with no window."""
    if scan.get("Modality") != "CT" or "LOCALIZER" in (scan.get("ImageType") or ()):
        return False
    if (scan.get("RescaleType") or "HU").upper() != "HU" or "BitsStored" not in scan:
        return False
    if _stored_range(scan).min() > AIR:
        return False
    regions = [item.get("CodeMeaning") for item in scan.get("AnatomicRegionSequence") or ()]
    if part := " ".join(filter(None, [scan.get("BodyPartExamined"), *regions])):
        return bool(_CHEST.search(part))
    names = ("SeriesDescription", "StudyDescription", "ProtocolName")
    for text in (str(scan.get(name) or "") for name in names):
        if _CHEST.search(text) or _ELSEWHERE.search(text):
            return bool(_CHEST.search(text))
    return not has_own_view
