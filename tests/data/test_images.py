import io
import json
import pickle
import shutil
import zipfile

import numpy as np
import pydicom
import pytest
from PIL import Image

from sqnet import InputError
from sqnet.data import folders, images
from sqnet.data.loading import load, read_inputs

RAMP = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4


def picture(path, pixels=None):
    """Unless ``pixels`` are given, noise that depends on the file's last two names."""
    if pixels is None:
        seed = list(f"{path.parent.name}/{path.name}".encode())
        pixels = np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path)
    return path


def dicom(path, stored, photometric="MONOCHROME2", **fields):
    scan = pydicom.Dataset()
    scan.set_pixel_data(np.asarray(stored, np.uint16), photometric, 16)
    scan.SOPClassUID = pydicom.uid.CTImageStorage
    usual = {"Modality": "CT", "RescaleSlope": 2, "RescaleIntercept": -2000}
    scan.update(usual | {"PatientName": "Secret^Name"} | fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture
def scans(tmp_path):
    for name in ("covid", "non_covid"):
        for i in range(20):
            picture(tmp_path / "scans" / name / f"p{i // 2}-{i}.png")
    return tmp_path / "scans"


def pixels_of(path, model):
    return read_inputs([path], model).samples([0])[0]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *(
            (f"{mode}.png", Image.fromarray(RAMP).convert(mode))
            for mode in ("L", "LA", "P", "RGBA")
        ),
        ("rgb.bmp", Image.fromarray(RAMP).convert("RGB")),
        ("deep.png", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("deep.TIF", Image.fromarray(RAMP.astype(">u2") * 257)),
        ("float.tif", Image.fromarray(RAMP / np.float32(255))),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_mode_gives_the_same_pixels(name, image, channels, tmp_path, viewer):
    got = pixels_of(picture(tmp_path / name, image), viewer((8, 8, channels)))
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, np.dstack([RAMP / 255] * channels), atol=1e-5)


def test_colour_size_and_orientation(tmp_path, viewer):
    red = Image.new("RGB", (30, 11), (255, 0, 51))
    got = pixels_of(picture(tmp_path / "red.png", red), viewer((4, 6, 3)))
    np.testing.assert_allclose(got, np.broadcast_to([1, 0, 0.2], (4, 6, 3)), atol=1e-6)
    (exif := Image.Exif())[0x0112] = 3
    Image.fromarray(RAMP).save(path := tmp_path / "turned.jpg", exif=exif, quality=100)
    got = pixels_of(path, viewer((8, 8, 1)))[..., 0]
    np.testing.assert_allclose(got, RAMP[::-1, ::-1] / 255, atol=0.02)


def test_a_model_that_scales_its_input_gets_bytes(tmp_path, imported):
    model = imported((8, 8, 1), scale=np.array([1 / 255]))
    np.testing.assert_allclose(pixels_of(picture(tmp_path / "a.png", RAMP), model)[..., 0], RAMP)


def test_dicom_goes_through_its_rescale_and_a_window(tmp_path, viewer):
    model, stored = viewer((2, 2, 1)), [[0, 325], [700, 1075]]  # -2000, -1350, -600, 150 HU
    lung = np.array([0, 0, 0.5, 1])

    def seen(path):
        return pixels_of(path, model).ravel()

    np.testing.assert_allclose(seen(dicom(tmp_path / "IM0001", stored)), lung, atol=1e-4)
    inverted = dicom(tmp_path / "a.dcm", stored, "MONOCHROME1")
    np.testing.assert_allclose(seen(inverted), 1 - lung, atol=1e-4)
    x_ray = dicom(tmp_path / "b.dcm", stored, Modality="DX", WindowCenter=-1350, WindowWidth=1300)
    np.testing.assert_allclose(seen(x_ray), [0, 0.5 + 0.5 / 1299, 1, 1], atol=1e-6)


def test_dicom_patients_stay_together_and_private(tmp_path, notes, trained):
    for i in range(40):
        path = tmp_path / ("normal", "tumour")[i // 20] / f"{i:02}.dcm"
        dicom(path, np.full((2, 2), 1000 + i), PatientID=f"Secret{i // 4}")
    data = load(tmp_path, size=2, window=(40, 400))
    patients = [set(data.rows(split) // 4) for split in ("train", "val", "test")]
    assert sum(map(len, patients)) == 10
    assert "Secret" not in notes.text + json.dumps([dict(data.reader), data.split_record]) + repr(
        data
    )
    np.testing.assert_allclose(pixels_of(tmp_path / "normal/00.dcm", trained(data)), 0.4, atol=1e-4)


def test_a_folder_and_its_zip_are_the_same_despite_litter(scans, tmp_path, notes):
    clean = load(scans, size=8)
    for stray in (
        ".DS_Store",
        "covid/Thumbs.db",
        "covid/._p0-0.png",
        "__MACOSX/x.png",
        "notes.txt",
    ):
        (scans / stray).parent.mkdir(exist_ok=True)
        (scans / stray).write_text("litter")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "scans")
    (scans / "covid/again").symlink_to(scans)
    for source in (scans, archive):
        data = pickle.loads(pickle.dumps(load(source, size=8)))
        assert (data.labels, data.positive) == (("non_covid", "covid"), 1)
        assert data.split_record == clean.split_record
        np.testing.assert_array_equal(data.samples(slice(None)), clean.samples(slice(None)))
    assert "notes.txt" in notes.text and "positive: covid" in notes.text
    assert [len(clean.rows(split)) for split in ("train", "val", "test")] == [28, 6, 6]


@pytest.mark.parametrize("layout", ["set/{0}/{1}/case/a.png", "{1}/{0}/a.png"])
def test_split_folders_are_obeyed(layout, tmp_path):
    for split in ("Train", "valid", "test"):
        for name in ("cat", "dog"):
            picture(tmp_path / layout.format(split, name))
    data = load(tmp_path, size=8)
    assert (data.labels, data.positive) == (("cat", "dog"), None)
    assert ["valid" in data.names[row] for row in data.rows("val")] == [True, True]
    assert load(tmp_path, size=8, positive="cat").labels == ("dog", "cat")


def test_groups_by_pattern_table_or_prefix(scans, tmp_path):
    def apart(data):
        owners = [{data.names[r].split("/")[-1][:2] for r in rows} for rows in data.splits.values()]
        return sum(map(len, owners)) == 10

    table = tmp_path / "groups.csv"
    table.write_text("file,patient\n" + "".join(f"p{i // 2}-{i}.png,{i // 2}\n" for i in range(20)))
    assert not apart(load(scans, size=8))
    assert apart(load(scans, size=8, groups=r"p(\d)-")) and apart(load(scans, size=8, groups=table))
    with pytest.raises(InputError, match="finds no group in covid/p0-0"):
        load(scans, groups="patient")
    for path in list(scans.glob("*/*")):
        path.rename(path.with_name(path.name.replace("-", "_").replace("p", "g", 1)))
    assert apart(load(scans, size=8))


def test_copies_of_an_image_stay_in_one_split(scans):
    for path in list(scans.glob("covid/*")):
        shutil.copy(path, path.with_suffix(".copy.png"))
    data = load(scans, size=8)
    keys = [set(data.source.keys[rows]) for rows in data.splits.values()]
    assert sum(map(len, keys)) == 40


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".dcm"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_an_unreadable_image_is_named_at_once(suffix, share, scans):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    path = (dicom if suffix == ".dcm" else picture)(scans / f"covid/broken{suffix}", noise)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"cannot read the image .*broken{suffix}"):
        load(scans)


def test_misplaced_images_are_named(scans, imported):
    with pytest.raises(InputError, match="no class folders"):
        load(scans / "covid").truth()
    with pytest.raises(InputError, match="30 features, not images"):
        load(scans, model=imported(30))
    picture(scans / "loose.png")
    with pytest.raises(InputError, match=r"loose\.png is not in a class folder"):
        load(scans)


def test_inputs_keep_their_order(scans, viewer):
    paths, model = sorted(scans.glob("*/*"), reverse=True)[:3], viewer((8, 8, 1))
    data = read_inputs(paths, model)
    assert data.names == list(map(str, paths))
    np.testing.assert_array_equal(
        data.samples([2, 0]), [pixels_of(paths[i], model) for i in (2, 0)]
    )


def test_only_a_bounded_share_of_pixels_is_kept(scans, monkeypatch):
    monkeypatch.setattr(folders, "CACHE_BYTES", 5 * 64)
    data = load(scans, size=8)
    np.testing.assert_array_equal(data.samples(range(40)), data.samples(range(40)))
    assert sum(pixels.nbytes for pixels in data.source._cache.values()) == 5 * 64


def test_bombs_are_refused_unopened(tmp_path, scans, monkeypatch):
    with zipfile.ZipFile(bomb := tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("a/b.png", b"x")
        archive.infolist()[0].file_size = 1 << 31
    for path in (
        bomb,
        shutil.copy(bomb, tmp_path / "bomb.npz"),
        shutil.copy(bomb, tmp_path / "b.xlsx"),
    ):
        with pytest.raises(InputError, match=r"unpacks to 2\.0 GiB"):
            load(path)
    monkeypatch.setattr(images, "MAX_PIXELS", 63)
    with pytest.raises(InputError, match="8×8 pixels, past the limit"):
        load(scans)


def test_a_stack_is_not_taken_for_its_first_slice(tmp_path, viewer):
    frames = [Image.fromarray(RAMP), Image.fromarray(RAMP.T)]
    frames[0].save(stack := io.BytesIO(), "TIFF", save_all=True, append_images=frames[1:])
    (path := tmp_path / "stack.tif").write_bytes(stack.getvalue())
    with pytest.raises(InputError, match="2 frames"):
        pixels_of(path, viewer((8, 8, 1)))


@pytest.mark.parametrize("pixels", [RAMP, RAMP.astype(np.uint16) * 257], ids=["8", "16"])
def test_a_tiff_whose_zero_is_white(pixels, tmp_path, viewer):
    path = picture(tmp_path / "a.tif", pixels)
    zero_is_black = bytes([6, 1, 3, 0, 1, 0, 0, 0, 1, 0])
    path.write_bytes(path.read_bytes().replace(zero_is_black, zero_is_black[:8] + b"\0\0"))
    got = pixels_of(path, viewer((8, 8, 1)))[..., 0]
    np.testing.assert_allclose(got, 1 - RAMP / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("{}/b ({}).png", "{}/b ({})_mask.png"),
        ("{}/b{}.png", "{}/b{}_mask_1.png"),
        ("segmentation/{}/{}.png", "segmentation/{}/{}_seg.png"),
        ("{}/images/{}.jpg", "{}/masks/{}.png"),
    ],
)
def test_masks_are_not_scans(scan, mask, tmp_path):
    for name in ("normal", "tumour"):
        for i in range(4):
            picture(tmp_path / scan.format(name, i))
            picture(tmp_path / mask.format(name, i))
    data = load(tmp_path, size=8)
    assert len(data) == 8 and data.groups is None
    assert not any("mask" in name.removeprefix(str(tmp_path)) for name in data.names)


def test_a_class_may_be_called_mask(tmp_path):
    for name in ("mask", "no_mask"):
        for i in range(4):
            picture(tmp_path / name / f"{i}.png")
    assert len(load(tmp_path, size=8)) == 8


@pytest.mark.parametrize(
    "layout",
    [
        "{label}/P{patient}/{slice}.png",
        "{label}/images/P{patient}/series{slice}/{patient}.png",
        "P{patient}/{label}/{patient}-{slice}.png",
        "{label}/patient{patient}_{slice}.png",
    ],
)
def test_a_patients_slices_stay_in_one_split(layout, tmp_path):
    owners = {}
    for patient in range(12):
        for number in range(4):
            label = ("normal", "tumour")[patient % 2]
            path = tmp_path / layout.format(label=label, patient=patient, slice=number)
            owners[str(picture(path))] = patient
    data = load(tmp_path, size=8)
    found = [{owners[data.names[row]] for row in rows} for rows in data.splits.values()]
    assert (data.labels, len(found), sum(map(len, found))) == (("normal", "tumour"), 3, 12)
