"""Where a circuit's registers go: the stage of each cell, for the shortest clock period."""

from dataclasses import dataclass

from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Cell, Circuit
from sqnet.hdl.datapath.words import Net

#: Periods closer than this, in ns, are not told apart.
RESOLUTION = 0.02


@dataclass(frozen=True, eq=False)
class Schedule:
    """The circuit's last cell is its end, after which comes the result's register."""

    stages: dict[Cell, int]
    drivers: dict[Net, Cell]
    #: The slowest stage's logic delay, as modelled.
    period: float

    @property
    def latency(self) -> int:
        return next(reversed(self.stages.values())) + 1

    def stage(self, net: Net) -> int | None:
        """None for a parameter, which every stage may read."""
        return self.stages[self.drivers[net]] if net in self.drivers else None


def schedule(circuit: Circuit, latency: int | None) -> Schedule:
    """The fastest of exactly ``latency`` cycles or, for None, of any."""
    drivers = {net: cell for cell in circuit.cells for net in cell.outputs}
    sources = {cell: _sources(cell, drivers) for cell in circuit.cells}
    end = circuit.cells[-1]

    slowest_cell = max(cell.delay - cell.tail + (cell.ripple or 0) for cell in circuit.cells)
    too_short = max(delays.LAUNCH + slowest_cell, delays.SHORTEST_PERIOD)
    stages, period = _earliest(sources, too_short)
    if latency is None:
        latency = stages[end] + 2  # One more, for a register at the input port.
    elif stages[end] >= latency:
        stages, period = _earliest(sources, float("inf"))
        while latency > 1 and period - too_short > RESOLUTION:
            middle = (too_short + period) / 2
            tried, reached = _earliest(sources, middle)
            if tried[end] < latency:
                stages, period = tried, reached
            else:
                too_short = middle

    # A spare cycle is best spent at the input port, and any others where the words are fewest.
    if stages[end] + 1 < latency:
        stages = {cell: stage + 1 if cell.inputs else stage for cell, stage in stages.items()}
    stages[end] = latency - 1
    _postpone(stages, sources)
    return Schedule(stages, drivers, period)


def _sources(cell: Cell, drivers: dict[Net, Cell]) -> list[Cell]:
    nets = {bit.net for word in cell.inputs for bit in word.bits}
    return list({drivers[net] for net in nets if net in drivers})


def _earliest(sources: dict[Cell, list[Cell]], period: float) -> tuple[dict[Cell, int], float]:
    """Each cell in the first stage that has time for it, and the longest path that results."""
    stages: dict[Cell, int] = {}
    #: When each cell's bottom and top bits settle.
    settles: dict[Cell, tuple[float, float]] = {}
    longest = 0.0
    for cell, feeding in sources.items():
        first = max((stages[source] for source in feeding), default=0)
        for stage in range(first, first + 3):  # After two registers, nothing is left to wait for.
            bottom = top = delays.LAUNCH
            for source in feeding:
                if stages[source] == stage:
                    bottom, top = max(bottom, settles[source][0]), max(top, settles[source][1])
                elif stages[source] == stage - 1:
                    bottom = max(bottom, delays.LAUNCH + source.tail)
            top = max(top, bottom)
            if cell.ripple is None:
                bottom = top = top + cell.delay
            else:
                bottom, top = bottom + cell.delay, max(top, bottom + cell.ripple) + cell.delay
            if top - cell.tail <= period + RESOLUTION / 4:
                break
        stages[cell], settles[cell] = stage, (bottom, top)
        longest = max(longest, top - cell.tail)
    return stages, longest


def _postpone(stages: dict[Cell, int], sources: dict[Cell, list[Cell]]) -> None:
    """Move the cells that have a ``lead`` toward their readers, so that their inputs wait instead.

    An input of a DSP is narrower than its product, and all of a layer's neurons share it.
    """
    first_read: dict[Cell, int] = {}
    for cell in reversed(stages):
        if cell.lead is not None and cell in first_read:
            stages[cell] = max(stages[cell], first_read[cell] - cell.lead)
        for source in sources[cell]:
            first_read[source] = min(first_read.get(source, stages[cell]), stages[cell])
