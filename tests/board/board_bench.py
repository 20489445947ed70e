"""What the cocotb benches of the board tops share."""

import logging
import os

import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

from sqnet.golden import fixed
from sqnet.graph.design import Design

DESIGN = Design.load(os.environ["DESIGN"])


def random_codes(count, seed=0):
    fmt = DESIGN.graph.input_format
    codes = np.random.default_rng(seed).integers(
        fmt.min, fmt.max + 1, (count, *DESIGN.graph.input_shape)
    )
    return codes >> np.arange(count).reshape(-1, 1, 1, 1) % 4


def joined(codes, bits):
    return sum((int(code) % (1 << bits)) << bits * i for i, code in enumerate(codes))


def golden_beats(codes, graph=DESIGN.graph):
    """Every output beat of these samples, as integers."""
    ports, beats = DESIGN.ports, []
    for decisions, scores in zip(*fixed.run(graph, codes), strict=True):
        label = joined(np.ravel(decisions), ports.label.bits)
        for pixel in scores.reshape(-1, ports.scores.count):
            beats.append((joined(pixel, ports.scores.bits) << ports.scores.offset) | label)
    return beats


class Buses:
    """The overlay's three AXI ports."""

    def __init__(self, dut):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut, clocking = dut, (dut.aclk, dut.aresetn, False)
        dut.aresetn.value = 0
        Clock(dut.aclk, 10, unit="ns", impl="gpi").start(start_high=False)
        self.lite = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *clocking)
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), *clocking)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *clocking)

    async def reset(self):
        self.dut.aresetn.value = 0
        await ClockCycles(self.dut.aclk, 3)
        self.dut.aresetn.value = 1
        await ClockCycles(self.dut.aclk, 1)
