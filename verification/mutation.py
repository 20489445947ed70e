"""Mutation testing, a measure of the scenarios: how many small faults do they catch?"""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from sqnet.graph.errors import CheckError
from sqnet.graph.quantised import QuantGraph
from sqnet.support.cores import cores
from sqnet.verification import piped, player
from sqnet.verification.harness import Trace
from sqnet.verification.judge import Judge
from sqnet.verification.mutants import Netlist
from sqnet.verification.session import Session
from sqnet.verification.traffic import Traffic

#: Most mutants fail on the first few data samples, so those are tried alone before the rest.
OPENING_SAMPLES = 4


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


class Trial:
    """``count`` mutants, which share one Verilator build, against the runs of ``session``."""

    def __init__(self, session: Session, count: int, seed: int = 1) -> None:
        self.design = session.design
        self.netlist = Netlist(self.design)
        self.commands = self.netlist.draw(count, seed)
        (session.scratch.path / "mutants.v").write_text(self.netlist.verilog(self.commands))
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
        return Mutant(command, None, self.netlist.equivalent(command))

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


def _digest(trace: Trace) -> bytes:
    digest = hashlib.sha256(repr((trace.start, trace.end, trace.timed_out)).encode())
    for records in (trace.pins, trace.output, *trace.probes.values()):
        digest.update(records.cycles.tobytes() + records.words.tobytes())
    return digest.digest()
