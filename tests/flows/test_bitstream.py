"""From a board's design to its bitstream."""

import json
import re

import pytest
from networks import mlp, model_of, quantised

import sqnet
from sqnet.constraints.parts import load_part
from sqnet.delivery import write_design
from sqnet.flows import nextpnr, yosys
from sqnet.flows.ice40_timing import THROUGH_NS, critical_path
from sqnet.hdl.board.serial import serial_area
from sqnet.hdl.planning import Hardware, plan
from sqnet.support import wasm

# Between two registers, two multipliers with none of their own.
CHAIN = """
module chain(input aclk, input signed [15:0] a, b, output signed [31:0] q);
  wire signed [31:0] p = (a ^ b) * (a + b);
  assign q = $signed(p[25:10] ^ a) * (a - b) ^ a;
endmodule
"""
SDF = """
(INSTANCE ) (INTERCONNECT a/O m_DSP/A_0 (1:1:2000) (1:1:2000))
(INTERCONNECT m_DSP/O_0 b\\[0\\]/I0 (1:1:3000) (1:1:3000))
(INSTANCE a) (IOPATH CLK O (1:1:1000) (1:1:1000))
(INSTANCE m_DSP) (IOPATH CLK O_0 (1:1:100) (1:1:100))
(SETUPHOLD (posedge A_0) (posedge CLK) (1:1:100) (0:0:0))
(INSTANCE b\\[0\\]) (SETUPHOLD (posedge I0) (posedge CLK) (1:1:500) (0:0:0))
"""


def built(folder, board, **options):
    graph = mlp((2, 2))
    planned = plan(quantised(graph), Hardware(board=board))
    return write_design(model_of(graph), planned, folder, board=board, **options)


@pytest.mark.parametrize(
    ("registers", "ns"),
    [
        ({}, 1 + 2 + 11.3 + 3 + 0.5),
        ({"A_REG": "1"}, 12.7 + 3 + 0.5),
        ({"PIPELINE_16x16_MULT_REG1": "1"}, 8.5 + 3 + 0.5),
        ({"TOPOUTPUT_SELECT": "01", "BOTOUTPUT_SELECT": "01"}, 1 + 2 + 6.6),
    ],
)
def test_an_ice40_dsp_takes_its_time_wherever_its_registers_are(registers, ns):
    settings = {"A_REG": "0", "TOPOUTPUT_SELECT": "11", "BOTOUTPUT_SELECT": "11"}
    settings |= {f"PIPELINE_16x16_MULT_REG{n}": "0" for n in (1, 2)}
    cells = {"m": {"type": "SB_MAC16", "parameters": settings | registers}}
    assert critical_path(SDF, cells)[-1].arrival_ns == pytest.approx(ns)


@pytest.mark.regression
def test_a_path_through_ice40_dsps_is_timed_whole(tmp_path):
    (source := tmp_path / "chain.v").write_text(CHAIN)
    routed = nextpnr.route_core([source], "chain", load_part("ice40up5k"))
    assert routed.area.dsp == 2
    assert 1000 / routed.fmax_mhz > 2 * THROUGH_NS + 10
    assert [step.cell for step in routed.critical_path].count("result") == 2


def test_an_icebreaker_gets_a_bitstream_that_its_tools_read(tmp_path, sqnet_cli):
    design, path = built(tmp_path / "design", "icebreaker"), tmp_path / "my core.bin"
    for _ in range(2):
        report = json.loads(sqnet_cli("synth", design.folder, "--bitstream", path, "--json").stdout)
    assert report["fmax_mhz"] >= report["clock_mhz"] == design.details.board["clock_mhz"]
    assert report["load_command"] == f"iceprog '{path}'"
    text = wasm.run("icepack", ["-u", "in", "out"], {"in": path.read_bytes()}, "out").read_text()
    assert re.search(r"^\.device 5k$", text, re.M)

    path.write_text("my notes")
    with pytest.raises(sqnet.InputError, match="will not be replaced"):
        sqnet.synth(design, bitstream=path)


@pytest.mark.regression
def test_a_ulx3s_gets_a_bitstream_that_meets_its_clock(tmp_path):
    report = sqnet.synth(built(tmp_path / "design", "ulx3s-85k"), bitstream=tmp_path / "core.bit")
    assert report.fmax_mhz >= report.clock_mhz
    assert b"Part: LFE5U-85F-6CABGA381" in report.bitstream.read_bytes()[:80]


@pytest.mark.regression
def test_missed_timing_leaves_no_bitstream(tmp_path):
    design = built(tmp_path / "design", "icebreaker", clock_mhz=96)
    with pytest.raises(sqnet.CheckError, match=r"timing is not met.*--clock-mhz \d\d?$"):
        sqnet.synth(design, bitstream=tmp_path / "core.bin")
    assert not (tmp_path / "core.bin").exists()


@pytest.mark.regression
@pytest.mark.parametrize("board", ["icebreaker", "ulx3s-85k", "basys3"])
def test_the_serial_top_keeps_within_its_allowance(tmp_path, board):
    design = built(tmp_path / "design", board, clock_mhz=20)
    part, top = (
        load_part(design.details.part),
        design.folder / design.details.board["tops"]["serial"],
    )

    def area(sources, name):
        module = json.loads(yosys.mapped(sources, name, part).read_bytes())["modules"][name]
        return yosys.area(yosys.count_cells(module), part.family)

    core = area(design.source_paths, design.top)
    whole = area([*design.source_paths, top], f"{design.top}_serial")
    assert not (whole - core).overflows(serial_area(design.ports, part.family))


def test_a_bitstream_needs_a_board(tmp_path):
    graph = mlp((2, 2))
    planned = plan(quantised(graph), Hardware(part="ecp5-25k"))
    design = write_design(model_of(graph), planned, tmp_path / "design", part="ecp5-25k")
    with pytest.raises(sqnet.InputError, match="generate the design with --board"):
        sqnet.synth(design, bitstream=tmp_path / "core.bit")
