"""Tables of constants."""

import numpy as np
from amaranth import Signal, Value
from amaranth.lib.memory import Memory

from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import holding

#: Yosys puts a registered ROM of more bits than this in block RAM.
LARGEST_LOGIC_ROM = 8400
HALF_TILE_BITS = 18432
LUT_WORDS = 64
#: Yosys spends LUTs on speed: this many times `rom_luts`, in a long path and before a register.
LUTS_FOR_SPEED = (2.1, 1.4)


def rom(stages: Stages, codes: np.ndarray, index: Value, what: str) -> Value:
    """``codes[index]``, one stage later."""
    shape = holding(int(codes.min()), int(codes.max()))
    bits = len(codes) * (int(np.bitwise_or.reduce(codes)) & (1 << shape.width) - 1).bit_count()
    in_block = stages.registered and bits > LARGEST_LOGIC_ROM
    if in_block:
        stages.count(bram=-(-bits // HALF_TILE_BITS) / 2)
    else:
        stages.count(lut=rom_luts(codes, shape.width) * LUTS_FOR_SPEED[stages.registered])
    word = Signal(shape)
    if stages.m is not None:
        # A plain read and then a register: unlike a clocked port it starts at zero, not X.
        init = [*codes.tolist(), *[0] * ((1 << len(index)) - len(codes))]
        stages.m.submodules += (memory := Memory(shape=shape, depth=len(init), init=init))
        port = memory.read_port(domain="comb")
        stages.m.d.comb += port.addr.eq(index)
        word = port.data
    return stages(word, what, absorbed=in_block)


def rom_luts(codes: np.ndarray, width: int) -> int:
    """A LUT for each different run of 64 words in a bit plane, and more to choose among them."""
    runs = np.resize(codes, (-(-len(codes) // LUT_WORDS), LUT_WORDS))
    planes = np.packbits(runs >> np.arange(width)[:, None, None] & 1, axis=-1).view(np.int64)
    varying = set(planes.ravel().tolist()) - {0, -1}
    return len(varying) + len(np.unique(planes, axis=0)) * (len(runs) // 8)
