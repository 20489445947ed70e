"""Parts and boards, bundled and the user's own."""

import json
import pickle
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqnet
from sqnet.constraints.boards import load_board
from sqnet.constraints.parts import Part, load_part, part_of
from sqnet.constraints.reading import names
from sqnet.hdl.board.clocking import clock_source

PART = """\
family = "xc7"
vendor_name = "xc7s6ftgb196-1"
dsp_columns = [20]
resources = { lut = 3750, ff = 7500, dsp = 10, bram = 5 }
"""
BOARD = """\
host = "serial"
oscillator_mhz = 48
pins = { sysclk = "A9", uart_rx = "N17", uart_tx = "M18" }

[part]
family = "ecp5"
vendor_name = "LFE5U-12F-8MG285C"
device = "12k"
package = "CSFBGA285"
resources = { lut = 12000, ff = 12000, dsp = 28, bram = 32 }
"""


@pytest.mark.parametrize("name", names("part"))
def test_a_part_survives_design_json_and_a_worker_process(name):
    part = load_part(name.upper())
    assert Part.of(json.loads(json.dumps(part.json())), "") == part
    assert pickle.loads(pickle.dumps(part)) == part
    assert part.cascades(1) == part.resources.dsp


def test_cascades_cannot_leave_their_column():
    assert load_part("xc7z020").cascades(9) == 22
    assert load_part("xc7a35t").cascades(9) == 10
    assert load_part("xc7a35t").cascades(61) == 0


def test_a_new_part_is_one_file(tmp_path):
    (path := tmp_path / "my spartan.toml").write_text(PART)
    design = sqnet.generate("wbc", tmp_path / "design", fit=path)
    path.unlink()
    part = part_of(sqnet.Design.load(design.folder).details)
    assert (part.name, part.resources.dsp) == ("my spartan", 10)
    assert 0 < design.details.estimated_area["dsp"] <= 10
    assert "set part {xc7s6ftgb196-1}" in (design.folder / "vivado/settings.tcl").read_text()


def test_a_new_board_is_one_file(tmp_path):
    (path := tmp_path / "my [own] board.toml").write_text(BOARD)
    design = sqnet.generate("wbc", tmp_path / "design", board=str(path), sharing=32)
    board = design.details.board
    assert (board["clock_mhz"], board["serial"]["baud"]) == (72, 115_200)
    assert 'LOCATE COMP "uart_rx" SITE "N17";' in (design.folder / board["pins"]).read_text()
    assert part_of(design.details).device == "12k"
    assert not (design.folder / "vivado").exists()


def test_a_pynq_board_with_no_pins_gets_the_overlay_alone(tmp_path):
    (path := tmp_path / "zybo.toml").write_text(
        'part = "xc7z010"\nhost = "pynq"\noscillator_mhz = 125'
    )
    design = sqnet.generate("wbc", tmp_path / "design", board=path, sharing=32)
    assert list(design.details.board["tops"]) == ["overlay"]
    assert "set part {xc7z010clg400-1}" in (design.folder / "vivado/settings.tcl").read_text()


def test_a_boards_part_may_be_a_file_beside_it(tmp_path):
    (tmp_path / "chip.toml").write_text(PART, encoding="utf-8-sig", newline="\r\n")
    (path := tmp_path / "board.toml").write_text(BOARD.split("[part]")[0] + 'part = "chip.toml"')
    assert load_board(path).part.vendor_name == "xc7s6ftgb196-1"


@pytest.mark.parametrize(
    ("text", "old", "new", "complaint"),
    [
        (PART, "lut =", "luts =", "unknown key 'resources.luts'; did you mean lut"),
        (PART, "lut = 3750", 'lut = "many"', "'resources.lut' must be a whole number"),
        (PART, "dsp = 10", "dsp = -1", "'resources.dsp' must be a whole number from 0 up"),
        (PART, "bram = 5", "bram = nan", "'resources.bram' must be a number from 0 up"),
        (PART, "lut = 3750,", "", "'resources' must give 'lut'"),
        (PART, "bram = 5", "uram = 5", "has no URAM"),
        (PART, 'family = "xc7"', "", "the key 'family' is missing"),
        (PART, '"xc7"', '"cyclone"', "'family' must be one of ecp5, ice40, xc7, xcup"),
        (PART, "[20]", "[5]", "'dsp_columns' must list"),
        (PART, "[20]", "20", "'dsp_columns' must be a list"),
        (PART, "-1", "} ; exit {", "'vendor_name' must be letters"),
        (PART, " = [20]", "", "is not TOML in UTF-8.*line 3"),
        (BOARD, 'device = "12k"', "", "in 'part': 'device' and 'package' must be given"),
        (BOARD, '"serial"', '"usb"', "'host' must be 'serial' or 'pynq'"),
        (BOARD, '"serial"', '"pynq"', "needs a Zynq-7000"),
        (BOARD, "= 48", "= 48_000_000", "'oscillator_mhz' must be from"),
        (BOARD, "uart_rx", "rx", "unknown key 'pins.rx'"),
        (BOARD, ', uart_tx = "M18"', "", "'pins.uart_tx' must give its pin"),
        (BOARD, "M18", "n17", "has N17 twice"),
        (BOARD, "M18", "M18;", "'pins.uart_tx' must be letters"),
    ],
    ids=lambda value: re.sub(r"\W+", "_", value)[:24],
)
def test_a_faulty_file_is_refused_by_its_key(tmp_path, text, old, new, complaint):
    (path := tmp_path / "faulty.toml").write_text(text.replace(old, new))
    with pytest.raises(sqnet.InputError, match=f"faulty.toml.*{complaint}"):
        (load_part if text is PART else load_board)(path)


def test_unknown_names_get_the_nearest(tmp_path):
    with pytest.raises(sqnet.InputError, match=r"did you mean xc7a35t\b"):
        load_part("xc7a35")
    with pytest.raises(sqnet.InputError, match="did you mean basys3"):
        load_board("basys-3")
    with pytest.raises(sqnet.InputError, match=r"cannot read .*none\.toml"):
        load_part(tmp_path / "none.toml")


@pytest.mark.parametrize("name", names("board"))
@settings(max_examples=30)
@given(st.floats(1, 100), st.sampled_from([10, 12, 16, 25, 48, 100, 125]))
def test_a_clock_is_never_faster_than_asked_nor_far_slower(name, mhz, oscillator):
    board = replace(load_board(name), oscillator_mhz=oscillator)
    source = clock_source(board, mhz)
    assert 0.49 * mhz < source.mhz <= 1.0001 * mhz
    # A design keeps only the rate, from which the same source must come again.
    assert clock_source(board, round(source.mhz, 6)).mhz == pytest.approx(source.mhz, rel=1e-4)
