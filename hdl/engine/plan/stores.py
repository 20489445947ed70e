"""Where each tensor's ring lies, and what the tail needs in order to write it and read it back.

The *main* store feeds the window reader, as does the *input* store, which the intake fills. Both
have a bank for each of several neighbouring pixels. The *side* store feeds the tail's combiner.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.hdl.engine.plan.fabric import Fabric, Fields, Ram, Table, logic, union
from sqnet.hdl.engine.plan.lanes import Lanes, ceil_div, index_bits
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.scan import Scan
from sqnet.hdl.engine.plan.schedule import Ring, Schedule

#: From the tail's last stage to the first read that sees it: a register, and the memory itself.
WRITE_LATENCY = 2


class Region(NamedTuple):
    base: int
    size: int


def allocate(
    wanted: Mapping[str, tuple[int, Ring]], first: Collection[str] = ()
) -> dict[str, Region]:
    """The lowest place for each size, ``first`` ones and then the largest first.

    Rings that are never in use together may overlap.
    """
    placed: dict[str, Region] = {}
    for name in sorted(wanted, key=lambda name: (name not in first, -wanted[name][0])):
        (size, ring), base = wanted[name], 0
        for other, region in sorted(placed.items(), key=lambda item: item[1]):
            rival = wanted[other][1]
            meets = rival.first_job <= ring.last_job and ring.first_job <= rival.last_job
            if meets and region.base < base + size:
                base = max(base, region.base + region.size)
        placed[name] = Region(base, size)
    return placed


@dataclass(frozen=True)
class MainBank:
    """Words of ``count`` codes. The first ``long_depth`` hold ``long`` ones, the rest ``short``.

    So the upper bits of a few wide tensors do not widen the rings of all the others.
    """

    depth: int
    long_depth: int
    count: int
    long: Format
    short: Format
    fabric: Fabric

    @property
    def width(self) -> int:
        return self.count * self.long.bits

    @cached_property
    def lower(self) -> Ram:
        return Ram(self.depth, self.count * self.short.bits, self.fabric)

    @cached_property
    def upper(self) -> Ram | None:
        if self.long == self.short:
            return None
        return Ram(self.long_depth, self.width - self.lower.width, self.fabric)

    @property
    def area(self) -> Area:
        if not self.upper:
            return self.lower.area
        return self.lower.area + self.upper.area + logic(self.upper.width + 4, 3)


def cursor_area(bits: int, slots: int, fabric: Fabric) -> Area:
    """A counter that each of ``slots`` passes takes up where its last job left off."""
    if slots < 2 or not bits:
        return logic(ffs=bits)
    return Ram(slots, bits, fabric, clocked=False).area + logic(bits, bits)


@dataclass(frozen=True, eq=False)
class Stores:
    net: Lowered
    scans: Sequence[Scan]
    lanes: Lanes
    banks: int
    schedule: Schedule
    fabric: Fabric

    @property
    def slots(self) -> int:
        """Where every pass is a single job, none has anything to remember."""
        return len(self.scans) if self.schedule.resumed else 1

    def words(self, name: str) -> int:
        """Of one pixel. The input store holds all of a pixel's channels in one."""
        return 1 if name == INPUT else ceil_div(self.net.shapes[name].channels, self.lanes.inputs)

    def beats(self, name: str) -> int:
        return ceil_div(self.net.shapes[name].channels, self.lanes.results)

    def region(self, name: str) -> Region:
        if name == INPUT:
            return Region(0, self.input.depth)
        return self.main_regions[name]

    @property
    def main_regions(self) -> dict[str, Region]:
        return self._main[0]

    @property
    def main(self) -> MainBank | None:
        return self._main[1]

    @cached_property
    def _main(self) -> tuple[dict[str, Region], MainBank | None]:
        """With the cheapest line between short and long codes."""
        rings = self._rings("main")
        if not rings:
            return {}, None
        wanted = {name: (ring.places * self.words(name), ring) for name, ring in rings.items()}
        formats = {name: self.net.formats[name] for name in rings}
        long, options = union(formats.values()), []
        for bits in sorted({fmt.bits for fmt in formats.values()}, reverse=True):
            short = union(fmt for fmt in formats.values() if fmt.bits <= bits)
            longer = [name for name, fmt in formats.items() if fmt.bits > bits]
            if longer and short.bits == long.bits:
                continue
            regions = allocate(wanted, longer)
            # A power of two, so that an address's upper bits tell which part it is in.
            long_depth = 1 << index_bits(max([2, *(sum(regions[name]) for name in longer)]))
            depth = max(map(sum, regions.values()))
            bank = MainBank(depth, long_depth, self.lanes.inputs, long, short, self.fabric)
            options.append((regions, bank))
        return min(options, key=lambda option: self.fabric.price(option[1].area))

    @cached_property
    def side_regions(self) -> dict[str, Region]:
        """A ring here is a power of two, unless it holds its whole tensor."""
        wanted = {
            name: (
                min(1 << index_bits(ring.places * self.beats(name)), self._all_beats(name)),
                ring,
            )
            for name, ring in self._rings("side").items()
        }
        always = Ring(last_job=len(self.schedule.jobs))
        return allocate(
            wanted | {name: (self._all_beats(name), always) for name in self.net.constants}
        )

    @cached_property
    def side_format(self) -> Format:
        return union(self.net.formats[name] for name in self.side_regions)

    @cached_property
    def input(self) -> Ram:
        """One bank."""
        width = self.net.shapes[INPUT].channels * self.net.formats[INPUT].bits
        return Ram(self.schedule.rings["input", INPUT].places, width, self.fabric)

    @cached_property
    def side(self) -> Ram | None:
        if not self.side_regions:
            return None
        width = self.lanes.tail * self.side_format.bits
        return Ram(max(map(sum, self.side_regions.values())), width, self.fabric)

    @cached_property
    def side_contents(self) -> np.ndarray:
        """(beats, lanes) at power-up, as far as the last constant map."""
        lanes, constants = self.lanes, self.net.constants
        end = max((sum(self.side_regions[name]) for name in constants), default=0)
        contents = np.zeros((end, lanes.tail), np.int64)
        for name, values in constants.items():
            height, width, channels = values.shape
            pads = (0, 0), (0, -width % lanes.pixels), (0, -channels % lanes.results)
            tiled = (height, -1, lanes.pixels, self.beats(name), lanes.results)
            beats = np.pad(values, pads).reshape(tiled).swapaxes(2, 3)
            base, size = self.side_regions[name]
            contents[base : base + size] = beats.reshape(size, lanes.tail)
        return contents

    @cached_property
    def side_table(self) -> Table | None:
        """A side store of constants alone is a ROM, which synthesis would refuse to call a RAM."""
        if not self.side_regions or self._rings("side"):
            return None
        return Table(self.side_contents, self.fabric)

    @cached_property
    def write_fields(self) -> Fields:
        results = [scan.work.result for scan in self.scans]
        main = [self.main_regions.get(name, Region(0, 0)) for name in results]
        words = [self.words(name) if name in self.main_regions else 0 for name in results]
        return {
            "last_group_only": [int(bool(scan.work.reduce)) for scan in self.scans],
            "to_main": [int(name in self.main_regions) for name in results],
            "to_side": [int(name in self.side_regions) for name in results],
            "words": words,
            "base": [region.base for region in main],
            "last_place": [sum(region) - size for region, size in zip(main, words, strict=True)],
        } | self._side_fields(results)

    @cached_property
    def side_read_fields(self) -> Fields:
        """A gate is spread over the pixels or the channels that it lacks."""
        names = [scan.work.side for scan in self.scans]
        pairs = [
            (self.net.shapes[name] if name else scan.work.shape, scan.work.shape)
            for name, scan in zip(names, self.scans, strict=True)
        ]
        return self._side_fields(names) | {
            "one_pixel": [int(side.pixels < full.pixels) for side, full in pairs],
            "one_channel": [int(side.channels < full.channels) for side, full in pairs],
        }

    @property
    def side_index_bits(self) -> int:
        return max(index_bits(region.size) for region in self.side_regions.values())

    @property
    def latency(self) -> int:
        return WRITE_LATENCY

    @cached_property
    def area(self) -> Area:
        return self._writer_area + self._side_reader_area if self.side else self._writer_area

    @property
    def _writer_area(self) -> Area:
        fabric = self.fabric
        area = fabric.descriptors(self.write_fields) + logic(4, 4)
        if self.main:
            bits = index_bits(self.main.depth)
            turns = self.banks // self.lanes.pixels
            area += self.main.area * self.banks + cursor_area(
                bits + index_bits(turns), self.slots, fabric
            )
            # The step, the test for the ring's end, the choice after it, and the sum with the word.
            area += logic(3.5 * bits + self.banks, bits + self.main.width * self.lanes.pixels)
        if self.side_table:
            area += self.side_table.area
        elif self.side:
            area += self.side.area + self._side_address_area + logic(ffs=self.side.width)
        return area

    @property
    def _side_reader_area(self) -> Area:
        assert self.side
        fields = self.side_read_fields
        spreads = [name for name in ("one_pixel", "one_channel") if any(fields[name])]
        spreading = logic(self.side.width * self.fabric.mux(1 << len(spreads)))
        return self.fabric.descriptors(fields) + self._side_address_area + spreading

    @property
    def _side_address_area(self) -> Area:
        assert self.side
        bits, address = self.side_index_bits, index_bits(self.side.depth)
        return cursor_area(bits, self.slots, self.fabric) + logic(bits + address, address)

    def _side_fields(self, names: Sequence[str | None]) -> dict[str, list[int]]:
        regions = [self.side_regions.get(name or "", Region(0, 1)) for name in names]
        return {
            "side_base": [region.base for region in regions],
            "side_mask": [(1 << index_bits(region.size)) - 1 for region in regions],
        }

    def _all_beats(self, name: str) -> int:
        height, width, _ = self.net.shapes[name]
        return height * ceil_div(width, self.lanes.pixels) * self.beats(name)

    def _rings(self, store: str) -> dict[str, Ring]:
        return {name: ring for (kind, name), ring in self.schedule.rings.items() if kind == store}
