"""Mutation testing, a measure of the scenarios: how many small faults do they catch?"""

import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.support.cores import cores
from sqnet.verification import bench, prover
from sqnet.verification.session import Session

#: How long to look for a proof that a survivor is no fault at all.
PROOF_SECONDS = 60

SELECT = """\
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


def score(mutants: list[Mutant]) -> float:
    """The share caught, of those not shown to be equivalent."""
    return sum(bool(m.caught_by) for m in mutants) / sum(not m.equivalent for m in mutants)


def measure(session: Session, count: int = 100, seed: int = 1) -> list[Mutant]:
    """Run ``session`` under Verilator on ``count`` mutants, each with one bit of one cell changed.

    They share one build, in which a plusarg switches a mutation on.
    """
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work)
        commands = write_mutants(session.design, folder, count, seed)
        mutated = replace(session.design, folder=folder, sources=("mutants.v",))
        build = bench.build(mutated, "verilator", long=session.allowance.long)

        def caught_by(number: int) -> str | None:
            own = shutil.copytree(session.folder, folder / f"run{number}")
            runs = replace(session, folder=own).run(
                build, plusargs=[f"+mutant={number}"], stop_early=True
            )
            shutil.rmtree(own)
            return next((run.name for run in runs if run.status == "failed"), None)

        def judge(number: int) -> Mutant:
            command, scenario = commands[number - 1], caught_by(number)
            if scenario:
                return Mutant(command, scenario)
            return Mutant(command, None, equivalent(session.design, command, folder / str(number)))

        if failed := caught_by(0):
            raise CheckError(f"the design fails in {failed} before any mutation")
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(judge, range(1, len(commands) + 1)))


def write_mutants(design: Design, folder: Path, count: int, seed: int) -> list[str]:
    """Write the flattened ``core.il`` and ``mutants.v``, and give each mutant's command."""
    (folder / "core.v").write_bytes(b"\n".join(path.read_bytes() for path in design.source_paths))
    probes = " ".join(f"{design.top}/w:{probe.signal}_*" for probe in design.probes)
    # Not the memory cells, on some of whose ports Yosys allows only constants; all that feeds them.
    prover.yosys(
        f"read_verilog core.v; setattr -set keep 1 {probes}; prep -flatten -top {design.top}; "
        f"opt -full; wreduce; opt_clean; rename -enumerate t:$*dff*; write_rtlil core.il; "
        f"mutate -list {count} -seed {seed} -o list.ys t:$mem_v2 %n",
        folder,
    )
    commands = (folder / "list.ys").read_text().splitlines()
    switched = (
        c.replace("mutate", f"mutate -ctrl mutant 16 {n}", 1) for n, c in enumerate(commands, 1)
    )
    finish = "delete -input w:mutant; write_verilog -noattr mutants.v"
    prover.yosys("\n".join(["read_rtlil core.il", *switched, finish]), folder)
    text = (folder / "mutants.v").read_text()
    (folder / "mutants.v").write_text(re.sub(r"endmodule\s*\Z", SELECT, text))
    return commands


def equivalent(design: Design, command: str, folder: Path) -> bool:
    """Whether, from any state, the mutant gives the same outputs, probes and next state.

    ``folder`` is a new one, inside that of `write_mutants`.
    """
    folder.mkdir()
    script = [
        f"read_rtlil ../core.il; copy {design.top} original; {command}",
        "expose w:probe_*; setattr -unset keep",
        # Drop the register bits that nothing reads, such as those below a table's index.
        *["splitcells t:$*dff*; opt_clean"] * 3,
        "dffunmap; expose -evert t:$dff t:$mem_v2",
        f"miter -equiv -flatten original {design.top} miter; hierarchy -top miter; opt -share_all",
        "tee -o proof sat -prove trigger 0",
    ]
    try:
        # sat's own time-out needs signals, which WebAssembly lacks.
        prover.yosys("\n".join(script), folder, PROOF_SECONDS)
    except (CheckError, subprocess.TimeoutExpired):  # Their registers differ, or it is too hard.
        return False
    return "SUCCESS!" in (folder / "proof").read_text()
