"""The overlay's AXI4-Lite registers: identity, status and weight reload."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sqnet.hdl.core import write_port

#: What the ``magic`` register reads: "SQNT".
MAGIC = 0x53514E54
#: Byte offsets.
REGISTERS = {
    "magic": 0x00,
    "identity_low": 0x04,
    "identity_high": 0x08,
    "status": 0x0C,
    "control": 0x10,
    "results": 0x14,
    "bad_frames": 0x18,
    "tag": 0x1C,
    "weight_address": 0x20,
    "weight_high": 0x24,
    "weight_low": 0x28,
}
#: The bits of ``status``, lowest first.
STATUS = ("idle", "write_pending", "write_lost")

#: As its manager sees it.
AXI_LITE = wiring.Signature(
    {"awaddr": Out(12), "awvalid": Out(1), "awready": In(1)}
    | {"wdata": Out(32), "wstrb": Out(4), "wvalid": Out(1), "wready": In(1)}
    | {"bresp": In(2), "bvalid": In(1), "bready": Out(1)}
    | {"araddr": Out(12), "arvalid": Out(1), "arready": In(1)}
    | {"rdata": In(32), "rresp": In(2), "rvalid": In(1), "rready": Out(1)}
)


class Registers(wiring.Component):
    """Every access is answered OKAY at once: a stall or an error would take the processor down.

    So a weight waits here until the core takes it, and writes to the weight registers meanwhile
    are dropped and set ``write_lost``. Writes are of whole words.
    """

    bus: Any
    w: Any
    idle: Any
    result: Any
    bad_frame: Any
    flush: Any

    def __init__(self, *, identity: int) -> None:
        self._identity = identity
        events = {"idle": In(1), "result": In(1), "bad_frame": In(1), "flush": Out(1)}
        super().__init__(events | {"bus": In(AXI_LITE), "w": Out(write_port(32, 64))})

    def elaborate(self, platform: None) -> Module:
        m, bus = Module(), self.bus
        results, bad_frames, lost = Signal(32), Signal(32), Signal()
        # Names the loaded weights for software, and like them outlives a reset.
        tag = Signal(32, reset_less=True)

        writing = Signal()
        m.d.comb += [bus.awready.eq(writing), bus.wready.eq(writing)]
        m.d.sync += writing.eq(bus.awvalid & bus.wvalid & ~writing & ~bus.bvalid)
        m.d.sync += bus.bvalid.eq(writing | (bus.bvalid & ~bus.bready))

        def written(name: str) -> Any:
            return writing & (bus.awaddr[2:] == REGISTERS[name] // 4)

        with m.If(self.result):
            m.d.sync += results.eq(results + 1)
        with m.If(self.result & self.bad_frame):
            m.d.sync += bad_frames.eq(bad_frames + 1)
        with m.If(self.w.ready):
            m.d.sync += self.w.en.eq(0)
        with m.If(written("tag")):
            m.d.sync += tag.eq(bus.wdata)
        parts = {"address": self.w.addr, "high": self.w.data[32:], "low": self.w.data[:32]}
        for name, part in parts.items():
            with m.If(written(f"weight_{name}") & self.w.en):
                m.d.sync += lost.eq(1)
            with m.Elif(written(f"weight_{name}")):
                m.d.sync += part.eq(bus.wdata)
                if name == "low":
                    m.d.sync += [self.w.en.eq(1), tag.eq(0)]
        m.d.sync += self.flush.eq(written("control") & bus.wdata[0])
        with m.If(self.flush):
            m.d.sync += [
                signal.eq(0) for signal in (results, bad_frames, lost, self.w.en, self.w.data)
            ]

        readable = {
            "magic": Const(MAGIC),
            "identity_low": Const(self._identity & 0xFFFFFFFF),
            "identity_high": Const(self._identity >> 32),
            "status": Cat(self.idle, self.w.en, lost),
            "results": results,
            "bad_frames": bad_frames,
            "tag": tag,
        }
        m.d.comb += [bus.arready.eq(~bus.rvalid), bus.bresp.eq(0), bus.rresp.eq(0)]
        with m.If(bus.rvalid):
            m.d.sync += bus.rvalid.eq(~bus.rready)
        with m.Elif(bus.arvalid):
            m.d.sync += [bus.rvalid.eq(1), bus.rdata.eq(0)]
            with m.Switch(bus.araddr[2:]):
                for name, value in readable.items():
                    with m.Case(REGISTERS[name] // 4):
                        m.d.sync += bus.rdata.eq(value)
        return m
