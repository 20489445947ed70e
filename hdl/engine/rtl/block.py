"""What the blocks have in common."""

from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Member, Out

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.fabric import Fabric, Fields
from sqnet.hdl.engine.rtl.builder import Builder, Tags
from sqnet.hdl.lib.words import shape_of


class Planned(Protocol):
    @property
    def latency(self) -> int: ...

    @property
    def area(self) -> Area: ...


P = TypeVar("P", bound=Planned)


class Block(wiring.Component, Generic[P]):
    """A component built from its record in the plan, which gives its latency and its area."""

    def __init__(self, plan: P, fabric: Fabric, members: Mapping[str, Member]) -> None:
        self.plan, self._fabric = plan, fabric
        super().__init__(dict(members))

    @property
    def latency(self) -> int:
        return self.plan.latency

    @property
    def area(self) -> Area:
        return self.plan.area

    def elaborate(self, platform: None) -> Module:
        b = Builder(self._fabric)
        self._build(b)
        # For a testbench that checks the schedule.
        self.writes, self.reads = b.writes, b.reads
        return b.m

    def _build(self, b: Builder) -> None:
        raise NotImplementedError


class Lanewise(Block[P]):
    """Codes come in on ``i``, and ``latency`` cycles later leave on ``o``. It never stalls.

    ``i_tag`` and ``o_tag`` run `LEAD` cycles ahead of them. Lanes go by pixel, and then by channel.
    """

    i_tag: Any
    i: Any
    o_tag: Any
    o: Any

    def __init__(
        self,
        plan: P,
        fabric: Fabric,
        tag: data.StructLayout,
        i: tuple[Format, int],
        o: tuple[Format, int],
        **more: Member,
    ) -> None:
        members = {"i_tag": In(tag), "i": In(shape_of(i[0])).array(i[1])}
        members |= {"o_tag": Out(tag), "o": Out(shape_of(o[0])).array(o[1])}
        super().__init__(plan, fabric, members | more)

    def _tags(self, b: Builder, *fields: Fields) -> Tags:
        """With ``i`` at stage 0. It also passes the tag on."""
        tags = Tags(b, self.i_tag, -LEAD, *fields)
        b.m.d.comb += self.o_tag.eq(tags[self.latency - LEAD])
        return tags
