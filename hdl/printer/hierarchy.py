"""A design's modules, and which signals each one drives, reads and has as ports."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from amaranth.hdl import ClockDomain, Fragment, Instance
from amaranth.hdl import _ast as ast
from amaranth.hdl._mem import MemoryInstance

from sqnet.hdl.printer.expressions import operands
from sqnet.hdl.printer.memories import is_filled
from sqnet.hdl.printer.statements import Body, simplified, target, walk

Domains = Mapping[str, ClockDomain]


class Driver(NamedTuple):
    scope: "Scope"
    #: What drives it there: a domain, a memory or an instance; None for combinational logic.
    source: object
    is_register: bool
    is_filled: bool = True


@dataclass(eq=False)
class Scope:
    """A Verilog module: a named fragment, with the unnamed ones inside it.

    Amaranth's values cannot be hashed, so they are kept by their ``id``.
    """

    name: str
    parent: "Scope | None"
    children: list["Scope"] = field(default_factory=list)
    combinational: list[ast.Statement] = field(default_factory=list)
    clocked: dict[ClockDomain, list[ast.Statement]] = field(default_factory=dict)
    memories: list[tuple[str, MemoryInstance, Domains]] = field(default_factory=list)
    instances: list[tuple[str, Instance]] = field(default_factory=list)
    signals: dict[int, ast.Signal] = field(default_factory=dict)
    #: Those of ``signals`` that are also used outside.
    ports: set[int] = field(default_factory=set)
    #: How many readers each value has here.
    uses: Counter[int] = field(default_factory=Counter)
    #: What each `ClockSignal` and `ResetSignal` stands for.
    resolved: dict[int, ast.Value] = field(default_factory=dict)

    def __iter__(self) -> Iterator["Scope"]:
        yield self
        for child in self.children:
            yield from child

    @property
    def path(self) -> list["Scope"]:
        return [*self.parent.path, self] if self.parent else [self]


class _Block(NamedTuple):
    body: Body
    scope: Scope
    domains: Domains
    domain: str


class Hierarchy:
    """``ports`` gains ``clk`` and ``rst`` if the design uses a sync domain and makes none."""

    def __init__(self, fragment: Fragment, name: str, ports: Mapping[str, ast.Signal]) -> None:
        self.top, self.ports = Scope(name, None), dict(ports)
        self.drivers: dict[int, Driver] = {}
        self._blocks: list[_Block] = []
        default = ClockDomain("sync")
        self._gather(fragment, self.top, {"sync": default} | dict(_global_domains(fragment)))
        for block in _with_single_drivers(self._blocks):
            self._statements(*block)
        for signal in (default.clk, default.rst):
            if any(id(signal) in scope.signals for scope in self.top):
                self.ports[signal.name] = signal
        self.top.signals = {id(port): port for port in self.ports.values()} | self.top.signals
        self.top.ports = {id(port) for port in self.ports.values()}
        self._route()

    def drives(self, scope: Scope, signal: ast.Signal) -> bool:
        """Whether ``signal`` is driven in ``scope`` or below it."""
        driver = self.drivers.get(id(signal))
        return driver is not None and scope in driver.scope.path

    def _gather(self, fragment: Fragment, scope: Scope, domains: Domains) -> None:
        domains = {**domains, **fragment.domains}
        for domain, statements in fragment.statements.items():
            self._blocks.append(_Block(simplified(statements), scope, domains, domain))
        for inner, name, _ in fragment.subfragments:
            if isinstance(inner, MemoryInstance):
                self._memory(inner, name or "memory", scope, domains)
            elif isinstance(inner, Instance):
                scope.instances.append((name or inner.type.lower(), inner))
                for value, direction in inner.ports.values():
                    self._read(value, scope, domains)
                    for signal in value._lhs_signals() if direction == "o" else ():
                        self._drive(signal, Driver(scope, Instance, is_register=False))
            elif name is None:
                self._gather(inner, scope, domains)
            else:
                child = Scope(name, scope)
                self._gather(inner, child, domains)
                if inner.statements or inner.subfragments:
                    scope.children.append(child)

    def _statements(self, body: Body, scope: Scope, domains: Domains, domain_name: str) -> None:
        domain = None if domain_name == "comb" else domains[domain_name]
        if domain is None:
            scope.combinational += body
        else:
            scope.clocked.setdefault(domain, []).extend(body)
            self._read(domain.clk, scope, domains)
        for statement in walk(body):
            if isinstance(statement, ast.Switch):
                self._read(statement.test, scope, domains)
                continue
            signal = target(statement)[0]
            self._read(statement.rhs, scope, domains)
            self._drive(signal, Driver(scope, domain, is_register=domain is not None))
            if domain and domain.rst is not None and not signal.reset_less:
                self._read(domain.rst, scope, domains)

    def _memory(self, memory: MemoryInstance, name: str, scope: Scope, domains: Domains) -> None:
        scope.memories.append((name, memory, domains))
        for port in (*memory._read_ports, *memory._write_ports):
            clock = [] if port._domain == "comb" else [domains[port._domain].clk]
            for value in (*clock, port._addr, port._data, port._en):
                self._read(value, scope, domains)
        for port in memory._read_ports:
            for signal in port._data._lhs_signals():
                is_register = port._domain != "comb"
                self._drive(signal, Driver(scope, memory, is_register, is_filled(memory)))

    def _read(self, value: ast.Value, scope: Scope, domains: Domains) -> None:
        waiting = [value]
        while waiting:
            value = waiting.pop()
            scope.uses[id(value)] += 1
            if scope.uses[id(value)] > 1:
                continue
            if isinstance(value, ast.Signal):
                if len(value):
                    scope.signals[id(value)] = value
            elif isinstance(value, ast.ClockSignal | ast.ResetSignal):
                domain = domains[value.domain]
                actual = domain.clk if isinstance(value, ast.ClockSignal) else domain.rst
                scope.resolved[id(value)] = ast.Const(0) if actual is None else actual
                waiting.append(scope.resolved[id(value)])
            else:
                waiting += reversed(operands(value))

    def _drive(self, signal: ast.Signal, driver: Driver) -> None:
        if len(signal):
            driver.scope.signals[id(signal)] = signal
        if self.drivers.setdefault(id(signal), driver) != driver:
            raise ValueError(f"{signal!r} has two drivers")

    def _route(self) -> None:
        """Carry each signal up to the lowest module that holds all of its users."""
        users: dict[int, tuple[ast.Signal, list[list[Scope]]]] = {}
        for scope in self.top:
            path = scope.path
            for key, signal in scope.signals.items():
                users.setdefault(key, (signal, []))[1].append(path)
        for key, (signal, paths) in users.items():
            if len(paths) == 1:
                continue
            shared = sum(len(set(level)) == 1 for level in zip(*paths, strict=False))
            paths[0][shared - 1].signals[key] = signal
            for scope in (scope for path in paths for scope in path[shared:]):
                scope.signals[key] = signal
                scope.ports.add(key)


def _with_single_drivers(blocks: list[_Block]) -> list[_Block]:
    """Where the fields of a signal are driven from several places, each place gets its own."""
    places: dict[int, dict[tuple[Scope, str], list[ast.Assign]]] = {}
    for block in blocks:
        for statement in walk(block.body):
            if isinstance(statement, ast.Assign):
                by_place = places.setdefault(id(target(statement)[0]), {})
                by_place.setdefault((block.scope, block.domain), []).append(statement)

    joins = []
    for by_place in places.values():
        if len(by_place) == 1:
            continue
        driven: set[int] = set()
        home = next(iter(by_place))[0]
        for assignments in by_place.values():
            signal = target(assignments[0])[0]
            spans = sorted({target(assignment)[1:] for assignment in assignments})
            bits = {bit for span in spans for bit in range(*span)}
            if bits & driven:
                raise ValueError(f"{signal!r} has two drivers")
            driven |= bits
            low, high = min(bits), max(bits)
            part = ast.Signal(
                high + 1 - low,
                name=f"{signal.name}_{high}_{low}",
                init=(signal.init >> low) % (2 << (high - low)),
                reset_less=signal.reset_less,
            )
            for assignment in assignments:  # They are `simplified`'s own, so may be changed.
                _, start, stop = target(assignment)
                assignment._lhs = part[start - low : stop - low]
            join = [signal[start:stop].eq(part[start - low : stop - low]) for start, stop in spans]
            joins.append(_Block(simplified(join), home, {}, "comb"))
    return blocks + joins


def _global_domains(fragment: Fragment) -> Iterator[tuple[str, ClockDomain]]:
    for inner, _, _ in fragment.subfragments:
        yield from _global_domains(inner)
    yield from ((name, domain) for name, domain in fragment.domains.items() if not domain.local)
