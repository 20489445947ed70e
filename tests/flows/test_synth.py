"""``sqnet synth``, and the flows under it."""

import json
import re
import shutil

import pytest
from networks import mlp, model_of, quantised

import sqnet
from sqnet.constraints.parts import load_part
from sqnet.constraints.reading import locate
from sqnet.delivery import write_design
from sqnet.flows import ecp5, nextpnr, yosys
from sqnet.hdl.datapath.plan import plan_datapath
from sqnet.support import wasm

# One of each resource. The product's path runs from port to port.
SAMPLER = """
module sampler(input aclk, input en, input [8:0] at, input [15:0] a, b, output [31:0] product,
               output reg [15:0] word, output reg parity);
  reg [15:0] block [0:511];
  assign product = a * b;
  always @(posedge aclk) begin
    if (en) block[at] <= a; else word <= block[at];
    parity <= ^b[3:0];
  end
endmodule
"""


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    graph, folder = mlp((3, 2, 2)), tmp_path_factory.mktemp("synth") / "a folder; with spaces"
    plan = plan_datapath(quantised(graph), pipeline=True, constant=False)
    return write_design(model_of(graph), plan, folder)


@pytest.fixture
def sampler(tmp_path):
    (source := tmp_path / "sampler.v").write_text(SAMPLER)
    return [source]


def test_area_and_delay_of_known_cells(sampler):
    done = yosys.synthesise(sampler, "sampler")
    assert (done.area.ff, done.area.dsp, done.area.bram) == (1, 1, 0.5)
    assert done.area.lut in (1, 2)
    assert 2.5 < done.logic_delay_ns < 3.5  # The slowest arc of a DSP48E1 with no registers.
    assert done.critical_path[-1].cell == "DSP48E1.A->PCOUT"


def test_bad_verilog_fails_with_the_tools_message(tmp_path):
    (source := tmp_path / "bad.v").write_text("module bad(; endmodule")
    with pytest.raises(sqnet.CheckError, match=r"yosys failed.*syntax error"):
        yosys.synthesise([source], "bad")


def test_the_command_reports_area_and_delay(design, sqnet_cli):
    report = json.loads(sqnet_cli("synth", design.folder, "--json").stdout)
    assert (report["dsp"], report["bram"], report["fits"]) == (14, 0, True)
    assert report["lut"] == pytest.approx(design.details["estimated_area"]["lut"], rel=0.2)
    assert 1 < report["logic_delay_ns"] <= 3.2
    assert "fmax_mhz" not in report
    text = sqnet_cli("synth", design.folder, "--path").stdout
    assert "synthesised" in text and "BUFG" in text


def test_results_are_cached_by_content(design, tmp_path, monkeypatch):
    first = sqnet.synth(design)
    moved = shutil.copytree(design.folder, tmp_path / "moved")
    monkeypatch.setattr(wasm.subprocess, "run", lambda *_, **__: pytest.fail("ran a tool"))
    assert sqnet.synth(moved) == first
    with (moved / design.sources[0]).open("a") as source:
        source.write("// changed\n")
    with pytest.raises(pytest.fail.Exception):
        sqnet.synth(moved)


def small_part(folder, source, dsp):
    text = locate("part", source).read_text()
    (path := folder / "small.toml").write_text(re.sub(r"dsp = \d+", f"dsp = {dsp}", text))
    return path


def test_the_resource_that_overflows_is_named(design, tmp_path, capsys):
    from sqnet.cli.synth import command

    with pytest.raises(sqnet.CheckError, match=r"fit the small: it needs 14 DSP of 10;"):
        command(design.folder, str(small_part(tmp_path, "xc7z020", 10)), as_json=True)
    assert json.loads(capsys.readouterr().out)["overflows"] == ["14 DSP of 10"]


def test_bad_arguments_are_refused(design, tmp_path):
    with pytest.raises(sqnet.InputError, match="did you mean ice40up5k"):
        sqnet.synth(design, "ice40up")
    with pytest.raises(sqnet.InputError, match="xc7z020 needs Vivado"):
        sqnet.synth(design, bitstream=tmp_path / "core.bit")
    with pytest.raises(sqnet.InputError, match="not a design folder"):
        sqnet.synth(tmp_path)


@pytest.mark.regression
def test_routing_times_the_paths_through_ports(sampler):
    routed = ecp5.route(sampler, "sampler")
    assert (routed.area.dsp, routed.area.bram) == (1, 1)
    # The multiplier takes about 4 ns, and nothing else here is timed without the ports' registers.
    assert 50 < routed.fmax_mhz < 250
    assert routed.critical_path[-1].arrival_ns == pytest.approx(1000 / routed.fmax_mhz, rel=0.01)


@pytest.mark.regression
def test_a_design_too_large_to_route_is_reported(design, tmp_path):
    report = sqnet.synth(design, small_part(tmp_path, "ecp5-85k", 10))
    assert (report.fmax_mhz, report.overflows) == (None, ["14 DSP of 10"])


@pytest.mark.regression
def test_a_core_with_more_ports_than_the_ice40_has_pins_is_routed(sampler):
    routed = nextpnr.route_core(sampler, "sampler", load_part("ice40up5k"))
    assert (routed.area.dsp, routed.area.bram) == (1, 2)
    assert 20 < routed.fmax_mhz < 200
