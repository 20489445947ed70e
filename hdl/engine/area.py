"""An engine's area under Yosys's 7-series flow, counted from its plan.

The tally follows the structure that the engine builds, with rules of thumb for counters and
multiplexers. ``benchmarks/cnn.py area-model`` checks it against synthesis.
"""

from typing import TYPE_CHECKING

from sqnet.constraints.parts import Area
from sqnet.graph.ops import Add, MaxPool, Mul
from sqnet.graph.quantised import Layer
from sqnet.hdl.engine.array import PAIR_SHIFT, Array
from sqnet.hdl.engine.buffer import Buffer
from sqnet.hdl.engine.mapping import Pass, ceil_div, is_global
from sqnet.hdl.engine.memory import RamShape
from sqnet.hdl.engine.tail import frame_totals
from sqnet.hdl.engine.timing import READ_LATENCY
from sqnet.hdl.lib.finish import finish_area
from sqnet.hdl.lib.multiply import multiply_area
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import tree_levels

if TYPE_CHECKING:
    from sqnet.hdl.engine.plan import EnginePlan


class Tally(Stages):
    def __init__(self) -> None:
        super().__init__(None, "estimate")

    def counters(self, *sizes: int) -> None:
        bits = sum(map(tree_levels, sizes))
        self.count(ff=bits, lut=bits / 2 + 2 * sum(size > 1 for size in sizes))

    def mux(self, bits: float, choices: int) -> None:
        self.count(lut=bits * (choices > 1) * max((choices - 1) / 3, 1))

    def read(self, ram: RamShape, times: int = 1) -> None:
        """A memory with a held address."""
        self.add(ram.area, times)
        self.count(ff=(ram.style == "distributed") * tree_levels(ram.depth))


def estimate(plan: "EnginePlan") -> Area:
    cells = Tally()
    _frame(cells, plan)
    for buffer in plan.buffers.values():
        _buffer(cells, buffer)
    _array(cells, plan.array)
    for work in plan.passes:
        _tail(cells, plan, work)
    return cells.area


def _frame(cells: Tally, plan: "EnginePlan") -> None:
    """The sequencer, the intake and the result."""
    graph, program = plan.graph, plan.program
    cells.add(program.rom.area)
    cells.count(ff=program.fields.size + len(plan.passes) + 10, lut=program.fields.size + 20)
    cells.counters(len(program.instructions), graph.input_shape.pixels, plan.schedule.fetch_pixels)
    cells.count(ff=graph.input_format.bits * graph.input_shape.channels)
    scores, total = graph.score_count, graph.total(graph.output).bits
    cells.count(ff=scores * (graph.output.out.bits + total) + max(scores - 2, 0) * total)
    cells.count(lut=total * max(1.7 * scores - 2.7, 0.25))


def _buffer(cells: Tally, buffer: Buffer) -> None:
    layout, scan, bank = buffer.layout, buffer.layout.scan, buffer.bank
    pixels, channels, address = layout.pixels, layout.channels, tree_levels(bank.depth)
    cells.read(bank, layout.banks)
    cells.counters(*scan.steps[:-1], scan.steps.line if buffer.reshapes or scan.mixes else 1)
    cells.counters(
        pixels.words, pixels.write_parts, channels.words, channels.write_parts, layout.banks
    )
    ringed = pixels.words % buffer.places != 0
    cells.count(
        lut=layout.banks * layout.parts
        + address * (3 * ringed + 2 * (channels.words.bit_count() > 1))
    )
    cells.count(ff=address * (2 * ringed + 2 - buffer.reshapes))

    tile = layout.banks * min(pixels.read, pixels.size) * channels.read * buffer.format.bits
    cells.mux(tile, pixels.read_parts * channels.read_parts)
    cells.count(ff=tile * (1 + buffer.reshapes) + 3 * (layout.banks + buffer.reshapes))
    if layout.rotates:
        cells.mux(tile, layout.banks)
    if buffer.reshapes:
        cells.count(lut=4 * (layout.banks + pixels.read))
    if history := buffer.history:
        cells.add(history.area)
        cells.count(lut=history.bits / 2)
        cells.tally_delay(tree_levels(history.depth) + 2, READ_LATENCY)
    if not scan.addressed:
        cells.mux(scan.lanes.pixels * scan.tile.taps * buffer.format.bits, scan.steps.column)


def _array(cells: Tally, array: Array) -> None:
    taps, channels, pixels = array.shape
    weights, total, operand = array.weights, array.total_bits, array.operand_bits
    cells.add(weights.area, taps)
    cells.read(array.biases)
    address = tree_levels(weights.depth)
    cells.count(ff=address * (taps + 3) + len(array.passes), lut=address + 3 * len(array.passes))
    cells.tally_delay(
        tree_levels(array.biases.depth) + 2 * tree_levels(len(array.passes)) + 1, array.latency
    )
    if not array.constant:
        cells.count(ff=array.weight_map.address_bits + array.weight_map.data_bits)
        cells.count(lut=(taps + 1) * channels)

    factor = weights.bits + (PAIR_SHIFT + 1) * array.paired
    product = multiply_area(operand, factor)
    for tap in range(taps):
        for pixel in range(pixels):
            feeds = [
                array.graph.formats[work.scan.tensor]
                for work in array.passes
                if tap < work.scan.tile.taps and pixel < work.scan.lanes.pixels
            ]
            if not feeds:
                continue
            sources = [sum(f.signed or bit < f.bits for f in feeds) for bit in range(operand)]
            cells.count(lut=sum(ceil_div(count - 1, 5) for count in sources if count))
            # A DSP holds the last two registers.
            cells.tally_delay(sum(map(bool, sources)), tap if product.dsp == 1 else tap + 2)
            cells.count(dsp=product.dsp * array.chains)
            if product.dsp != 1:
                cells.count(lut=array.chains * (product.lut + total), ff=array.chains * 2 * total)
            if array.paired:
                growth = tree_levels(taps)
                cells.count(lut=array.chains * (growth + 2), ff=array.chains * (growth + 4))
    if array.paired:
        cells.count(
            lut=taps * array.chains * 2, ff=(taps * weights.bits + pixels * total) * array.chains
        )

    shifts = len({array.graph.bias_shift(layer) for layer in array.layers})
    cells.mux(channels * array.biases.bits, shifts)
    cells.count(lut=pixels * channels * total, ff=(pixels + 1) * channels * total)


def _tail(cells: Tally, plan: "EnginePlan", work: Pass) -> None:
    graph, moments, lanes = plan.graph, plan.moments[work], work.scan.lanes
    cells.count(
        ff=max(when.out for when in moments.values()) - work.scan.mixes * plan.array.latency,
        lut=4,
    )
    for layer in work.nodes:
        assert isinstance(layer, Layer)
        total = graph.total(layer, constant=plan.constant)
        inputs = [graph.formats[name] for name in layer.inputs]
        count = plan.lanes[layer.name][0] * plan.lanes[layer.name][1]
        cells.add(finish_area(layer, total, soft=plan.soft), count)
        for name, fmt in zip(layer.inputs, inputs, strict=True):
            if name in moments:
                cells.tally_delay(
                    lanes.size * fmt.bits, moments[layer.name].start - moments[name].out
                )
        fold = 1.7 if isinstance(layer.op, MaxPool) else 1
        if is_global(graph, layer):
            cells.add(frame_totals(graph, layer, work).area)
            cells.counters(work.scan.steps.block, work.scan.groups, work.scan.out.height)
            cells.count(
                ff=(2 * lanes.pixels - 1) * lanes.channels * inputs[0].bits + count * total.bits
            )
            cells.count(lut=fold * ((lanes.size - count) * inputs[0].bits + count * total.bits))
        elif isinstance(layer.op, Mul):
            a, b = inputs
            cells.add(
                multiply_area(a.bits, b.bits, soft=plan.soft, signed=(a.signed, b.signed)), count
            )
        elif isinstance(layer.op, Add) or (layer is work.head and not work.scan.mixes):
            cells.count(lut=fold * count * total.bits, ff=count * total.bits)
