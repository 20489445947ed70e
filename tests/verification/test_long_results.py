"""Results of several beats, on a core written by hand that gives each frame back."""

from dataclasses import replace

import numpy as np
import pytest
from random_designs import check_design

from sqnet.golden import fixed
from sqnet.graph.design import Design, Details
from sqnet.graph.errors import CheckError
from sqnet.graph.formats import Format
from sqnet.graph.interface import Timing
from sqnet.graph.network import INPUT, Model
from sqnet.graph.ops import Copy, Shape
from sqnet.graph.outputs import Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.verification import compiled, vectors

ECHO = """
module echo(input aclk, aresetn, s_axis_tvalid, s_axis_tlast, m_axis_tready,
            input [7:0] s_axis_tdata, output [7:0] m_axis_tdata,
            output s_axis_tready, m_axis_tvalid, m_axis_tlast);
  reg [6:0] pixels [0:3];
  initial {pixels[0], pixels[1], pixels[2], pixels[3]} = 0;
  reg [1:0] place = 0;
  reg sending = 0, bad = 0;
  assign s_axis_tready = !sending, m_axis_tvalid = sending, m_axis_tlast = place == 3;
  assign m_axis_tdata = {pixels[place], bad && place == 3};
  always @(posedge aclk)
    if (!aresetn) {place, sending} <= 0;
    else if (sending && m_axis_tready) {sending, place} <= {place != 3, place + 2'd1};
    else if (!sending && s_axis_tvalid) begin
      pixels[place] <= s_axis_tdata[6:0];
      bad <= s_axis_tlast != (place == 3);
      {sending, place} <= s_axis_tlast || place == 3 ? 3'b100 : place + 3'd1;
    end
endmodule
"""


def echo(folder, good="", bad=""):
    assert good in ECHO
    (folder / "echo.v").write_text(ECHO.replace(good, bad))
    fmt = Format(7, 0)
    layers = (Layer("copy", Copy(), (INPUT,), out=fmt),)
    graph = QuantGraph(Shape(1, 4, 1), layers, Values(), input_format=fmt)
    model, timing = Model(graph, ()), Timing(7, 8, 0)
    return Design(folder, "echo", ("echo.v",), model, graph, timing, (), None, "0" * 16, Details())


@pytest.mark.parametrize("frames", [0, 40])
def test_a_sound_core_passes_under_backpressure(tmp_path, frames):
    coverage = check_design(echo(tmp_path), frames=frames)
    assert coverage["stream: stall within a result"] and coverage["frame: early tlast"]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("bad && place == 3", "bad", "beat 0, bad-frame flag"),
        ("m_axis_tlast = place == 3", "m_axis_tlast = 1", "beat 0, m_axis_tlast"),
        ("{pixels[place], ", "{pixels[place | 2'd1], ", "beat 0, score"),
        ("sending && m_axis_tready", "sending && (m_axis_tready || place == 2)", "changed while"),
        ("{place, sending} <= 0", "{place, sending} <= sending ? {place, 1'b0} : 0", "sample"),
    ],
)
def test_a_fault_within_a_result(tmp_path, good, bad, message):
    with pytest.raises(CheckError, match=message):
        check_design(echo(tmp_path, good, bad), frames=40)


def test_latency_runs_to_the_last_beat(tmp_path):
    with pytest.raises(CheckError, match="latency_cycles 4, but sample 0 took 7"):
        check_design(replace(echo(tmp_path), timing=Timing(4, 8, 0)))


def test_the_compiled_model_gives_whole_results(tmp_path):
    design = echo(tmp_path)
    codes = vectors.noise(design.graph, 9, np.random.default_rng(0))
    np.testing.assert_equal(compiled.run(design, codes), fixed.run(design.graph, codes))
