"""The handshakes round a datapath, whose arithmetic never stalls."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib.memory import Memory

from sqnet.graph.interface import Ports
from sqnet.hdl.lib.stages import Stages


def hold_result(m: Module, o: Any, accepted: Value, result: Value) -> tuple[Value, Value]:
    """Offer ``result`` on ``o`` from the next clock. Gives (room for a sample, none inside)."""
    m.d.comb += o.payload.eq(Stages(m, "held", enable=accepted)(result, "result"))
    m.d.sync += o.valid.eq(accepted | o.valid & ~o.ready)
    return o.ready | ~o.valid, ~o.valid


def valid_chain(m: Module, accepted: Value, depth: int) -> Sequence[Value]:
    """For each stage from 0 to ``depth``, whether it holds a sample."""
    occupied = Signal(depth)
    m.d.sync += occupied.eq(occupied << 1 | accepted)
    return [accepted, *occupied]


def queue_results(m: Module, o: Any, valid: Sequence[Value], result: Value) -> tuple[Value, Value]:
    """Queue the results that leave a pipeline. Gives (room for a sample, none inside).

    A sample books its place as it enters, so the pipeline needs no enable, which would be its
    slowest net, and ``ready`` does not depend on the consumer's.
    """
    bits = _queue_bits(len(valid) - 1)
    booked, written, read = (Signal(bits + 1, name=name) for name in ("booked", "written", "read"))
    for pointer, step in ((booked, valid[0]), (written, valid[-1]), (read, o.valid & o.ready)):
        with m.If(step):
            m.d.sync += pointer.eq(pointer + 1)

    style = {"ram_style": "distributed"}
    m.submodules.queue = queue = Memory(shape=len(result), depth=1 << bits, init=[], attrs=style)
    tail, head = queue.write_port(), queue.read_port(domain="comb")
    m.d.comb += [tail.addr.eq(written), tail.data.eq(result), tail.en.eq(valid[-1])]
    m.d.comb += [head.addr.eq(read), o.payload.eq(head.data), o.valid.eq(written != read)]
    return booked != read ^ 1 << bits, booked == read


def tally_control(stages: Stages, ports: Ports, depth: int) -> None:
    result = ports.scores.end
    if not stages.registered:
        stages.count(lut=4, ff=result + 2)
        return
    bits = _queue_bits(depth)
    memory = 4 * -(-result // 6) if bits <= 5 else 4 * -(-result // 3) << bits - 6
    stages.count(lut=memory + 3 * bits + 4, ff=4 * bits + depth + ports.values.end + 6)


def _queue_bits(depth: int) -> int:
    """At full rate, ``depth + 1`` samples are inside as the next one enters."""
    return (depth + 1).bit_length()
