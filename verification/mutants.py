"""Mutants of a core, each with one bit of one cell changed by Yosys, and proofs about them."""

import json
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sqnet.graph.design import Design
from sqnet.support import wasm
from sqnet.support.scratch import Scratch
from sqnet.verification import prover

#: How long to look for a proof that a mutant is no fault at all.
PROOF_SECONDS = 300
#: Each round drops the unread bits of one more stage of a pipeline.
CLEANING_ROUNDS = 6
#: The width of the input ``mutant``, whose value switches one mutation on. 0 is the original.
NUMBER_BITS = 16

_SELECT = """\
  reg [15:0] chosen_mutant = 0;
  integer mutant_given;
  initial mutant_given = $value$plusargs("mutant=%d", chosen_mutant);
  assign mutant = chosen_mutant;
endmodule
"""


class Netlist:
    """A core as one module of RTLIL, without the logic that nothing reads."""

    def __init__(self, design: Design) -> None:
        probes = " ".join(f"{design.top}/w:{probe.signal}_*" for probe in design.probes)
        script = (
            f"read_verilog core.v; setattr -set keep 1 {probes}; prep -flatten -top {design.top}; "
            "opt -full; wreduce; opt_clean; rename -enumerate t:$*dff*; write_rtlil core.il"
        )
        verilog = b"\n".join(path.read_bytes() for path in design.source_paths)
        self._design, self._rtlil = design, _yosys(script, {"core.v": verilog}, "core.il")

    def draw(self, count: int, seed: int) -> list[str]:
        """The Yosys command of each mutant."""
        # All but the memory cells, on some of whose ports Yosys allows only constants.
        script = [f"mutate -list {count} -seed {seed} -o list.ys t:$mem_v2 %n"]
        return self._run(script, "list.ys").splitlines()

    def verilog(self, commands: Sequence[str]) -> str:
        """The core with every mutation. The plusarg ``+mutant=1`` switches the first on."""
        script = [*self._switched(commands), "delete -input w:mutant", "write_verilog -noattr m.v"]
        return re.sub(r"endmodule\s*\Z", _SELECT, self._run(script, "m.v"))

    def equivalent(self, command: str) -> bool:
        """Whether, from any state, a mutant is proved to have the same ports and next state.

        One that differs only in states which are never reached gets no proof.
        """
        top = self._design.top
        script = [
            f"read_rtlil core.il; copy {top} original; {command}",
            # Drop the probes, and then the register bits that nothing reads.
            "setattr -unset keep; memory_map -rom-only; opt_clean",
            *["splitcells t:$*dff*; opt_clean"] * CLEANING_ROUNDS,
            "dffunmap; expose -evert -shared t:$dff t:$mem_v2",
            # All that the two have in common merges, which leaves little to prove.
            f"miter -equiv -flatten original {top} miter; hierarchy -top miter; opt -share_all",
            "memory_map; setundef -undriven -zero; dffunmap; techmap; aigmap; opt_clean",
            "write_aiger -zinit miter.aig",
        ]
        with Scratch() as scratch:
            shutil.copy(self._rtlil, scratch.path / "core.il")
            try:
                prover.yosys("\n".join(script), scratch.path, PROOF_SECONDS)
                proof = "read_aiger miter.aig; strash; dprove"
                return prover.abc(proof, scratch.path, PROOF_SECONDS)[0] is True
            except subprocess.TimeoutExpired:
                return False

    def _switched(self, commands: Sequence[str]) -> list[str]:
        """A script that puts each mutation behind its number."""
        described = json.loads(self._run(["write_json core.json"], "core.json"))
        module, script = described["modules"][self._design.top], []
        for number, command in enumerate(commands, 1):
            switched = command.replace("mutate", f"mutate -ctrl mutant {NUMBER_BITS} {number}", 1)
            register = re.search(r"-cell (\S+) -port Q -portbit (\d+)", command)
            if register and (start := _power_up_value(module, register[1], int(register[2]))):
                # The register gets a new output wire, and Yosys leaves that value on the old one.
                new_wire = f"{self._design.top}/c:{register[1]} %x:+[Q] w:* %i @before %d"
                switched = f"select -set before w:*; {switched}"
                switched += f"; setattr -set init 1'b{start} {new_wire}"
            script.append(switched)
        return script

    def _run(self, script: Sequence[str], output: str) -> str:
        inputs = {"core.il": self._rtlil.read_bytes()}
        return _yosys("\n".join(["read_rtlil core.il", *script]), inputs, output).read_text()


def _power_up_value(module: dict, cell: str, place: int) -> str | None:
    """Of one bit of a register, in Yosys's JSON."""
    bit = module["cells"][cell]["connections"]["Q"][place]
    for wire in module["netnames"].values():
        if bit in wire["bits"] and "init" in wire["attributes"]:
            value = wire["attributes"]["init"][::-1][wire["bits"].index(bit)]
            if value in "01":
                return value
    return None


def _yosys(script: str, inputs: dict[str, bytes], output: str) -> Path:
    return wasm.run("yosys", ["-q", "script.ys"], inputs | {"script.ys": script.encode()}, output)
