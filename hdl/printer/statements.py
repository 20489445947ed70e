"""Amaranth's statements as continuous assignments and clocked blocks.

No ``always @*`` is written: it does not run at time zero, and would leave its outputs unknown.
"""

from collections.abc import Iterator, Sequence

from amaranth.hdl import _ast as ast

from sqnet.hdl.attributes import Attributes
from sqnet.hdl.printer.expressions import Expressions, Patterns, bare
from sqnet.hdl.printer.wiring import Net, Word

Body = Sequence[ast.Statement]


def simplified(statements: Body) -> list[ast.Statement]:
    """Switches, and assignments to a signal or a slice of one. Checks and prints are left out."""
    simple: list[ast.Statement] = []
    for statement in statements:
        match statement:
            case ast.Assign():
                simple += _assignments(_used(statement).lhs, statement.rhs)
            case ast.Switch():
                cases = [
                    (patterns, simplified(body), None) for patterns, body, _ in statement.cases
                ]
                simple.append(_switch(statement.test, cases))
            case ast.Property() | ast.Print():
                pass
            case _:
                raise NotImplementedError(f"{statement!r} has no Verilog")
    return simple


def target(assignment: ast.Assign) -> tuple[ast.Signal, int, int]:
    """The signal that a `simplified` assignment drives, and from which bit to which."""
    lhs = assignment.lhs
    return (lhs.value, lhs.start, lhs.stop) if isinstance(lhs, ast.Slice) else (lhs, 0, len(lhs))


def walk(body: Body) -> Iterator[ast.Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.Switch):
            for _, inner, _ in statement.cases:
                yield from walk(inner)


class Statements:
    """One module's statements. ``marks`` gathers the attributes that their targets need."""

    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions
        self.marks: dict[Net, Attributes] = {}

    def continuous(self, body: Body) -> list[str]:
        """An ``assign`` for each signal that ``body`` drives."""
        writes: dict[int, int] = {}
        for statement in walk(body):
            if isinstance(statement, ast.Assign):
                key = id(target(statement)[0])
                writes[key] = writes.get(key, 0) + 1
        lines, rest = [], []
        for statement in body:
            is_whole = isinstance(statement, ast.Assign) and isinstance(statement.lhs, ast.Signal)
            if is_whole and writes[id(statement.lhs)] == 1:
                lines.append("assign {} = {};".format(*self._sides(statement)))
            else:
                rest.append(statement)
        merged = self._merge(rest, {})
        return lines + [f"assign {net.text} = {bare(word)};" for net, word in merged.items()]

    def clocked(self, body: Body) -> list[str]:
        lines = []
        for statement in body:
            if isinstance(statement, ast.Assign):
                lines.append("{} <= {};".format(*self._sides(statement)))
            else:
                lines += self._branches(statement)
        return lines

    def _sides(self, assignment: ast.Assign) -> tuple[str, str]:
        signal, start, stop = target(assignment)
        net = self._aim(signal)
        text, attributes = self._expressions.assigned(assignment.rhs, stop - start)
        if attributes:
            self.marks[net] = attributes
        return Word.of(net).cut(start, stop).text, text

    def _aim(self, signal: ast.Signal) -> Net:
        net = self._expressions.word(signal).net
        assert net
        self._expressions.target = net.text
        return net

    def _branches(self, switch: ast.Switch) -> list[str]:
        test = self._test(switch)
        cases = [(patterns, self.clocked(body)) for patterns, body, _ in switch.cases]
        while cases and not cases[-1][1]:
            cases.pop()
        lines: list[str] = []
        for patterns, body in cases:
            if patterns is None or any(set(pattern) <= {"-"} for pattern in patterns):
                return lines + block("else", body) if lines else body
            condition = bare(self._expressions.matches(test, patterns))
            lines += block(f"{'else if' if lines else 'if'} ({condition})", body)
        return lines

    def _test(self, switch: ast.Switch) -> Word:
        for statement in walk([switch]):
            if isinstance(statement, ast.Assign):
                self._aim(target(statement)[0])
                break
        return self._expressions.named(self._expressions.word(switch.test))

    def _merge(self, body: Body, before: dict[Net, Word]) -> dict[Net, Word]:
        """What each signal that ``body`` assigns is afterwards."""
        expressions = self._expressions
        after: dict[Net, Word] = {}

        def current(signal: ast.Signal) -> Word:
            net = self._aim(signal)
            known = after.get(net) or before.get(net)
            return expressions.named(known) if known else Word.constant(signal.init, net.width)

        for statement in body:
            if isinstance(statement, ast.Assign):
                signal, start, stop = target(statement)
                old = current(signal)
                new = expressions.fitted(expressions.word(statement.rhs), stop - start)
                parts = [old.cut(0, start), new, old.cut(stop, old.width)]
                after[self._aim(signal)] = Word.joined(parts)
                continue
            test = self._test(statement)
            signals = [target(s)[0] for s in walk([statement]) if isinstance(s, ast.Assign)]
            olds = {self._aim(signal): current(signal) for signal in signals}
            cases = [(patterns, self._merge(inner, olds)) for patterns, inner, _ in statement.cases]
            for net, old in olds.items():
                expressions.target = net.text
                options = [(patterns, words.get(net, old)) for patterns, words in cases]
                after[net] = expressions.choose(test, options, old)
        return after


def block(head: str, body: Sequence[str]) -> list[str]:
    if len(body) == 1 and not body[0].startswith("if "):
        return [f"{head} {body[0]}"]
    return [f"{head} begin", *(f"  {line}" for line in body), "end"]


def _assignments(lhs: ast.Value, rhs: ast.Value, start: int = 0, stop: int | None = None) -> Body:
    """``lhs[start:stop] = rhs``."""
    stop = len(lhs) if stop is None else min(stop, len(lhs))
    if start >= stop:
        return []
    match lhs:
        case ast.Signal():
            return [_used((lhs if stop - start == len(lhs) else lhs[start:stop]).eq(rhs))]
        case ast.Slice():
            return _assignments(lhs.value, rhs, lhs.start + start, lhs.start + stop)
        case ast.Operator(operator="s" | "u"):
            return _assignments(lhs.operands[0], rhs, start, stop)
        case ast.Concat():
            simple: list[ast.Statement] = []
            place = 0
            for part in lhs.parts:
                skipped = max(place - start, 0)
                value = rhs.shift_right(skipped)
                simple += _assignments(part, value, max(start - place, 0), stop - place)
                place += len(part)
            return simple
        case ast.Part():
            count = min(1 << len(lhs.offset), -(-len(lhs.value) // lhs.stride))
            places = enumerate(range(0, count * lhs.stride, lhs.stride))
            cases = [(i, _assignments(lhs.value, rhs, at + start, at + stop)) for i, at in places]
            return [_switch(lhs.offset, [(i, body, None) for i, body in cases])]
        case ast.SwitchValue():
            options = [(p, _assignments(value, rhs, start, stop), None) for p, value in lhs.cases]
            return [_switch(lhs.test, options)]
    raise NotImplementedError(f"an assignment to {lhs!r} has no Verilog")


def _switch(test: ast.Value, cases: Sequence[tuple[Patterns | int, Body, None]]) -> ast.Statement:
    return _used(ast.Switch(test, cases))


def _used(statement: ast.Statement) -> ast.Statement:
    """Amaranth warns of a statement that was never added to a module."""
    statement._MustUse__used = True
    return statement
