"""The overlay's top through its AXI ports. The offsets are those of docs/ports.md."""

from dataclasses import replace

import cocotb
import numpy as np
from board_bench import DESIGN, Buses, golden_beats, joined, random_codes
from cocotb.triggers import ClockCycles

from sqnet.graph.ops import Linear

MAGIC, IDENTITY, STATUS, CONTROL, RESULTS, BAD_FRAMES, TAG = 0, 4, 0xC, 0x10, 0x14, 0x18, 0x1C
ADDRESS, HIGH, LOW = 0x20, 0x24, 0x28
IDLE, PENDING, LOST = 1, 2, 4

PORTS, IMAGES = DESIGN.ports, DESIGN.input_beats > 1
IN_BYTES, OUT_BYTES = (-(-bits // 32) * 4 for bits in (PORTS.input_bits, PORTS.output_bits))
BAD = 1 << PORTS.bad_frame.offset
test = cocotb.test(timeout_time=50_000 + 500 * DESIGN.timing.interval_cycles, timeout_unit="ns")


def packet(codes):
    beats = codes.reshape(-1, PORTS.values.count)
    return b"".join(joined(b, PORTS.values.bits).to_bytes(IN_BYTES, "little") for b in beats)


async def results(buses):
    data = (await buses.sink.recv()).tdata
    assert len(data) % OUT_BYTES == 0
    return [
        int.from_bytes(data[i : i + OUT_BYTES], "little") for i in range(0, len(data), OUT_BYTES)
    ]


async def check(buses, sizes, graph=DESIGN.graph):
    """Packets of these many samples, back to back, each give one packet of golden results."""
    codes = random_codes(len(sizes) if IMAGES else sum(sizes), seed=len(sizes))
    batches = np.split(codes, len(codes) if IMAGES else np.cumsum(sizes)[:-1])
    for batch in batches:
        buses.source.send_nowait(packet(batch))
    for batch in batches:
        assert await results(buses) == golden_beats(batch, graph)
    return len(codes)


async def started(dut):
    await (buses := Buses(dut)).reset()
    return buses


def stalls(seed):
    rng = np.random.default_rng(seed)
    while True:
        yield from [rng.random() < 0.5] * rng.integers(1, 20)


async def load(buses, graph):
    for address, data in DESIGN.weight_map.image(graph).tolist():
        for offset, word in ((ADDRESS, address), (HIGH, data >> 32), (LOW, data % 2**32)):
            await buses.lite.write_dword(offset, word)
    assert await buses.lite.read_dword(STATUS) == IDLE


@test
async def registers_answer_under_stalls(dut):
    buses = await started(dut)
    write, read = buses.lite.write_if, buses.lite.read_if
    channels = write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel
    for seed, channel in enumerate(channels):
        channel.set_pause_generator(stalls(seed))
    assert await buses.lite.read_dword(MAGIC) == int.from_bytes(b"SQNT", "big")
    assert await buses.lite.read_qword(IDENTITY) == int(DESIGN.details["board"]["identity"], 16)
    for value in (0xDEADBEEF, 1):
        await buses.lite.write_dwords(TAG - 8, [7, 7, value])
        assert await buses.lite.read_dwords(RESULTS, 3) == [0, 0, value]
    assert (await buses.lite.write(0xFFC, b"1234")).resp == 0
    assert await buses.lite.read_dword(0xFFC) == 0


@test
async def packets_equal_golden_and_end_with_tlast(dut):
    buses = await started(dut)
    count = await check(buses, [7, 1])
    buses.source.set_pause_generator(stalls(1))
    buses.sink.set_pause_generator(stalls(2))
    count += await check(buses, [1, 9, 2])
    assert await buses.lite.read_dwords(STATUS, 4) == [IDLE, 0, count, 0]


@test
async def short_and_long_packets_are_flagged_and_forgotten(dut):
    buses = await started(dut)
    codes = random_codes(2)
    good, wanted = packet(codes[:1]), golden_beats(codes[:1])
    packets = [good[:-1], good[:1], good + good[:1]]
    packets += [good[:-4], good + good[:4]] if len(good) > 4 else []
    packets += [good * 2, good * 2 + good[:IN_BYTES]] if IMAGES else []
    for data in packets:
        for part in (good, data, good):
            buses.source.send_nowait(part)
    for data in packets:
        assert await results(buses) == wanted
        got = await results(buses)
        whole, (*early, broken) = got[: -len(wanted)], got[-len(wanted) :]
        assert broken & BAD, f"a packet of {len(data)} bytes was not flagged"
        assert len(early) == len(wanted) - 1 and not any(beat & BAD for beat in early)
        assert whole == (wanted if len(data) > len(good) and not IMAGES else [])
        assert await results(buses) == wanted
    assert await buses.lite.read_dword(BAD_FRAMES) == len(packets)
    assert await buses.lite.read_dword(STATUS) == IDLE


@test
async def control_clears_a_stuck_transfer(dut):
    buses = await started(dut)
    buses.sink.pause = True
    for _ in range(3):
        buses.source.send_nowait(packet(random_codes(1 if IMAGES else 8)))
    await ClockCycles(dut.aclk, DESIGN.timing.startup_cycles + 300)
    assert not await buses.lite.read_dword(STATUS) & IDLE
    buses.source.clear()
    buses.source.assert_reset()
    await buses.lite.write_dword(CONTROL, 1)
    assert await buses.lite.read_dwords(STATUS, 3) == [IDLE, 0, 0]
    buses.sink.pause = False
    await check(buses, [2])


@cocotb.skipif(not DESIGN.weight_map, reason="its weights are constant")
@test
async def weights_load_between_samples_and_outlive_a_reset(dut):
    def halved(layer):
        op = replace(layer.op, weight=layer.op.weight >> 1, bias=~layer.op.bias)
        return replace(layer, op=op)

    layers = [halved(n) if isinstance(n.op, Linear) else n for n in DESIGN.graph.nodes]
    other = replace(DESIGN.graph, nodes=tuple(layers))
    assert golden_beats(random_codes(1), other) != golden_beats(random_codes(1))
    buses = await started(dut)
    await buses.lite.write_dword(TAG, 5)
    await load(buses, other)
    assert await buses.lite.read_dword(TAG) == 0
    await buses.reset()
    await check(buses, [6], other)

    # With results held back the core cannot take a write, yet the bus goes on answering.
    buses.sink.pause = True
    codes = random_codes(3)
    for sample in codes:
        buses.source.send_nowait(packet(sample))
    while not dut.m_axis_tvalid.value:
        await ClockCycles(dut.aclk, 20)
    await ClockCycles(dut.aclk, 2 * IN_BYTES + DESIGN.timing.latency_cycles)
    address, data = DESIGN.weight_map.image(other)[0].tolist()
    await buses.lite.write_dwords(ADDRESS, [address, data >> 32, data % 2**32])
    assert await buses.lite.read_dword(STATUS) == PENDING
    await buses.lite.write_dword(LOW, ~data % 2**32)
    assert await buses.lite.read_dword(STATUS) == PENDING | LOST
    buses.sink.pause = False
    assert [beat for _ in codes for beat in await results(buses)] == golden_beats(codes, other)
