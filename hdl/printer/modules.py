"""The text of each module."""

from collections.abc import Iterator, Mapping
from functools import partial

from amaranth.hdl import ClockDomain, Elaboratable, Fragment, Instance
from amaranth.hdl import _ast as ast

from sqnet.hdl.attributes import Attributes, literal, spelt
from sqnet.hdl.names import Namespace
from sqnet.hdl.printer.expressions import Expressions, bare
from sqnet.hdl.printer.hierarchy import Domains, Hierarchy, Scope
from sqnet.hdl.printer.memories import memory_lines
from sqnet.hdl.printer.statements import Statements, block
from sqnet.hdl.printer.wiring import Net, Word, declared


def print_modules(
    design: Elaboratable | Fragment,
    top: str,
    ports: Mapping[str, ast.Signal],
    attributes: Mapping[str, Attributes],
) -> str:
    """The top module and then those inside it. ``attributes`` are for its ports, by name.

    A named submodule becomes the module ``<top>__<path>``, and an unnamed one joins its parent.
    """
    hierarchy = Hierarchy(Fragment.get(design, None), top, ports)
    return "\n".join(_Module(hierarchy, hierarchy.top, top, attributes).texts())


class _Module:
    def __init__(
        self, hierarchy: Hierarchy, scope: Scope, name: str, attributes: Mapping[str, Attributes]
    ) -> None:
        self._hierarchy, self._scope, self._name = hierarchy, scope, name
        self._attributes = attributes
        given = {}
        if scope is hierarchy.top:
            given = {id(signal): port for port, signal in hierarchy.ports.items()}
        # Verilator refuses a signal that is named like the top module.
        self._names = Namespace(hierarchy.top.name, *given.values())
        self._children = []
        for child in scope.children:
            instance = self._names.claim(child.name)
            self._children.append((instance, _Module(hierarchy, child, f"{name}__{instance}", {})))
        self._nets: dict[int, Net] = {}
        for key in sorted(scope.signals, key=lambda key: key not in scope.ports):
            signal = scope.signals[key]
            text = given.get(key) or self._names.claim(self._wish(signal))
            self._nets[key] = Net(text, len(signal), signal.shape().signed)
        self._expressions = Expressions(self._names, self._word, scope.uses)
        self._statements = Statements(self._expressions)

    def texts(self) -> Iterator[str]:
        scope = self._scope
        logic = [self._statements.continuous(scope.combinational)]
        logic += [self._always(domain) for domain in scope.clocked]
        fillings = []
        for wish, memory, domains in scope.memories:
            name, edge = self._names.claim(wish), partial(self._edge_of, domains)
            lines, filling = memory_lines(memory, name, self._names, self._expressions, edge)
            logic.append(lines)
            fillings.append(filling)
        logic += [self._foreign(wish, instance) for wish, instance in scope.instances]
        logic += [self._instance(name, child) for name, child in self._children]

        ports = ",\n".join(f"  {self._declaration(key)}" for key in self._ports())
        declarations = [f"{self._declaration(k)};" for k in self._nets if k not in scope.ports]
        sections = [declarations, self._expressions.wires, *logic, *fillings]
        body = "\n".join("".join(f"  {line}\n" for line in lines) for lines in sections if lines)
        yield f"module {self._name} (\n{ports}\n);\n{body}endmodule\n"
        for _, child in self._children:
            yield from child.texts()

    def _wish(self, signal: ast.Signal) -> str:
        """A child's port goes by the child's name too, since its siblings may have its like."""
        if "__" in signal.name and id(signal) not in self._scope.ports:
            owners = [child for child in self._scope.children if id(signal) in child.ports]
            if len(owners) == 1:
                return f"{owners[0].name}_{signal.name}"
        return signal.name

    def _ports(self) -> list[int]:
        """The top module's in their given order, and otherwise inputs before outputs."""
        scope = self._scope
        keys = [key for key in self._nets if key in scope.ports]
        if scope is self._hierarchy.top:
            return keys
        return sorted(keys, key=lambda key: self._hierarchy.drives(scope, scope.signals[key]))

    def _word(self, value: ast.Value) -> Word:
        value = self._scope.resolved.get(id(value), value)
        if isinstance(value, ast.Const):
            return Word.constant(value.value, len(value))
        return Word.of(self._nets[id(value)]) if len(value) else Word.constant(0, 0)

    def _declaration(self, key: int) -> str:
        signal, net = self._scope.signals[key], self._nets[key]
        driver, is_port = self._hierarchy.drivers.get(key), key in self._scope.ports
        is_here = driver is not None and driver.scope is self._scope
        is_register = is_here and driver is not None and driver.is_register
        text = f"{'reg ' if is_register else 'wire'} {declared(net.width, net.signed)}{net.text}"
        if is_port:
            text = f"{'output' if self._hierarchy.drives(self._scope, signal) else 'input '} {text}"
        is_constant = driver is None and not is_port
        if is_constant or (driver and is_register and driver.is_filled):
            text += f" = {Word.constant(signal.init, net.width).text}"
        attributes = {**self._statements.marks.get(net, {}), **self._attributes.get(net.text, {})}
        if is_here or (driver is None and self._scope is self._hierarchy.top):
            attributes |= signal.attrs
        return spelt(attributes) + text

    def _edge(self, domain: ClockDomain) -> str:
        return f"{domain.clk_edge}edge {self._word(domain.clk).text}"

    def _edge_of(self, domains: Domains, name: str) -> str:
        return self._edge(domains[name])

    def _always(self, domain: ClockDomain) -> list[str]:
        lines = self._statements.clocked(self._scope.clocked[domain])
        registers = [
            signal
            for key, signal in self._scope.signals.items()
            if (driver := self._hierarchy.drivers.get(key))
            and (driver.scope, driver.source) == (self._scope, domain)
        ]
        resets = [
            f"{self._word(signal).text} <= {Word.constant(signal.init, len(signal)).text};"
            for signal in registers
            if domain.rst is not None and not signal.reset_less
        ]
        if not resets:
            return block(f"always @({self._edge(domain)})", lines) if lines else []
        reset = self._word(domain.rst).text
        if not domain.async_reset:
            return block(f"always @({self._edge(domain)})", lines + block(f"if ({reset})", resets))
        if len(resets) < len(registers):
            raise NotImplementedError(f"{self._name} resets only some registers asynchronously")
        branches = block(f"if ({reset})", resets) + block("else", lines)
        return block(f"always @({self._edge(domain)}, posedge {reset})", branches)

    def _instance(self, name: str, child: "_Module") -> list[str]:
        pins = {child._nets[key].text: self._nets[key].text for key in child._ports()}
        return _instantiation(f"{child._name} {name}", pins)

    def _foreign(self, wish: str, instance: Instance) -> list[str]:
        name = self._expressions.target = self._names.claim(wish)
        pins = {pin: bare(self._expressions.word(v)) for pin, (v, _) in instance.ports.items()}
        parameters = ", ".join(f".{key}({_parameter(v)})" for key, v in instance.parameters.items())
        kind = f"{instance.type} #({parameters})" if parameters else instance.type
        return _instantiation(f"{spelt(instance.attrs)}{kind} {name}", pins)


def _instantiation(head: str, pins: Mapping[str, str]) -> list[str]:
    connections = ",\n".join(f"  .{pin}({text})" for pin, text in pins.items())
    return [f"{head} (", *connections.splitlines(), ");"]


def _parameter(value: ast.Const | str | int | float) -> str:
    if isinstance(value, ast.Const):
        return Word.constant(value.value, len(value)).text
    return literal(value)
