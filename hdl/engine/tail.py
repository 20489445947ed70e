"""A pass's own logic: pooling, its element-wise layers, and each layer's activation."""

from collections.abc import Callable
from functools import reduce

from amaranth import Cat, Const, Module, Mux, Signal, Value

from sqnet.graph.ops import Add, MaxPool, Mul
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.hdl.engine.buffer import Beats
from sqnet.hdl.engine.counters import Position, counter
from sqnet.hdl.engine.mapping import Pass, is_global
from sqnet.hdl.engine.memory import Ram, RamShape
from sqnet.hdl.engine.timing import READ_LATENCY, Moments
from sqnet.hdl.lib.finish import finish
from sqnet.hdl.lib.multiply import multiply
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import resize, shape_of, tree_levels

#: A beat's values, by pixel lane and channel lane.
Grid = list[list[Value]]


class Tail:
    """Builds the layers of ``work`` in ``m``.

    ``valid(n)`` is high n cycles after the last step of a beat. ``read_side(layer, tensor, step)``
    gives another pass's tensor, `READ_LATENCY` cycles after each ``step``.
    """

    def __init__(
        self,
        m: Module,
        graph: QuantGraph,
        work: Pass,
        moments: dict[str, Moments],
        *,
        valid: Callable[[int], Value],
        read_side: Callable[[str, str, Value], Grid],
        awake: Value,
        constant: bool,
        soft: bool,
    ) -> None:
        self._m, self._graph, self._work, self._moments = m, graph, work, moments
        self._valid, self._read_side, self._awake = valid, read_side, awake
        self._constant, self._soft = constant, soft
        #: Each layer's output, and its totals with their valid.
        self.outputs: dict[str, Beats] = {}
        self.totals: dict[str, tuple[Value, list[Value]]] = {}

    def build(self, source: Grid, at: Position) -> None:
        """``source`` is the array's totals for a `Linear` head, or else the tiles as read."""
        graph, work = self._graph, self._work
        grids = {} if work.head else {work.scan.tensor: (source, READ_LATENCY)}
        for layer in work.nodes:
            assert isinstance(layer, Layer)
            when, total = self._moments[layer.name], graph.total(layer, constant=self._constant)
            valid = self._valid(when.total)
            if layer is work.head:
                totals = source if work.scan.mixes else self._pool(layer, source, at)
            else:
                operands = [self._operand(layer, name, grids) for name in layer.inputs]
                if is_global(graph, layer):
                    totals, valid = self._pool_frame(layer, operands[0])
                else:
                    totals = self._combine(layer, operands)

            totals = [[resize(value, shape_of(total)) for value in row] for row in totals]
            self.totals[layer.name] = valid, totals[0]
            out = [
                [
                    finish(
                        self._stages(layer, p, c),
                        value,
                        total.frac,
                        layer,
                        graph.rounding,
                        soft=self._soft,
                    )
                    for c, value in enumerate(row)
                ]
                for p, row in enumerate(totals)
            ]
            if is_global(graph, layer):
                valid = delay_valid(self._m, f"{layer.name}_valid", valid, when.out - when.total)[
                    -1
                ]
            else:
                valid = self._valid(when.out)
            data = Stages(self._m, layer.name).wire(Cat(out), "data")
            grids[layer.name], self.outputs[layer.name] = (out, when.out), Beats(valid, data)

    def _stages(self, layer: Layer, pixel: int, channel: int) -> Stages:
        # Held still between a pass's jobs, which saves power and simulation time.
        return Stages(self._m, f"{layer.name}_{pixel}_{channel}", enable=self._awake)

    def _operand(self, layer: Layer, name: str, grids: dict[str, tuple[Grid, int]]) -> Grid:
        start = self._moments[layer.name].start
        if name not in grids:
            if (key := f"{layer.name} {name}") not in grids:
                tiles = self._read_side(layer.name, name, self._valid(start - READ_LATENCY))
                lanes = self._work.scan.lanes.channels
                grids[key] = [tile * (lanes // len(tile)) for tile in tiles], start
            name = key
        grid, ready = grids[name]
        return [
            [
                self._stages(layer, p, c).delay(v, start - ready, "operand")
                for c, v in enumerate(row)
            ]
            for p, row in enumerate(grid)
        ]

    def _combine(self, layer: Layer, operands: list[Grid]) -> Grid:
        frac = self._graph.total_frac(layer)
        shifts = [frac - self._graph.formats[name].frac for name in layer.inputs]

        def total(stages: Stages, values: list[Value]) -> Value:
            if isinstance(layer.op, Add):
                return stages(
                    values[0].shift_left(shifts[0]) + values[1].shift_left(shifts[1]), "sum"
                )
            return (
                multiply(stages, *values, soft=self._soft)
                if isinstance(layer.op, Mul)
                else values[0]
            )

        return [
            [
                total(self._stages(layer, p, c), [grid[p][c] for grid in operands])
                for c in range(len(row))
            ]
            for p, row in enumerate(operands[0])
        ]

    def _pool(self, layer: Layer, tiles: Grid, at: Position) -> Grid:
        """Reduce a window that arrives one place per cycle."""
        first = Stages(self._m, layer.name).delay(at.first, READ_LATENCY, "first")
        shape, totals = shape_of(self._graph.total(layer)), []
        for p, row in enumerate(tiles):
            names = (f"{layer.name}_{p}_{c}_total" for c in range(len(row)))
            totals.append([Signal(shape, name=name, reset_less=True) for name in names])
            for total, value in zip(totals[-1], row, strict=True):
                self._m.d.sync += total.eq(_fold_in(layer, total, value, first))
        return [[*row] for row in totals]

    def _pool_frame(self, layer: Layer, grid: Grid) -> tuple[Grid, Value]:
        """Keep a running total for each channel, and give it out with the frame's last pixel."""
        m, scan, start = self._m, self._work.scan, self._moments[layer.name].start
        stages, fmt = Stages(m, layer.name), self._graph.formats[layer.inputs[0]]
        block = counter(m, f"{layer.name}_block", scan.steps.block, self._valid(start))
        group = counter(m, f"{layer.name}_group", scan.groups, block.wraps)
        line = counter(m, f"{layer.name}_line", scan.out.height, group.wraps)
        begun = Signal(name=f"{layer.name}_begun")
        with m.If(block.wraps):
            m.d.sync += begun.eq(1)

        cycles = 1 + tree_levels(len(grid))
        index, first = (
            stages.delay(block.value, cycles, "block"),
            stages.delay(~begun, cycles, "first"),
        )
        ending = self._valid(start) & group.last & line.last
        shape = shape_of(self._graph.total(layer))
        lanes = scan.lanes.channels
        ram = Ram(m, f"{layer.name}_totals", frame_totals(self._graph, layer, self._work))
        stored, totals = ram.peek(index), []
        last_pixels = scan.out.width - (scan.groups - 1) * scan.lanes.pixels
        neutral = Const(fmt.min if isinstance(layer.op, MaxPool) else 0, shape_of(fmt))
        for c in range(lanes):
            lane = self._stages(layer, 0, c)
            values: list[Value] = [
                lane(row[c] if p < last_pixels else Mux(group.last, neutral, row[c]), f"pixel{p}")
                for p, row in enumerate(grid)
            ]
            for level in range(cycles - 1):
                pairs = [values[i : i + 2] for i in range(0, len(values), 2)]
                values = [
                    lane(reduce(lambda a, b: _fold_in(layer, a, b), pair), f"across{level}_{i}")
                    for i, pair in enumerate(pairs)
                ]
            old = resize(stored.word_select(c, shape.width), shape)
            totals.append(
                lane.wire(resize(_fold_in(layer, old, values[0], first), shape), "running")
            )
        ram.write(index, Cat(totals), [self._valid(start + cycles)])
        held = [self._stages(layer, 0, c)(total, "total") for c, total in enumerate(totals)]
        return [[*held]], delay_valid(m, f"{layer.name}_ending", ending, cycles + 1)[-1]


def frame_totals(graph: QuantGraph, layer: Layer, work: Pass) -> RamShape:
    """The running totals of a global pool."""
    bits = graph.total(layer).bits * work.scan.lanes.channels
    return RamShape(work.scan.steps.block, bits, clocked=False)


def delay_valid(m: Module, name: str, valid: Value, cycles: int) -> list[Value]:
    """``valid`` after 0 to ``cycles`` cycles. Unlike data, it is cleared by a reset."""
    line = Signal(cycles, name=name)
    m.d.sync += line.eq(Cat(valid, line))
    return [valid, *line]


def _fold_in(layer: Layer, total: Value, value: Value, first: Value | None = None) -> Value:
    """A pool's ``total`` with one more ``value``, or that alone where it is the ``first``."""
    if isinstance(layer.op, MaxPool):
        return Mux(value > total if first is None else first | (value > total), value, total)
    return value + (total if first is None else Mux(first, 0, total))
