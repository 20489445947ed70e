"""Through Yosys: each system's 7-series netlist against golden, the tops, and the default clock."""

import re
import subprocess
from pathlib import Path

import networks
import pytest
from jinja2 import Template

from sqnet.delivery import write_design
from sqnet.flows import yosys
from sqnet.hdl.planning import Hardware, plan
from sqnet.verification import building, tools


def simulate_netlist(design):
    """The netlist's cells, once it has passed the design's own plain testbench."""
    netlist = yosys.netlist(design.source_paths, design.top).read_text()
    cells = yosys.cell_models().read_text()
    cells = re.sub(r"^module RAMB(18|36)E1 .*?^endmodule", "", cells, flags=re.M | re.S)
    cells += Template(Path(__file__).with_name("block_ram.v.j2").read_text()).render()
    folder, tool = design.folder / "sim", tools.find("icarus")
    sources = [folder / f"{design.top}_tb.v", netlist.encode(), cells.encode()]
    model = building.icarus(tool, sources, f"{design.top}_tb")
    done = subprocess.run(
        [tool.path.with_name("vvp"), model], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0 and "PASS" in done.stdout, done.stdout
    return set(re.findall(r"^  ([A-Z]\w+) ", netlist, re.M))


def built(graph, folder, **options):
    planned = plan(networks.quantised(graph), Hardware())
    return write_design(networks.model_of(graph), planned, folder, **options)


@pytest.mark.regression
def test_the_mlp_netlist_equals_golden(wbc_design):
    assert "DSP48E1" in simulate_netlist(wbc_design)


@pytest.mark.regression
def test_the_faa_cnn_netlist_equals_golden(tmp_path):
    cells = simulate_netlist(built(networks.faa_cnn(3, 3), tmp_path / "design"))
    assert "DSP48E1" in cells and cells & {"RAMB18E1", "RAMB36E1"}


@pytest.mark.regression
@pytest.mark.parametrize("kind", ["overlay", "standalone"])
def test_the_tops_synthesise_on_the_real_primitives(board_design, kind):
    design = board_design("pipelined")
    inputs = {"core.v": design.source_paths[0].read_bytes()}
    inputs["top.v"] = (design.folder / design.details["board"]["tops"][kind]).read_bytes()
    script = f"read_verilog core.v top.v; {yosys.DEFAULT.family.synthesis} -top {design.top}_{kind}"
    report = yosys.yosys(f"{script}; check -assert; tee -o report stat", inputs, "report")
    cells = set(report.read_text().split())
    assert "FDRE" in cells
    assert kind == "overlay" or cells >= {"MMCME2_BASE", "BUFG", "ODDR", "RAMB18E1"}


def test_the_default_clock_allows_for_routing(tmp_path):
    design = built(networks.mlp((2, 1, 2)), tmp_path / "design", board="pynq-z2")
    board, delay = design.details["board"], yosys.synthesise(design.source_paths, design.top)
    assert board["logic_delay_ns"] == delay.logic_delay_ns
    assert 0 <= 1000 / board["clock_mhz"] - 3.2 * delay.logic_delay_ns < 2
