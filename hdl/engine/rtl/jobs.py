"""How the sequencer hands a job to a unit."""

from typing import Any

from amaranth import Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sqnet.hdl.engine.rtl.builder import Builder


def job_port(longest: int) -> wiring.Signature:
    """From the cycle after a pulse on ``start``, the unit is ``busy`` until ``count`` is done."""
    return wiring.Signature({"start": Out(1), "count": Out(range(longest + 1)), "busy": In(1)})


def count_down(b: Builder, job: Any, step: Value) -> None:
    """Keep ``job`` busy for its count of steps."""
    left, last = Signal.like(job.count, name="left", reset_less=True), Signal(reset_less=True)
    with b.m.If(job.start):
        b.m.d.sync += [job.busy.eq(1), left.eq(job.count), last.eq(job.count == 1)]
    with b.m.Elif(step):
        b.m.d.sync += [job.busy.eq(~last), left.eq(left - 1), last.eq(left == 2)]
