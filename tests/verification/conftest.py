import json
import re
import shutil

import pytest
from networks import faa_cnn, mlp, model_of, quantised

from sqnet.delivery import write_design
from sqnet.graph.design import Design
from sqnet.hdl.planning import Hardware, plan


@pytest.fixture(scope="session")
def make_design(tmp_path_factory):
    def make(graph, **hardware):
        planned = plan(quantised(graph), Hardware(**hardware))
        return write_design(model_of(graph), planned, tmp_path_factory.mktemp("design"))

    return make


@pytest.fixture(scope="session")
def tiny_mlp(make_design):
    return make_design(mlp((4, 3, 2)))


@pytest.fixture(scope="session")
def small_cnn(make_design):
    return make_design(faa_cnn(5, 6, channels=(2, 3, 4)), multipliers=9)


@pytest.fixture
def tampered(tmp_path):
    """A copy of a design in which wires of the top module, or keys of design.json, are wrong.

    Each wire is given a Verilog expression, in which ``good`` is its true value and ``cycle``
    counts the clock. The core still sees the true value of a wire that it drives.
    """

    def tamper(design, manifest=None, **wires):
        folder = shutil.copytree(design.folder, tmp_path / "tampered")
        path = folder / design.sources[0]
        ports, body, rest = re.split(r"(?m)(?<=^\);$)|(?=^endmodule)", path.read_text(), maxsplit=2)
        before = "\n  integer cycle = 0;\n  always @(posedge aclk) cycle <= cycle + 1;\n"
        after = ""
        for name, fault in wires.items():
            declared = re.search(rf"(input|output)? +wire (\[\d+:0\] )?{name}\b;?", ports + body)
            direction, width = declared[1], declared[2] or ""
            inner = f"inner_{name}"
            body = re.sub(rf"(?<![.\w]){name}\b", inner, body)
            if direction == "input":
                before += f"  wire {width}{inner} = {fault.replace('good', name)};\n"
            else:
                before += f"  wire {width}{inner if direction else name};\n"
                after += f"  assign {name} = {fault.replace('good', inner)};\n"
        path.write_text(ports + before + body + after + rest)
        stored = json.loads((folder / "design.json").read_text())
        (folder / "design.json").write_text(json.dumps(stored | (manifest or {})))
        return Design.load(folder)

    return tamper
