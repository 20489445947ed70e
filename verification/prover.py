"""Yosys, and the provers of the ABC inside it, for which YoWASP ships no program.

As a script it stands in for ``yosys-abc -c COMMANDS``, for SymbiYosys.
"""

import sys
from pathlib import Path

from sqnet.support import wasm


def yosys(script: str, folder: Path, timeout: float | None = None) -> None:
    """Run a script whose files are in ``folder``, under plain names."""
    (folder / "script.ys").write_text(script)
    wasm.call("yosys", ["-q", "script.ys"], folder, timeout)


def abc(commands: str, folder: Path, timeout: float | None = None) -> tuple[bool | None, int]:
    """Whether ``commands``, run in ``folder``, proved their property (None: undecided).

    Also gives the cycle that they reached.
    """
    # Yosys calls ABC only to map some logic, and expects it back: one gate waits in a file.
    (folder / "gate.v").write_text("module gate(input a, b, output y); and(y, a, b); endmodule\n")
    script = ["write_blif gate.blif", commands, "write_status status", "read_blif gate.blif"]
    (folder / "script.abc").write_text("\n".join(script) + "\n")
    yosys("read_verilog gate.v; simplemap; abc -script script.abc", folder, timeout)
    verdict, cycle, *_ = (folder / "status").read_text().split()
    return {"snl_UNSAT": True, "snl_SAT": False}.get(verdict), int(cycle)


if __name__ == "__main__":
    proved, cycle = abc(sys.argv[2], Path())
    # Yosys swallows what ABC prints, so its verdict is put back into the words that sby reads.
    if proved is not None:
        print(
            "Property proved." if proved else f"Output 0 of miter m was asserted in frame {cycle}."
        )
