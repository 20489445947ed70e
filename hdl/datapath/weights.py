"""Reloadable parameters: a register each, filled from a ROM at power-up and then by the port.

Synthesis moves a weight's register into its DSP only if it starts at zero, hence the ROM. Nothing
here but the loader's counter has a reset, so reloaded weights outlive one.
"""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from sqnet.graph.ops import Linear
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.datapath.totals import matrix
from sqnet.hdl.lib.rom import rom
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import resize, shape_of

#: Addresses are decoded by row and column, so that each register's enable is one LUT.
COLUMN_BITS = 4


def weight_registers(
    m: Module, graph: QuantGraph, weight_map: WeightMap, port: Any, pipeline: bool
) -> tuple[dict[str, list[Value]], Value]:
    """Each `Linear` layer's weights and then biases, and a flag that they have been loaded."""
    stages = Stages(m, "write", registered=pipeline)
    trained = weight_map.image(graph)[:, 1]
    place, loaded = Signal(weight_map.address_bits), Signal(reset_less=True)
    with m.If(~loaded):
        m.d.sync += [place.eq(place + 1), loaded.eq(place == len(trained) - 1)]
    word = rom(Stages(m, "trained", registered=False), trained, place, "weight")

    enable = stages.wire(~loaded | port.en & port.ready, "enable")
    address = stages.wire(Mux(loaded, port.addr, place), "address")
    data = stages(resize(Mux(loaded, port.data, word), port.data.shape()), "data")
    column, row = address[:COLUMN_BITS], address[COLUMN_BITS:]
    columns = [stages(column == i, f"column{i}") for i in range(1 << len(column))]
    row_count = (len(trained) - 1 >> COLUMN_BITS) + 1
    rows = [stages(enable & (row == i), f"row{i}") for i in range(row_count)]

    registers: dict[str, list[Value]] = {}
    for layer in graph.nodes:
        if isinstance(layer.op, Linear):
            for what, addresses, fmt in (
                ("weight", weight_map.weights[layer.name][matrix(layer)], layer.weight_format),
                ("bias", weight_map.biases[layer.name], layer.bias_format),
            ):
                assert fmt
                for i, at in enumerate(addresses.ravel().tolist()):
                    chosen = rows[at >> COLUMN_BITS] & columns[at % len(columns)]
                    store = Stages(m, layer.name, enable=chosen)
                    held = store(resize(data, shape_of(fmt)), f"{what}{i}")
                    registers.setdefault(layer.name, []).append(held)
    return registers, loaded


def tally_weights(stages: Stages, graph: QuantGraph, weight_map: WeightMap) -> None:
    count = 0
    for layer in graph.nodes:
        if isinstance(layer.op, Linear):
            assert layer.weight_format and layer.bias_format
            count += graph.parameters(layer)
            bias_bits = layer.op.bias.size * layer.bias_format.bits
            stages.count(lut=layer.op.weight.size * layer.weight_format.bits / 40, ff=bias_bits)
    lines = min(count, 1 << COLUMN_BITS) + (count >> COLUMN_BITS) + 1 + weight_map.data_bits
    stages.count(lut=count + lines + weight_map.address_bits + 4)
    stages.count(ff=weight_map.address_bits + 1 + lines * stages.registered)
