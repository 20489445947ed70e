"""Mutation testing, a measure of the scenarios: how many small faults do they catch?"""

import hashlib
import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.graph.quantised import QuantGraph
from sqnet.support import wasm
from sqnet.support.cores import cores
from sqnet.support.scratch import Scratch
from sqnet.verification import harness, piped, player, prover
from sqnet.verification.harness import Trace
from sqnet.verification.judge import Judge
from sqnet.verification.session import Session
from sqnet.verification.traffic import Traffic

#: How long to look for a proof that a survivor is no fault at all: in one step, and over time.
STEP_SECONDS, PROOF_SECONDS = 60, 180
#: Most mutants fail on the first few data samples, so those are tried alone before the rest.
OPENING_SAMPLES = 4

_SELECT = """\
  reg [15:0] chosen_mutant = 0;
  integer mutant_given;
  initial mutant_given = $value$plusargs("mutant=%d", chosen_mutant);
  assign mutant = chosen_mutant;
endmodule
"""


@dataclass(frozen=True)
class Mutant:
    #: The Yosys command that makes it.
    command: str
    #: The scenario that caught it.
    caught_by: str | None
    #: Whether it was proved to do just what the original does.
    equivalent: bool = False


def score(mutants: Sequence[Mutant]) -> float:
    """The share caught, of those not shown to be equivalent."""
    faults = [mutant for mutant in mutants if not mutant.equivalent]
    return len([mutant for mutant in faults if mutant.caught_by]) / len(faults)


@dataclass(frozen=True, eq=False)
class _Run:
    """A run that the original passed."""

    scenario: str
    traffic: Traffic
    script: bytes
    #: The weights that earlier runs left in the core.
    loaded: QuantGraph | None
    #: Of the original's trace. A mutant with the same needs no judging.
    digest: bytes


class Mutants:
    """``count`` copies of a core, each with one bit of one cell changed.

    They share one Verilator build, in which a plusarg switches a mutation on, and meet just the
    runs of ``session``.
    """

    def __init__(self, session: Session, count: int, seed: int = 1) -> None:
        self.design = session.design
        self.netlist = flattened(self.design)
        self.commands = draw(self.netlist, count, seed)
        (session.scratch.path / "mutants.v").write_text(_switched(self.netlist, self.commands))
        mutated = replace(self.design, folder=session.scratch.path, sources=("mutants.v",))
        self._program = player.build(mutated, "verilator", long=True)
        self._simulations = [list(self._rehearse(session, names)) for names in session.simulations]
        if session.allowance.samples > OPENING_SAMPLES:
            opening = replace(session.allowance, samples=OPENING_SAMPLES)
            runs = self._rehearse(replace(session, allowance=opening), ["samples"])
            self._simulations.insert(0, list(runs))

    def judge_all(self) -> list[Mutant]:
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(self.judge, range(len(self.commands))))

    def judge(self, index: int) -> Mutant:
        command = self.commands[index]
        if scenario := self.caught_by(index):
            return Mutant(command, scenario)
        return Mutant(command, None, equivalent(self.design, self.netlist, command) is True)

    def caught_by(self, index: int) -> str | None:
        for runs in self._simulations:
            with piped.running([*self._program, f"+mutant={index + 1}"]) as simulation:
                for run in runs:
                    try:
                        trace = player.play(simulation, self.design, run.script)
                        if _digest(trace) != run.digest:
                            Judge(self.design, run.loaded).check(run.traffic, trace)
                    except CheckError:
                        return run.scenario
        return None

    def _rehearse(self, session: Session, names: Sequence[str]) -> Iterator[_Run]:
        """Play the original, which must pass."""
        judge = Judge(self.design)
        with piped.running(self._program) as simulation:
            for name in names:
                for traffic in session.runs(name):
                    script, loaded = traffic.script(), judge.loaded
                    trace = player.play(simulation, self.design, script)
                    judge.check(traffic, trace)
                    yield _Run(name, traffic, script, loaded, _digest(trace))


def flattened(design: Design) -> bytes:
    """The core as one module of RTLIL, without the logic that nothing reads."""
    probes = " ".join(f"{design.top}/w:{probe.signal}_*" for probe in design.probes)
    script = (
        f"read_verilog core.v; setattr -set keep 1 {probes}; prep -flatten -top {design.top}; "
        "opt -full; wreduce; opt_clean; rename -enumerate t:$*dff*; write_rtlil core.il"
    )
    verilog = b"\n".join(path.read_bytes() for path in design.source_paths)
    return _yosys(script, {"core.v": verilog}, "core.il").read_bytes()


def draw(netlist: bytes, count: int, seed: int) -> list[str]:
    """The Yosys command of each mutant."""
    # Not the memory cells, on some of whose ports Yosys allows only constants; all that feeds them.
    script = f"read_rtlil core.il; mutate -list {count} -seed {seed} -o list.ys t:$mem_v2 %n"
    return _yosys(script, {"core.il": netlist}, "list.ys").read_text().splitlines()


def equivalent(design: Design, netlist: bytes, command: str) -> bool | None:
    """Whether a mutant's ports equal the original's, from power-up, for any input.

    None if that was neither proved nor refuted in time.
    """
    both = [
        f"read_rtlil core.il; copy {design.top} original; {_keeping_start(netlist, command)}",
        "setattr -unset keep; opt_clean",
    ]
    # Whether one step from any state agrees. All that the two share then merges, which is quick.
    step = [
        # Drop the register bits that nothing reads, such as those below a table's index.
        *["splitcells t:$*dff*; opt_clean"] * 3,
        "dffunmap; expose -evert t:$dff t:$mem_v2",
        f"miter -equiv -flatten original {design.top} miter; hierarchy -top miter; opt -share_all",
    ]
    always = ["read_verilog miter.v; hierarchy -top miter; proc; flatten; memory_map; opt_clean"]
    files = {"core.il": netlist, "miter.v": harness.render("miter.v.j2", design)}
    if _never_differ([*both, *step], "iprove", files, STEP_SECONDS):
        return True
    return _never_differ(
        [*both, *always],
        "&get; &scl; &lcorr; &scorr; &dc2; &scorr; &put; pdr",
        files,
        PROOF_SECONDS,
    )


def _never_differ(
    script: Sequence[str], proof: str, files: dict[str, bytes], seconds: float
) -> bool | None:
    """Whether ABC's ``proof`` shows that the miter that ``script`` makes stays low."""
    gates = "setundef -undriven -zero -init; dffunmap; techmap; aigmap; opt_clean"
    with Scratch() as scratch:
        for name, content in files.items():
            (scratch.path / name).write_bytes(content)
        try:
            prover.yosys("\n".join([*script, gates, "write_aiger -zinit m.aig"]), scratch.path)
            return prover.abc(f"read_aiger m.aig; strash; {proof}", scratch.path, seconds)[0]
        except (CheckError, subprocess.TimeoutExpired):  # Their registers differ, or it is hard.
            return None


def _switched(netlist: bytes, commands: Sequence[str]) -> str:
    """Verilog with every mutation, each behind its number."""
    script = ["read_rtlil core.il"]
    for number, command in enumerate(commands, 1):
        switched = command.replace("mutate", f"mutate -ctrl mutant 16 {number}", 1)
        script.append(_keeping_start(netlist, switched))
    script.append("delete -input w:mutant; write_verilog -noattr mutants.v")
    text = _yosys("\n".join(script), {"core.il": netlist}, "mutants.v").read_text()
    return re.sub(r"endmodule\s*\Z", _SELECT, text)


def _keeping_start(netlist: bytes, command: str) -> str:
    """``command``, and where it gives a register a new output wire, its power-up value too."""
    found = re.search(r"-cell (\S+) -port Q -portbit (\d+)", command)
    if not found:
        return command
    described = _yosys(
        "read_rtlil core.il; write_json core.json", {"core.il": netlist}, "core.json"
    )
    ((top, module),) = json.loads(described.read_bytes())["modules"].items()
    bit = module["cells"][found[1]]["connections"]["Q"][int(found[2])]
    starts = {
        wire["attributes"]["init"][::-1][wire["bits"].index(bit)]
        for wire in module["netnames"].values()
        if bit in wire["bits"] and "init" in wire["attributes"]
    }
    if not starts & {"0", "1"}:
        return command
    new_wire = f"{top}/c:{found[1]} %x:+[Q] w:* %i @before %d"
    return f"select -set before w:*; {command}; setattr -set init 1'b{min(starts)} {new_wire}"


def _yosys(script: str, inputs: dict[str, bytes], output: str) -> Path:
    return wasm.run("yosys", ["-q", "script.ys"], inputs | {"script.ys": script.encode()}, output)


def _digest(trace: Trace) -> bytes:
    digest = hashlib.sha256(repr((trace.start, trace.end, trace.timed_out)).encode())
    for records in (trace.pins, trace.output, *trace.probes.values()):
        digest.update(records.cycles.tobytes() + records.words.tobytes())
    return digest.digest()
