"""The Verilog states each mapping that the area figures rely on, as Vivado's UG901 wants it."""

import re
from dataclasses import dataclass

import networks
import pytest
from random_graphs import random_quant_graph

from sqnet.constraints.parts import load_part
from sqnet.flows import yosys
from sqnet.hdl.planning import Hardware, plan
from sqnet.hdl.verilog import emit_core

ATTRIBUTES = r"(?:\(\* (?P<attributes>[^*]*) \*\)\s*)?"


@dataclass
class Mappings:
    """Each product's and each memory's choice, and what breaks a rule."""

    products: list
    memories: list
    faults: list


def mappings(verilog):
    found = Mappings([], [], [])
    for module in re.sub(r"//.*|/\*.*?\*/", "", verilog).split("endmodule"):
        for line in re.findall(r"^.* \* .*$", module, re.M):
            target = re.search(r"(\w+) <?= [^*+]* \* [^*+]*;", line)
            declared = r'use_dsp = "(yes|no)"[^*]*\*\)[^;=]* {}\b'
            choice = target and re.search(declared.format(target[1]), module)
            found.products.append(choice and choice[1])
            if not choice:
                found.faults.append(f"no use_dsp: {line.strip()}")
        for memory in re.finditer(ATTRIBUTES + r"reg (?:\[\d+:0\] )?(?P<name>\w+) \[0:", module):
            name = memory["name"]
            writes = re.findall(rf"\) {name}\[.*?\](?:\[(\d+):(\d+)\])? <=", module)
            key = "ram_style" if writes else "rom_style"
            style = re.search(rf'{key} = "(\w+)"', memory["attributes"] or "")
            found.memories.append(style and style[1])
            columns = {int(high) - int(low) + 1 for high, low in writes if high}
            if not style:
                found.faults.append(f"no {key}: {name}")
            elif style[1] in ("block", "ultra") and any(n % 8 and n % 9 for n in columns):
                found.faults.append(f"write columns of {columns} bits: {name}")
    return found


def stated(graph, **hardware):
    planned = plan(graph, Hardware(**hardware))
    verilog = emit_core(planned, "core")[0]
    found = mappings(verilog)
    assert not found.faults
    assert (planned.area.bram > 0) == ("block" in found.memories)
    assert (planned.area.dsp > 0) == ("yes" in found.products)
    assert found.products.count("yes") <= planned.area.dsp
    return planned, verilog, found


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("wire [15:0] p;\nassign p = a * b;", "no use_dsp"),
        ('(* use_dsp = "yes" *) wire [15:0] p;\nassign p = a * b + c * d;', "no use_dsp"),
        ("reg [7:0] curve [0:255];", "no rom_style"),
        ('(* rom_style = "block" *) reg [7:0] m [0:3];\nif (e) m[a] <= d;', "no ram_style"),
        ('(* ram_style = "block" *) reg [13:0] m [0:3];\nif (e) m[a][6:0] <= d;', "columns of {7}"),
    ],
)
def test_the_rules_can_be_broken(text, fault):
    (found,) = mappings(text).faults
    assert fault in found


@pytest.mark.parametrize("pipeline", [False, True])
def test_each_small_product_of_the_dense_datapath_asks_for_its_dsp(pipeline):
    graph = networks.quantised(networks.mlp((30, 5, 2)), weight_bits=7, input_bits=11)
    planned, _, found = stated(graph, pipeline=pipeline)
    assert found.products.count("yes") == planned.area.dsp >= 160


@pytest.mark.parametrize("part", ["xc7z020", "xczu3eg"])
def test_seven_bit_weights_do_not_split_a_block_ram(part):
    graph = networks.quantised(networks.faa_cnn(32, 32), weight_bits=7, act_bits=8)
    planned, _, found = stated(graph, part=part, multipliers=27)
    assert planned.area.bram and found.products.count("yes") == planned.area.dsp


@pytest.mark.parametrize("weights", ["reloadable", "constant"])
@pytest.mark.parametrize("seed", range(6))
def test_random_networks_leave_nothing_to_the_tool(seed, weights):
    stated(random_quant_graph(seed, size=("small", "wide")[seed % 2]), weights=weights)


@pytest.mark.parametrize("name", ["mlp", "cnn", "arty"])
def test_the_tops_leave_nothing_to_the_tool(board_design, name):
    design = board_design(name)
    found = [
        mappings((design.folder / path).read_text())
        for path in design.details.board["tops"].values()
    ]
    assert not any(top.faults for top in found) and any(top.memories for top in found)


@pytest.mark.regression
def test_yosys_builds_what_the_text_states(tmp_path):
    graph = networks.quantised(networks.faa_cnn(32, 32), weight_bits=7, act_bits=8)
    planned, verilog, found = stated(graph, multipliers=9)
    (source := tmp_path / "core.v").write_text(verilog)
    area = yosys.synthesise([source], "core", load_part("xc7z020")).area
    assert (area.dsp, area.bram) == (found.products.count("yes"), planned.area.bram)
