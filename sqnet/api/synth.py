"""What a design costs on a part, and its bitstream, by open tools."""

from sqnet.constraints.parts import Part, load_part, part_of
from sqnet.constraints.reading import Source
from sqnet.flows.bitstream import write_bitstream
from sqnet.flows.synthesis import Report, synthesise
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.support.output import PathLike
from sqnet.support.progress import log


def synth(
    design: Design | PathLike,
    target: Source | Part | None = None,
    *,
    bitstream: PathLike | None = None,
    seed: int = 0,
) -> Report:
    """Synthesise ``design``'s core for its own part or for ``target``, and route it on Lattice's.

    With ``bitstream`` the board's whole top is routed on its pins, and written to that file.
    ``seed`` is the placer's. Results are cached by the content of the Verilog.
    """
    design = Design.load(design)
    own = part_of(design.details)
    part = own if target is None else load_part(target)
    if bitstream is not None and part.name != own.name:
        raise InputError(f"a bitstream is for the design's own part, the {own.name}")
    log.info("Synthesising for the %s (a tool's first run takes 2 minutes)", part.name)
    if bitstream is None:
        return synthesise(design, part, seed=seed)
    return write_bitstream(design, bitstream, seed=seed)
