"""Amaranth's values as Verilog expressions.

Verilog sizes and signs an expression by what surrounds it, and Amaranth never does. So logic is
nested only among operands of one width, where neither matters, and each piece of arithmetic is a
whole right-hand side, with operands that are all signed or all unsigned.
"""

from collections.abc import Callable, Mapping, Sequence

from amaranth.hdl import _ast as ast

from sqnet.hdl.attributes import IN_DSP, NOT_IN_DSP, Attributes, spelt, suits_dsp
from sqnet.hdl.names import Namespace
from sqnet.hdl.printer.wiring import Net, Word, declared

#: Operators whose result has a wire of its own, and what that wire is called.
ARITHMETIC = {"+": "sum", "-": "difference", "*": "product", "<<": "shifted", ">>": "shifted"}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
REDUCTIONS = {"b": "|", "r|": "|", "r&": "&", "r^": "^"}
#: A longer expression is given a wire.
LONGEST_INLINE = 120

Patterns = Sequence[str] | None


def operands(value: ast.Value) -> Sequence[ast.Value]:
    match value:
        case ast.Signal() | ast.Const() | ast.ClockSignal() | ast.ResetSignal():
            return ()
        case ast.Slice():
            return (value.value,)
        case ast.Operator():
            return value.operands
        case ast.Concat():
            return value.parts
        case ast.Part():
            return (value.value, value.offset)
        case ast.SwitchValue():
            return (value.test, *(case for _, case in value.cases))
    raise NotImplementedError(f"{value!r} has no Verilog")


class Expressions:
    """One module's expressions, and the ``wires`` that they need.

    ``net`` finds a signal's net, and ``uses`` counts each value's readers by its ``id``.
    """

    def __init__(
        self, names: Namespace, net: Callable[[ast.Value], Word], uses: Mapping[int, int]
    ) -> None:
        self._names, self._net, self._uses = names, net, uses
        self._shared: dict[int, Word] = {}
        self.wires: list[str] = []
        #: The signal being assigned, after which new wires are named.
        self.target = "logic"

    def word(self, value: ast.Value) -> Word:
        if isinstance(value, ast.Signal | ast.ClockSignal | ast.ResetSignal):
            return self._net(value)
        if self._uses[id(value)] == 1:
            return self._lower(value)
        if id(value) not in self._shared:
            self._shared[id(value)] = self.named(self._lower(value))
        return self._shared[id(value)]

    def assigned(self, value: ast.Value, width: int) -> tuple[str, Attributes]:
        """The right-hand side that gives ``value`` to ``width`` bits, and attributes for them."""
        inner = value
        while self._uses[id(inner)] == 1:
            if isinstance(inner, ast.Operator) and inner.operator in ARITHMETIC:
                return self._arithmetic(inner)
            if not _keeps_low_bits(inner, width):
                break
            (inner,) = operands(inner)
        return bare(self.fitted(self.word(value), width)), {}

    def named(self, word: Word) -> Word:
        """``word``, with a wire for each expression in it, so that it can be sliced or reused."""
        for run in word.runs:
            if run.net and run.net.inline:
                self._declare(run.net, "bits" if run.net.width > 1 else "flag")
        return word

    def cut(self, word: Word, start: int, stop: int) -> Word:
        part = word.cut(start, stop)
        for run in part.runs:
            if run.net and run.net.inline and run.width < run.net.width:
                self._declare(run.net, "bits")
        return part

    def fitted(self, word: Word, width: int) -> Word:
        if width <= word.width:
            return self.cut(word, 0, width)
        return (self.named(word) if word.signed else word).fitted(width)

    def matches(self, test: Word, patterns: Sequence[str]) -> Word:
        """Whether ``test``, which is `named`, fits any of the patterns of 0, 1 and -."""
        options = []
        for pattern in patterns:
            fixed = [(place, bit) for place, bit in enumerate(reversed(pattern)) if bit != "-"]
            bits = Word.joined(test.cut(place, place + 1) for place, _ in fixed)
            wanted = sum(int(bit) << i for i, (_, bit) in enumerate(fixed))
            if bits.value is not None:
                options.append("1'd1" if bits.value == wanted else "1'd0")
            elif bits.width == 1:
                options.append(bits.text if wanted else f"(!{bits.text})")
            else:
                options.append(f"({bits.text} == {Word.constant(wanted, bits.width).text})")
        if len(options) > 1:
            return self._inline(" || ".join(options), 1)
        return Word.of(Net(options[0], 1)) if options else Word.constant(0, 1)

    def choose(self, test: Word, cases: Sequence[tuple[Patterns, Word]], default: Word) -> Word:
        """The first case that ``test`` fits. All are as wide as ``default``."""
        if not default.width:
            return default
        test, listed = self.named(test), []
        for patterns, word in cases:
            if patterns is None:
                default = word
                break
            listed.append((patterns, word))
        if len(listed) > 2 and not any("-" in p for patterns, _ in listed for p in patterns):
            by_code = {int(p or "0", 2): word for ps, word in reversed(listed) for p in ps}
            for word in (*by_code.values(), default):
                self.named(word)
            return self._tree(test, by_code, default)
        for patterns, word in reversed(listed):
            default = self._mux(self.matches(test, patterns), word, default)
        return default

    def _lower(self, value: ast.Value) -> Word:
        match value:
            case ast.Const():
                return Word.constant(value.value, len(value), value.shape().signed)
            case ast.Slice():
                return self.cut(self.word(value.value), value.start, value.stop)
            case ast.Concat():
                return Word.joined(map(self.word, value.parts))
            case ast.Operator():
                return self._operator(value)
            case ast.Part():
                return self._part(value)
            case ast.SwitchValue():
                return self._switch(value)
        raise NotImplementedError(f"{value!r} has no Verilog")

    def _operator(self, value: ast.Operator) -> Word:
        symbol = value.operator
        if symbol in ("s", "u"):
            return self.word(value.operands[0])._replace(signed=symbol == "s")
        shape = value.shape()
        if not shape.width:
            return Word.constant(0, 0)
        if symbol in ARITHMETIC:
            text, attributes = self._arithmetic(value)
            net = Net(f"({text})", shape.width, shape.signed)
            self._declare(net, ARITHMETIC[symbol], attributes)
            return Word.of(net)
        words = [self.word(operand) for operand in value.operands]
        if symbol in COMPARISONS:
            return self._inline(f" {symbol} ".join(self._numbers(words)[0]), 1)
        if symbol in REDUCTIONS:
            if words[0].width == 0:
                return Word.constant(1 if symbol == "r&" else 0, 1)
            if words[0].width == 1:
                return words[0]._replace(signed=False)
            return self._inline(f"{REDUCTIONS[symbol]}{words[0].text}", 1)
        if symbol == "~":
            result = self._inline(f"~{words[0].text}", shape.width)
        elif symbol in ("&", "|", "^"):
            texts = [self.fitted(word, shape.width).text for word in words]
            result = self._inline(f" {symbol} ".join(texts), shape.width)
        else:
            raise NotImplementedError(f"the operator {symbol} has no Verilog")
        return result._replace(signed=shape.signed)

    def _arithmetic(self, value: ast.Operator) -> tuple[str, Attributes]:
        symbol, words = value.operator, [self.word(operand) for operand in value.operands]
        if symbol in ("<<", ">>"):
            (shifted,), _ = self._numbers(words[:1])
            (distance,), _ = self._numbers(words[1:])
            arrows = ">>>" if symbol == ">>" and words[0].signed else symbol
            return f"{shifted} {arrows} {distance}", {}
        texts, widths = self._numbers(words)
        if len(texts) == 1:
            return f"-{texts[0]}", {}
        if symbol != "*":
            return f" {symbol} ".join(texts), {}
        is_shift = any(word.value is not None and word.value.bit_count() < 2 for word in words)
        return " * ".join(texts), IN_DSP if suits_dsp(*widths) and not is_shift else NOT_IN_DSP

    def _numbers(self, words: Sequence[Word]) -> tuple[list[str], list[int]]:
        """Operands of one signedness, each at the width that it needs, and those widths."""
        signed = any(word.signed for word in words)
        short = [self.named(word).shortened(signed=signed) for word in words]
        texts = []
        for word in short:
            if signed and word.value is not None and word.width:
                texts.append(f"{word.width}'sh{word.value:x}")
            elif signed == bool(word.net and word.net.signed):
                texts.append(word.text)
            else:
                texts.append(f"${'signed' if signed else 'unsigned'}({word.text})")
        return texts, [word.width for word in short]

    def _part(self, value: ast.Part) -> Word:
        whole, offset = self.named(self.word(value.value)), self.named(self.word(value.offset))
        count = min(1 << offset.width, -(-whole.width // value.stride))
        whole = whole.fitted(max(count * value.stride, whole.width) + value.width)
        starts = {i: i * value.stride for i in range(count)}
        parts = {i: whole.cut(start, start + value.width) for i, start in starts.items()}
        beyond = whole.cut(whole.width - value.width, whole.width)
        return self._tree(offset, parts, beyond) if value.width else beyond

    def _switch(self, value: ast.SwitchValue) -> Word:
        shape, test = value.shape(), self.word(value.test)
        cases = [(patterns, self.fitted(self.word(v), shape.width)) for patterns, v in value.cases]
        is_mux = [patterns for patterns, _ in cases] == [("0" * test.width,), None]
        if is_mux and test.width and shape.width:
            chosen = test if test.width == 1 else self._inline(f"|{test.text}", 1)
            word = self._mux(chosen, cases[1][1], cases[0][1])
        else:
            word = self.choose(test, cases, Word.constant(0, shape.width))
        return word._replace(signed=shape.signed)

    def _tree(self, index: Word, words: Mapping[int, Word], default: Word) -> Word:
        """``words[index]``, by a multiplexer for each bit of the index."""
        if not (words and index.width):
            return words.get(0, default)
        top = index.width - 1
        rest, half = index.cut(0, top), 1 << top
        lower = self._tree(rest, {i: word for i, word in words.items() if i < half}, default)
        upper = self._tree(
            rest, {i - half: word for i, word in words.items() if i >= half}, default
        )
        return self._mux(index.cut(top, top + 1), upper, lower)

    def _mux(self, chosen: Word, one: Word, zero: Word) -> Word:
        if one.runs == zero.runs:
            return one
        return self._inline(f"{chosen.text} ? {one.text} : {zero.text}", one.width)

    def _inline(self, text: str, width: int) -> Word:
        word = Word.of(Net(f"({text})", width, inline=True))
        return self.named(word) if len(text) > LONGEST_INLINE else word

    def _declare(self, net: Net, what: str, attributes: Attributes | None = None) -> None:
        name = self._names.claim(f"{self.target}_{what}")
        kind = f"{spelt(attributes or {})}wire {declared(net.width, net.signed)}"
        self.wires.append(f"{kind}{name} = {net.text[1:-1]};")
        net.text, net.inline = name, False


def bare(word: Word) -> str:
    """Its text, without brackets round the whole."""
    return word.text[1:-1] if word.net and word.text.startswith("(") else word.text


def _keeps_low_bits(value: ast.Value, width: int) -> bool:
    """Whether ``value``'s lowest ``width`` bits are those of its one operand."""
    if isinstance(value, ast.Slice):
        return value.start == 0 and value.stop >= width
    is_cast = isinstance(value, ast.Operator) and value.operator in ("s", "u")
    return is_cast and len(value) >= width
