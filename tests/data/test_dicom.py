"""DICOM's display pipeline, against values worked by hand from the standard."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

from sqnet import InputError
from sqnet.data.loading import read_inputs

STORED = [[0, 424], [1064, 2000]]  # -1024, -600, 40 and 976 HU
LUNG = [0.5 - 424 / 1500, 0.5, 0.5 + 640 / 1500, 1]
OWN = [0, 0, 0.5, 1]
HU = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024}
SOFT = {"WindowCenter": 40.5, "WindowWidth": 80}


def item(**fields):
    (dataset := pydicom.Dataset()).update(fields)
    return dataset


def table(first, bits, entries):
    lut = pydicom.Dataset()
    lut.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    lut.add_new("LUTData", "US", list(entries))
    return [lut]


def scan(stored=STORED, photometric="MONOCHROME2", bits=12, dtype="u2", **fields):
    dataset = item(SOPClassUID=uid.CTImageStorage)
    dataset.set_pixel_data(np.asarray(stored, dtype), photometric, bits)
    dataset.update(fields)
    return dataset


@pytest.fixture
def seen(tmp_path, viewer):
    def read(dataset, channels=1, **reading):
        dataset.save_as(path := tmp_path / "scan.dcm", enforce_file_format=True)
        return read_inputs([path], viewer((2, 2, channels)), **reading).samples([0]).ravel()

    return read


ENHANCED = item(PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)])
CASES = {
    "chest": (HU | SOFT | {"BodyPartExamined": "CHEST"}, LUNG),
    "chest by its description": (HU | SOFT | {"StudyDescription": "CT Thorax"}, LUNG),
    "CT that says no more": (HU, LUNG),
    "head": (HU | SOFT | {"BodyPartExamined": "HEAD"}, OWN),
    "unknown part with a window": (HU | SOFT, OWN),
    "scout": (HU | SOFT | {"BodyPartExamined": "CHEST", "ImageType": ["A", "B", "LOCALIZER"]}, OWN),
    "no modality": ({}, [0, 0.212, 0.532, 1]),
    "CT without Hounsfield units": ({"Modality": "CT"}, [0, 0.212, 0.532, 1]),
    "functional group": ({"Modality": "CT", "SharedFunctionalGroupsSequence": [ENHANCED]}, LUNG),
    "window of the frame": (
        HU | {"PerFrameFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**SOFT)])]},
        OWN,
    ),
    "empty fields": (
        {"RescaleSlope": None, "RescaleIntercept": None, "WindowCenter": None, "WindowWidth": 9},
        [0, 0.212, 0.532, 1],
    ),
    "first of two windows": (HU | {"WindowCenter": [40.5, 0], "WindowWidth": [80, 9]}, OWN),
    "sigmoid": (
        {"WindowCenter": 424, "WindowWidth": 1696, "VOILUTFunction": "SIGMOID"},
        1 / (1 + np.exp(-4 * (np.ravel(STORED) - 424) / 1696)),
    ),
    "long VOI table of 8 bits": (
        {"VOILUTSequence": table(400, 8, np.arange(1000) // 4)},
        np.array([0, 6, 166, 249]) / 255,
    ),
    "modality table": (
        {
            "ModalityLUTSequence": table(423, 16, [10, 50, 90]),
            "WindowCenter": 50.5,
            "WindowWidth": 81,
        },
        [0, 0.5, 1, 1],
    ),
    "inverse shape": (HU | {"PresentationLUTShape": "INVERSE"}, 1 - np.array(LUNG)),
    "one inversion, not two": (
        HU | {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        1 - np.array(LUNG),
    ),
    "8 bits keep their brightness": (
        {"stored": [[0, 51], [51, 102]], "bits": 8, "dtype": "u1", "Modality": "CT"},
        [0, 0.2, 0.2, 0.4],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_grey_scans(name, seen):
    fields, wanted = CASES[name]
    np.testing.assert_allclose(seen(scan(**fields)), wanted, atol=1e-5)


def test_a_given_window_wins_and_pixel_bits_do_not_apply(seen):
    got = seen(scan(**HU, **SOFT), window="-600,1500", pixel_bits=12)
    np.testing.assert_allclose(got, LUNG, atol=1e-5)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_colour_is_scaled_by_the_bits_stored(bits, seen):
    rgb = np.random.default_rng(0).integers(0, 2**bits, (2, 2, 3))
    np.testing.assert_allclose(
        seen(scan(rgb, "RGB", bits), 3), rgb.ravel() / (2**bits - 1), atol=1e-6
    )


def test_jpeg_lossless_is_decoded(seen):
    """T.81 process 14: each pixel's difference from its neighbour, after a code of its size."""
    differences, bits = [0 - 2**11, 424, 1064, 2000 - 1064], ""
    for difference in differences:
        size = abs(difference).bit_length()
        bits += f"{size:05b}{difference if difference > 0 else difference + 2**size - 1:0{size}b}"
    bits += "1" * (-len(bits) % 8)
    coded = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    frame = bytes([255, 0xC3, 0, 11, 12, 0, 2, 0, 2, 1, 1, 0x11, 0])
    codes = bytes([255, 0xC4, 0, 36, 0, *(17 * (n == 5) for n in range(1, 17)), *range(17)])
    start = bytes([255, 0xDA, 0, 8, 1, 1, 0, 1, 0, 0])
    dataset = scan(**HU)
    stream = b"\xff\xd8" + frame + codes + start + coded + b"\xff\xd9"
    dataset.PixelData = pydicom.encaps.encapsulate([stream])
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    np.testing.assert_allclose(seen(dataset), LUNG, atol=1e-5)


def test_a_report_is_passed_over_but_not_a_scan_that_lost_its_pixels(tmp_path, viewer):
    scan(**HU).save_as(tmp_path / "IM0", enforce_file_format=True)
    report = item(SOPClassUID=uid.XRayRadiationDoseSRStorage, SOPInstanceUID="1.2.3")
    report.save_as(tmp_path / "IM1", implicit_vr=True, enforce_file_format=True)
    assert read_inputs([tmp_path], viewer((2, 2, 1))).names == [str(tmp_path / "IM0")]
    with pytest.raises(InputError, match="holds no scan"):
        read_inputs([tmp_path / "IM1"], viewer((2, 2, 1)))
    del (cut := scan(**HU)).PixelData
    cut.save_as(tmp_path / "IM2", enforce_file_format=True)
    with pytest.raises(InputError, match="IM2"):
        read_inputs([tmp_path], viewer((2, 2, 1)))
