"""The handshakes round a datapath, whose arithmetic never stalls."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib.memory import Memory

from sqnet.constraints.area import Area
from sqnet.constraints.families import Family


def hold_result(m: Module, o: Any, accepted: Value, result: Value) -> tuple[Value, Value]:
    """Offer ``result`` on ``o`` from the next clock. Gives (room for a sample, none inside)."""
    held = Signal(len(result), name="held_result", reset_less=True)
    with m.If(accepted):
        m.d.sync += held.eq(result)
    m.d.comb += o.payload.eq(held)
    m.d.sync += o.valid.eq(accepted | (o.valid & ~o.ready))
    return o.ready | ~o.valid, ~o.valid


def valid_chain(m: Module, accepted: Value, depth: int) -> Sequence[Value]:
    """For each stage from 0 to ``depth``, whether it holds a sample."""
    occupied = Signal(depth)
    m.d.sync += occupied.eq(Cat(accepted, occupied))
    return [accepted, *occupied]


def queue_results(
    m: Module, o: Any, valid: Sequence[Value], result: Value, family: Family
) -> tuple[Value, Value]:
    """Queue the results that leave a pipeline. Gives (room for a sample, none inside).

    A sample books its place as it enters, so the pipeline needs no enable, which would be its
    slowest net, and ``ready`` does not depend on the consumer's.
    """
    bits = _queue_bits(len(valid) - 1)
    booked, written, read = (Signal(bits + 1, name=name) for name in ("booked", "written", "read"))
    for pointer, step in ((booked, valid[0]), (written, valid[-1]), (read, o.valid & o.ready)):
        with m.If(step):
            m.d.sync += pointer.eq(pointer + 1)

    attributes = family.attributes
    style = dict(attributes.lut_ram if family.lut_ram.shapes else attributes.registers)
    m.submodules.queue = queue = Memory(shape=len(result), depth=1 << bits, init=[], attrs=style)
    tail, head = queue.write_port(), queue.read_port(domain="comb")
    m.d.comb += [tail.addr.eq(written), tail.data.eq(result), tail.en.eq(valid[-1])]
    m.d.comb += [head.addr.eq(read), o.payload.eq(head.data), o.valid.eq(written != read)]
    # The pointers have a bit more than the addresses, which differs while the queue is full.
    is_full = booked == Cat(read[:bits], ~read[bits])
    return ~is_full, booked == read


def control_area(result_bits: int, latency: int, family: Family) -> Area:
    """For a result of which so many bits vary."""
    if latency == 1:
        return Area(lut=4, ff=result_bits + 2)
    bits = _queue_bits(latency - 1)
    depth = 1 << bits
    pointers = Area(lut=3 * bits + 6, ff=3 * (bits + 1) + latency)
    if not family.lut_ram.shapes:  # Registers, a decoder, and two LUTs for each three choices.
        return pointers + Area(lut=depth + result_bits * depth * 2 // 3, ff=result_bits * depth)
    luts = min(
        -(-depth // shape.depth) * -(-result_bits // shape.width) * shape.cost
        + (result_bits if depth > shape.depth else 0)
        for shape in family.lut_ram.shapes
    )
    return pointers + Area(lut=round(luts))


def _queue_bits(depth: int) -> int:
    """At full rate, ``depth + 1`` samples are inside as the next one enters."""
    return (depth + 1).bit_length()
