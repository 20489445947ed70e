"""What the tail's blocks share: their lanes, and tables of constants by pass and by channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan.fabric import (
    READ_LATENCY,
    Fabric,
    Fields,
    Table,
    holding,
    logic,
    starts,
)
from sqnet.hdl.engine.plan.lanes import ceil_div, index_bits
from sqnet.hdl.engine.plan.products import HardCopies, Product

#: A beat's tag runs this far ahead of its values: time to find a row of constants and to read it.
LEAD = 2 + READ_LATENCY

T = TypeVar("T")


class Bench(NamedTuple):
    """Where a block of the tail stands: ``channels`` × ``pixels`` lanes in a ``fabric``."""

    name: str
    channels: int
    pixels: int
    fabric: Fabric
    hard: HardCopies

    @property
    def lanes(self) -> int:
        return self.channels * self.pixels

    def within(self, part: str) -> "Bench":
        return self._replace(name=f"{self.name}_{part}")

    def product(self, a: Format, b: Format, addend: Format | None, out: Format) -> Product:
        return Product.of(self.name, (a, b, addend), out, self.lanes, self.hard, self.fabric)


def numbered(items: Sequence[T]) -> tuple[list[T], list[int]]:
    """The different ``items``, and the place of each item among those."""
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), [places[item] for item in items]


@dataclass(frozen=True, eq=False)
class ChannelTable:
    """Named constants. Each pass has ``values`` (channels, names), or one row for all channels."""

    names: Sequence[str]
    values: Sequence[np.ndarray]
    bench: Bench

    @property
    def per_channel(self) -> bool:
        return any(len(rows) > 1 for rows in self.values)

    @cached_property
    def table(self) -> Table:
        """A row for each beat. Lanes past the last channel repeat it."""
        lanes, beats = self.bench.channels, []
        for rows in self.values:
            padded = np.pad(rows, ((0, -len(rows) % lanes), (0, 0)), "edge")
            beats.append(padded.reshape(-1, lanes * len(self.names)))
        return Table(np.concatenate(beats), self.bench.fabric)

    @cached_property
    def fields(self) -> Fields:
        if not self.per_channel:
            columns = np.concatenate(self.values).T.tolist()
            return dict(zip(self.names, columns, strict=True))
        counts = [ceil_div(len(rows), self.bench.channels) for rows in self.values]
        return {
            "first_row": starts(counts),
            "per_channel": [int(count > 1) for count in counts],
        }

    def format(self, name: str) -> Format:
        column = np.concatenate([rows[:, self.names.index(name)] for rows in self.values])
        return holding((column.min(), column.max()))

    @property
    def area(self) -> Area:
        area = self.bench.fabric.descriptors(self.fields)
        if not self.per_channel:
            return area
        address = index_bits(len(self.table.codes))
        return area + self.table.area + logic(address, address)
