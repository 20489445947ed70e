"""The printed Verilog under Icarus, against Amaranth's own simulator."""

import random
import re
import subprocess
from functools import partial

import pytest
from amaranth import Array, Cat, ClockDomain, Const, Module, Mux, Shape, Signal, signed
from amaranth.back import verilog
from amaranth.lib.memory import Memory
from amaranth.sim import Simulator

from sqnet.hdl.attributes import UNFILLED
from sqnet.hdl.verilog import convert
from sqnet.support.cache import redirected
from sqnet.verification import tools

CYCLES = 40


def icarus(folder, text, standard="-g2012"):
    tool = tools.find("icarus")
    (folder / "all.v").write_text(text)
    for command in ([tool.path, standard, "all.v"], [tool.path.with_name("vvp"), "a.out"]):
        done = subprocess.run(
            command, cwd=folder, env=tool.environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def check(m, inputs, outputs, folder, *, back_end=False):
    """Both simulators show the same ``outputs`` on each clock, for random inputs and resets.

    With ``back_end``, so does the Verilog of Amaranth's own back end.
    """
    m.domains.sync = sync = ClockDomain()
    stimulus, seen = Signal(len(Cat(inputs)) + 3), Signal(len(Cat(outputs)))
    m.d.comb += [Cat(inputs).eq(stimulus[3:]), sync.rst.eq(stimulus[:3] == 0)]
    m.d.comb += seen.eq(Cat(outputs))
    rng = random.Random(0)
    rows, expected = [rng.getrandbits(len(stimulus)) for _ in range(CYCLES)], []

    async def bench(sim):
        for row in rows:
            sim.set(stimulus, row)
            expected.append(f"{sim.get(seen):0{len(seen)}b}")
            sim.set(sync.clk, 1)
            sim.set(sync.clk, 0)

    ports = {"clk": sync.clk, "stimulus": stimulus, "seen": seen}
    text = convert(m, "unit", ports)
    simulator = Simulator(m)
    simulator.add_testbench(bench)
    simulator.run()
    steps = "".join(
        f'i = {len(stimulus)}\'d{row}; #1 $display("%b", o); c = 1; #1 c = 0;\n' for row in rows
    )
    bench_text = f"""module bench; reg c = 0; reg [{len(stimulus) - 1}:0] i;
        wire [{len(seen) - 1}:0] o; unit u (.clk(c), .stimulus(i), .seen(o));
        initial begin {steps} end endmodule"""
    assert icarus(folder, text + bench_text) == expected
    if back_end:
        with redirected():
            theirs = verilog.convert(
                m, name="unit", ports=[(*port, None) for port in ports.items()]
            )
        # Yosys marks each signed operand, but not an unsigned use of a wire declared signed.
        theirs = re.sub(r"^(  (?:input|output|wire|reg)) signed ", r"\1 ", theirs, flags=re.M)
        assert icarus(folder, theirs + bench_text, "-g2005") == expected


def shape(rng):
    return Shape(rng.choice([1, 2, 3, 4, 5, 7, 31, 33, 65]), rng.random() < 0.5)


def expression(rng, pool, depth=3):
    """Any operator on any shapes. Results join ``pool``, so that some are used twice."""
    if depth == 0 or rng.random() < 0.1:
        return Const(rng.randint(-9, 9)) if rng.random() < 0.15 else rng.choice(pool)
    a, b, c = (expression(rng, pool, depth - 1) for _ in range(3))
    start, index = rng.randrange(len(a)), c[:2]
    value = rng.choice(
        [
            *(lambda: a + b, lambda: a - b, lambda: a * b, lambda: -a, lambda: ~a, lambda: abs(a)),
            *(lambda: a & b, lambda: a | b, lambda: a ^ b, lambda: a << index, lambda: a >> index),
            *(lambda: a == b, lambda: a != b, lambda: a < b, lambda: a >= b, lambda: a > b),
            *(a.any, a.all, a.xor, a.bool, a.as_signed, a.as_unsigned),
            *(lambda: a[start:], lambda: a[: start + 1], lambda: Cat(a, b[:0], c)),
            *(lambda: a[-1].replicate(3), lambda: a.shift_left(2), lambda: Mux(c, a, b)),
            # Past the end of a signed value, Amaranth's simulator and back end disagree.
            *(lambda: Cat(a, b).bit_select(index, 3), lambda: Cat(a).word_select(index, 2)),
            *(lambda: Array([a, b, c])[index].as_value(), lambda: Cat(a, b)[:2].matches(1, 2)),
        ][: None if len(a) + len(b) > 1 else -1]
    )()
    if len(value) > 140:
        return value[:9]
    if depth == 1:
        pool.append(value)
    return value


def statements(rng, m, domain, targets, pool, depth=2):
    for _ in range(3):
        kind, value = rng.randrange(7 if depth else 5), expression(rng, pool, 2)
        a, b = rng.sample(targets, 2)
        index = rng.choice(pool)[:2]
        if kind < 5:
            chosen = Array([a, b])[index[0]]
            lhs = [a, a[len(a) // 2 :], Cat(a, b)[1:], a.word_select(index, 2), chosen][kind]
            m.d[domain] += lhs.eq(value)
        elif kind == 5:
            branches = [partial(m.If, value.as_unsigned()), partial(m.Elif, index), m.Else]
            for branch in branches[: rng.randint(1, 3)]:
                with branch():
                    statements(rng, m, domain, targets, pool, depth - 1)
        else:
            with m.Switch(Cat(index, value, 0)[:3]):
                for patterns in ((0,), (1, 5), (rng.choice([2, "-10"]),)):
                    with m.Case(*patterns):
                        statements(rng, m, domain, targets, pool, 0)
                with m.Default():
                    statements(rng, m, domain, targets, pool, 0)


@pytest.mark.parametrize("seed", range(6))
def test_any_expression(seed, tmp_path):
    rng, m = random.Random(seed), Module()
    inputs = [Signal(shape(rng), name="reg") for _ in range(5)]
    outputs, pool = (
        [Signal(Shape(rng.choice([1, 3, 8, 20, 70, 150]), rng.random() < 0.5)) for _ in range(60)],
        [],
    )
    for output in outputs:
        pool = [*inputs, *pool[-2:]]
        m.d.comb += output.eq(expression(rng, pool, rng.randint(1, 3)))
    check(m, inputs, outputs, tmp_path, back_end=seed == 0)


@pytest.mark.parametrize("seed", range(6))
def test_any_statement_in_any_module(seed, tmp_path):
    rng, modules = random.Random(seed), [Module() for _ in range(4)]
    m, outer, inner, unnamed = modules
    m.submodules.outer, outer.submodules["in.ner"] = outer, inner
    m.submodules += unnamed
    inputs, outputs = [Signal(shape(rng)) for _ in range(4)], []
    for module in modules:
        for domain in ("comb", "sync"):
            targets = [Signal(shape(rng), reset_less=rng.random() < 0.3) for _ in range(2)]
            targets.append(Signal(4, init=5))
            statements(rng, module, domain, targets, inputs + outputs)
            outputs += targets
    check(m, inputs, outputs, tmp_path, back_end=seed == 0)


def test_a_part_past_the_end_of_a_signed_value_repeats_its_sign(tmp_path):
    m, a, index, part = Module(), Signal(signed(5)), Signal(3), Signal(5)
    m.d.comb += part.eq(Cat(a.bit_select(index, 3), a.word_select(index, 2)))
    check(m, [a, index], [part], tmp_path)


def test_memories(tmp_path):
    m, a, b, data, enables = Module(), Signal(signed(5)), Signal(5), Signal(8), Signal(3)
    m.submodules.ram = ram = Memory(shape=8, depth=32, init=[3, *[0] * 20, 9])
    m.submodules.rom = rom = Memory(shape=signed(6), depth=32, init=range(-16, 16))
    write = ram.write_port(granularity=4)
    reads = [ram.read_port(), ram.read_port(transparent_for=[write]), rom.read_port(domain="comb")]
    m.d.comb += [write.addr.eq(b[:2]), write.data.eq(data), write.en.eq(enables)]
    m.d.comb += [reads[0].addr.eq(a), reads[0].en.eq(enables[2])]
    m.d.comb += [reads[1].addr.eq(a[:2]), reads[2].addr.eq(a)]
    check(m, [a, b, data, enables], [read.data for read in reads], tmp_path)


def test_the_text_states_signs_and_mappings():
    m, a, b = Module(), Signal(signed(11), name="a"), Signal(signed(7), name="b")
    large, small = Signal(signed(19), name="big"), Signal(6, name="little")
    m.d.sync += [large.eq(a * b + 1), small.eq(a[:3] * b[:3])]
    m.submodules.rom = Memory(shape=8, depth=64, init=[1])
    m.submodules.ram = ram = Memory(
        shape=8, depth=64, init=[], attrs={"ram_style": "block"} | UNFILLED
    )
    ram.write_port()
    text = convert(m, "unit", {"a": a, "b": b, "big": large, "little": small})
    assert "input  wire signed [10:0] a" in text
    assert '(* use_dsp = "yes" *) wire signed [17:0] big_product = a * b;' in text
    assert '(* use_dsp = "no" *) output reg  [5:0] little' in text
    assert 'rom_style = "distributed" *) reg [7:0] rom ' in text
    assert '(* ram_style = "block" *) reg [7:0] ram ' in text
    assert len(re.findall(r"initial.*rom\[", text)) == 2 and not re.search(r"initial.*ram\[", text)
    assert re.findall(r"`default_nettype (\w+)", text) == ["none", "wire"]


def test_fields_of_a_signal_may_have_different_drivers(tmp_path):
    m, inner, x, both = Module(), Module(), Signal(3), Signal(8, init=0xA5)
    m.submodules.inner = inner
    m.d.comb += both[0].eq(x[0])
    m.d.sync += both[1:3].eq(x)
    with inner.If(x[2]):
        inner.d.sync += both[4:7].eq(both[1:4] + 1)
    check(m, [x], [both], tmp_path)


def test_an_operator_with_no_verilog_is_refused():
    m, a, b = Module(), Signal(4), Signal(4)
    m.d.comb += b.eq(a // 3)
    with pytest.raises(NotImplementedError, match="operator //"):
        convert(m, "unit", {"a": a, "b": b})


def test_a_bit_with_two_drivers_is_refused():
    m, inner, both = Module(), Module(), Signal(2)
    m.submodules.inner = inner
    m.d.comb += both[0].eq(1)
    inner.d.comb += both.eq(1)
    with pytest.raises(ValueError, match="two drivers"):
        convert(m, "unit", {"both": both})
