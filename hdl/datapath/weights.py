"""Reloadable parameters: a register each, written through the weight port.

Synthesis moves a weight's register into its DSP only if it starts at zero. So where DSPs hold
them, the port writes to a *store* in LUT RAM, which starts with the trained weights. After power-up
and after a write, the store is copied to the registers a row each clock. That also takes one
decoder for each row, not for each weight.

Nothing here but the row counter has a reset, so reloaded weights outlive one.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from sqnet.constraints.area import Area
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.datapath.circuit import Circuit, Parameter
from sqnet.hdl.datapath.words import Net
from sqnet.hdl.lib.words import resize

#: Of a LUT RAM with one address, at its least depth.
SINGLE_PORT_BITS_PER_LUT = 2

K = TypeVar("K")


class Weights:
    """``circuit``'s parameters. In a pipeline, writes are ``registered`` as they arrive."""

    def __init__(self, circuit: Circuit, addresses: WeightMap, *, registered: bool) -> None:
        self._family, self._addresses, self._registered = circuit.family, addresses, registered
        self._cells = circuit.cells
        has_store = self._family.dsp.cascade and bool(self._family.lut_ram.shapes)
        self._stored = [p for p in circuit.parameters if has_store and not p.is_bias]
        self._direct = [p for p in circuit.parameters if not has_store or p.is_bias]
        self._column_bits, self._rows = 0, 0
        if self._stored:
            top = max(parameter.address for parameter in self._stored)
            self._column_bits = (top // self._family.lut_ram.shapes[0].depth).bit_length()
            self._rows = (top >> self._column_bits) + 1

    @property
    def settling_cycles(self) -> int:
        """From a write, or from power-up, until the registers are right; at most."""
        return self._rows + 1

    @property
    def area(self) -> Area:
        port = self._addresses
        factors = [word for cell in self._cells if cell.dsps for word in cell.inputs]
        in_dsps = {word.bits[0].net for word in factors} if self._family.dsp.packed else set()
        in_fabric = self._direct + [p for p in self._stored if p.net not in in_dsps]
        ffs = sum(parameter.net.shape.width for parameter in in_fabric)
        if self._registered:
            ffs += port.address_bits + port.data_bits + 1
        # A LUT enables each register, from decoders of half the address each.
        decoders = min(2 << (port.address_bits // 2), len(self._direct))
        adders = {(p.addend, p.net.shape.width) for p in self._direct if p.addend}
        # Adding a constant takes only an inverter for each of its ones.
        luts = len(self._direct) + decoders + sum(addend.bit_count() for addend, _ in adders)
        if self._family.flow == "ice40":  # Its flip-flops start at zero, so a one is inverted.
            starts = [_held(p, p.code) % (1 << p.net.shape.width) for p in self._direct]
            luts += sum(start.bit_count() for start in starts)
        if self._stored:
            row_bits = (self._rows - 1).bit_length()
            for column in self._columns().values():
                width = max(parameter.net.shape.width for parameter in column)
                luts += -(-width // SINGLE_PORT_BITS_PER_LUT) + 1
            # Each row's enable, then the counter and the choice of address, then the flag.
            luts += self._rows + 2 * row_bits + 3
            ffs += row_bits + 1
        return Area(lut=luts, ff=ffs)

    def registers(self) -> dict[Net, Signal]:
        """A new signal for each parameter's net."""
        starts = dict.fromkeys(self._stored, 0) | {p: _held(p, p.code) for p in self._direct}
        return {
            p.net: Signal(p.net.shape, name=p.net.name, init=_wrapped(start, p), reset_less=True)
            for p, start in starts.items()
        }

    def build(
        self, m: Module, layers: Mapping[str, Module], registers: Mapping[Net, Signal], port: Any
    ) -> Value:
        """Drive ``registers`` in their ``layers``. Gives a flag that all of them are up to date."""
        enable = Signal(name="write_enable", reset_less=True)
        address = Signal(len(port.addr), name="write_address", reset_less=True)
        data = Signal(len(port.data), name="write_data", reset_less=True)
        m.d["sync" if self._registered else "comb"] += [
            enable.eq(port.en & port.ready),
            address.eq(port.addr),
            data.eq(port.data),
        ]
        for name, parameters in _grouped(self._direct, lambda p: p.layer).items():
            layer = layers[name]
            with layer.If(enable):
                for p in parameters:
                    with layer.If(address == p.address):
                        layer.d.sync += registers[p.net].eq(_held(p, resize(data, p.shape)))
        if not self._stored:
            return ~enable

        row, loaded = Signal(range(self._rows), name="copied_row"), Signal(reset_less=True)
        with m.If(enable):
            m.d.sync += [row.eq(0), loaded.eq(0)]
        with m.Elif(~loaded):
            m.d.sync += [row.eq(row + 1), loaded.eq(row == self._rows - 1)]
        words = self._store(m, enable, address, data, row)
        for name, parameters in _grouped(self._stored, lambda p: p.layer).items():
            layer = layers[name]
            with layer.If(~loaded):
                for index, in_row in _grouped(parameters, self._row).items():
                    with layer.If(row == index):
                        for p in in_row:
                            layer.d.sync += registers[p.net].eq(_held(p, words[self._column(p)]))
        return loaded & ~enable

    def _store(
        self, m: Module, enable: Value, address: Value, data: Value, row: Value
    ) -> dict[int, Value]:
        """Each column's word in ``row``."""
        place = Signal(range(self._rows), name="store_row")
        m.d.comb += place.eq(Mux(enable, address[self._column_bits :], row))
        in_range = address[self._column_bits + len(place) :] == 0
        words = {}
        for index, column in self._columns().items():
            width = max(parameter.shape.width for parameter in column)
            init = [0] * (1 << len(place))
            for parameter in column:
                init[self._row(parameter)] = parameter.code % (1 << width)
            attributes = dict(self._family.attributes.lut_ram)
            store = Memory(shape=width, depth=len(init), init=init, attrs=attributes)
            m.submodules[f"column{index}"] = store
            write, read = store.write_port(), store.read_port(domain="comb")
            read.data.name = f"column{index}_word"
            chosen = enable & in_range & (address[: self._column_bits] == index)
            m.d.comb += [write.addr.eq(place), write.data.eq(data), write.en.eq(chosen)]
            m.d.comb += read.addr.eq(place)
            words[index] = read.data
        return words

    def _row(self, parameter: Parameter) -> int:
        return parameter.address >> self._column_bits

    def _column(self, parameter: Parameter) -> int:
        return parameter.address % (1 << self._column_bits)

    def _columns(self) -> dict[int, list[Parameter]]:
        return _grouped(self._stored, self._column)


def _held(parameter: Parameter, code: Any) -> Any:
    """What a register takes for ``code``, be it a number or a value."""
    if parameter.dropped:
        return code >> parameter.dropped
    return code + parameter.addend if parameter.addend else code


def _wrapped(code: int, parameter: Parameter) -> int:
    return Const(code, parameter.net.shape).value


def _grouped(
    parameters: list[Parameter], key: Callable[[Parameter], K]
) -> dict[K, list[Parameter]]:
    groups = defaultdict(list)
    for parameter in parameters:
        groups[key(parameter)].append(parameter)
    return groups
