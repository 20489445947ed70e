"""That `verify` can fail: each of its checks meets the fault that it is for."""

import re
import shlex
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from networks import faa_cnn
from random_designs import check_design

import sqnet
from sqnet.graph import files
from sqnet.graph.design import QUANTISED_MODEL
from sqnet.verification.scoreboard import elements


def problem(design, effort=0.02, **options):
    with pytest.raises(sqnet.CheckError) as caught:
        sqnet.verify(design, sim="icarus", effort=effort, **options)
    return str(caught.value)


def test_one_corrupted_weight_fails_and_the_printed_command_repeats_it(
    wbc_design, tampered, sqnet_cli
):
    design = tampered(wbc_design)
    path = design.source_paths[0]
    text, changes = re.subn(
        r"(column7\[0\] = \d+'h)(\w+);",
        lambda word: f"{word[1]}{int(word[2], 16) ^ 1:x};",
        path.read_text(),
    )
    assert changes == 1
    path.write_text(text)

    options = ("--sim", "icarus", "--seed", 7, "--effort", 0.01)
    output = sqnet_cli("verify", design.folder, *options, status=1).stdout
    verdict = r"FAILED in samples: layer dense1, sample \d+, element \d: the Verilog gives .*"
    command = shlex.split(output.partition("Repeat with: sqnet")[2])
    assert command[command.index("--seed") + 1] == "7"
    assert re.search(verdict, output)[0] in sqnet_cli(*command, status=1).stdout
    suite = ElementTree.parse(design.folder / "verify/icarus/results.xml").find("testsuite")
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) > 0


def test_corrupted_expected_values_fail(tiny_mlp, tampered):
    design = tampered(tiny_mlp)
    first, last = design.graph.nodes
    last = replace(last, op=replace(last.op, weight=last.op.weight // 2))
    wrong = replace(design.graph, nodes=(first, last))
    (design.folder / QUANTISED_MODEL).write_bytes(files.dumps(wrong))
    assert f"samples: layer {last.name}, sample" in problem(design)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"m_axis_tdata": "good ^ (cycle == 60)"}, r"result of sample \d+, class"),
        ({"m_axis_tdata": "good ^ 2"}, "bad-frame flag"),
        ({"m_axis_tdata": "good | 1 << 23"}, "padding"),
        ({"m_axis_tdata": "good ^ {1'bx, 2'b0}"}, "score 0: the Verilog gives X"),
        ({"m_axis_tlast": "1"}, "traffic: result of sample .* m_axis_tlast"),
        ({"s_axis_tready": "cycle == 50 ? 1'bx : good"}, "s_axis_tready is X"),
        ({"m_axis_tready": "1"}, "traffic: .*(fell before|changed while)"),
        ({"m_axis_tdata": "m_axis_tready ? good : cycle"}, "changed while it waited"),
        ({"m_axis_tvalid": "good && m_axis_tready"}, "traffic: "),
        ({"m_axis_tvalid": "good || cycle == 9"}, "no sample was sent"),
        ({"s_axis_tvalid": "0", "s_axis_tready": "0"}, "time-out: .* after 0 of"),
        ({"aresetn": "good || cycle > 9"}, "resets: "),
        ({"w_en": "0"}, "decisions: "),
        ({"w_ready": "1"}, "w_ready was high|decisions: "),
        ({"manifest": {"latency_cycles": 2}}, "latency_cycles 2, but sample 0 took 1"),
        ({"manifest": {"interval_cycles": 2}}, "interval_cycles 2, but sample 0 took 1"),
        ({"manifest": {"startup_cycles": 2}}, "stayed low for .* startup_cycles 2"),
    ],
    ids=str,
)
def test_a_fault_at_the_ports(tiny_mlp, tampered, fault, message):
    assert re.search(message, problem(tampered(tiny_mlp, **fault)))


def test_weights_lost_in_a_reset(tiny_mlp, tampered):
    design = tampered(tiny_mlp)
    path = design.source_paths[0]
    forget = """
      reg written = 0;
      always @(posedge aclk) written <= written || w_en;
      always @(posedge aclk) if (written && !aresetn) linear1.linear1_n0_bias <= 0;
    endmodule"""
    path.write_text(path.read_text().replace("endmodule", forget, 1))
    assert "reloads: layer" in problem(design)


def test_a_wrong_pixel_is_found_though_the_pooling_hides_it(small_cnn, tampered, tmp_path):
    probe = small_cnn.probes[2]
    layout = elements(small_cnn.graph.shapes[probe.tensor], probe)
    # The lowest bit of row 3, column 4, channel 2 of the second 5×6×4 tensor.
    (beat,), (lane,) = np.nonzero(layout == (3 * 6 + 4) * 4 + 2)
    bit = lane * small_cnn.graph.formats[probe.tensor].bits
    fault = f"good ^ (beats == {len(layout) + beat} ? 1'b1 << {bit} : 0)"
    design = tampered(small_cnn, **{f"{probe.signal}_data": fault})
    path = design.source_paths[0]
    count = f"always @(posedge aclk) beats <= beats + {probe.signal}_valid;"
    text = path.read_text().replace("cycle = 0;", "cycle = 0, beats = 0;")
    path.write_text(text.replace("endmodule", f"{count}\nendmodule", 1))

    message = problem(design, samples=2, waves=tmp_path / "fault.vcd")
    assert f"layer {probe.tensor}, sample 1, row 3, column 4, channel 2:" in message
    waves = (tmp_path / "fault.vcd").read_text()
    failed_at = int(re.search(r"cycle (\d+)", message)[1])
    assert f"{probe.signal}_data" in waves and f"\n#{failed_at * 10_000 + 5_000}\n" in waves


def test_an_unflagged_bad_frame(small_cnn, tampered):
    design = tampered(small_cnn, m_axis_tdata="good & ~2")
    with pytest.raises(sqnet.CheckError, match=r"framing: result of sample 0, bad-frame flag"):
        sqnet.verify(design, sim="icarus", effort=0.2, samples=1)


@pytest.mark.parametrize("fault", ["good & ~1", "good | 1"])
def test_a_stuck_class_fails_in_the_fewest_frames(small_cnn, tampered, fault):
    with pytest.raises(sqnet.CheckError, match=r"result of sample \d, class"):
        check_design(tampered(small_cnn, m_axis_tdata=fault), only=["decisions"])


@pytest.mark.regression
def test_a_stuck_class_fails_at_full_size(tampered, tmp_path):
    design = tampered(sqnet.generate("faa-cnn", tmp_path / "design"), m_axis_tdata="good & ~1")
    assert "decisions" in {case.name for case in sqnet.verify(design, check=False).failures}


def test_verilator_fails_on_x_too(tiny_mlp, tampered):
    design = tampered(tiny_mlp, m_axis_tdata="good ^ {16'bx, 2'b0}")
    result = sqnet.verify(design, sim="verilator", effort=0.02, check=False)
    assert "result of sample 0, score" in result.problem()


@pytest.mark.regression
def test_waves_under_verilator(tiny_mlp, tmp_path):
    sqnet.verify(tiny_mlp, sim="verilator", effort=0.02, waves=tmp_path / "start.vcd")
    assert "m_axis_tdata" in (tmp_path / "start.vcd").read_text()


def test_verilog_that_does_not_compile_is_a_failure_in_the_report(tiny_mlp, tampered):
    design = tampered(tiny_mlp, m_axis_tlast="good +")
    assert "syntax error" in problem(design)
    report = ElementTree.parse(design.folder / "verify/icarus/results.xml")
    assert "syntax error" in report.find(".//testcase[@name='rtl/sqnet_core.v']/failure").get(
        "message"
    )


def test_verilog_that_ends_the_simulation_early_fails(tiny_mlp, tampered):
    design = tampered(tiny_mlp)
    path = design.source_paths[0]
    path.write_text(path.read_text().replace("endmodule", "initial #500 $finish;\nendmodule", 1))
    assert "samples: " in problem(design)


def test_first_rows_that_show_nothing_fail(make_design, tampered, monkeypatch):
    monkeypatch.setattr("sqnet.verification.effort.BRIEF_SECONDS", 0)
    design = make_design(faa_cnn(64, 8, channels=(1, 1, 1)), multipliers=1)
    silent = tampered(design, **{f"{probe.signal}_valid": "0" for probe in design.probes})
    assert "nothing was compared" in problem(silent, effort=0.001)
