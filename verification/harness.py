"""The Verilog around a core under test, and the files through which Python talks to it."""

from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from pathlib import Path

import jinja2
import numpy as np

from sqnet.driver import beats
from sqnet.graph.design import Design
from sqnet.graph.interface import Field, Probe
from sqnet.verification.building import resource
from sqnet.verification.piped import REPLY

PERIOD_NS = 10
#: All that cocotb needs to see.
CONTROLS = ("go", "done")
#: A run's file: its settings as 32-bit words, and then its steps.
STEPS = "steps.bin"
SETTINGS = ("stalls", "hold", "hold_at", "hold_every", "cut", "longest", "due", "patience", "noise")
#: The one-bit signals in the log, from bit 0.
PINS = (
    *("aresetn", "s_axis_tvalid", "s_axis_tready", "s_axis_tlast"),
    *("m_axis_tvalid", "m_axis_tready", "m_axis_tlast", "w_en", "w_ready"),
)


class Do(IntFlag):
    """What a step drives.

    It lasts until its write is taken, or else its beat. To drain, it lasts until ``count`` result
    beats have left. Any other lasts ``count`` cycles.
    """

    VALID = 1
    LAST = 2
    WRITE = 4
    DRAIN = 8
    RESET = 16


def step_type(design: Design) -> np.dtype:
    """One step, most significant byte first, as ``$fread`` takes it."""
    fields = [("count", ">u4"), ("do", "u1"), ("address", ">u4"), ("weight", ">u8")]
    return np.dtype([*fields, ("beat", "u1", (design.ports.input_bits // 8,))])


def top(design: Design) -> str:
    return f"{design.top}_harness"


def verilog(
    design: Design, *, compiled_clock: bool, piped: bool = False, window: range | None = None
) -> bytes:
    """The harness. A ``piped`` one starts a run for each byte on its standard input.

    With a ``window`` of cycles, it dumps those to ``waves.vcd`` and then stops.
    """
    return render(
        "harness.v.j2",
        design,
        period=PERIOD_NS,
        compiled_clock=compiled_clock,
        piped=piped,
        reply=REPLY,
        pins=PINS,
        settings=SETTINGS,
        step_bits=8 * step_type(design).itemsize,
        probe_bits=[lanes(design, probe).end for probe in design.probes],
        window=window,
    )


def render(name: str, design: Design, **values: object) -> bytes:
    """A template of a module `top` around the core."""
    text = resource(name).decode()
    template = jinja2.Template(text, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return template.render(design=design, ports=design.ports, top=top(design), **values).encode()


def lanes(design: Design, probe: Probe) -> Field:
    fmt = design.graph.formats[probe.tensor]
    return Field(0, fmt.bits, probe.pixels * probe.channels, fmt.signed)


@dataclass(frozen=True, eq=False)
class Records:
    """Logged values, with the clock cycle of each."""

    cycles: np.ndarray
    #: (records, 32-bit words, 2): the bits, and which of them are X or Z.
    words: np.ndarray

    def __len__(self) -> int:
        return len(self.cycles)

    def __getitem__(self, rows: np.ndarray | slice) -> "Records":
        return Records(self.cycles[rows], self.words[rows])

    def values(self, field: Field) -> np.ndarray:
        """(records, count) codes."""
        return unpack(self.words[..., 0], field)

    def unknown(self, field: Field) -> np.ndarray:
        """Which of `values` hold an X or a Z."""
        if not self.words[..., 1].any():
            return np.zeros((len(self), field.count), bool)
        return unpack(self.words[..., 1], field) != 0


@dataclass(frozen=True, eq=False)
class Trace:
    """One run. It has a row for each cycle with a transfer or a changed pin or result."""

    #: The first cycle of the run, and the first after it, counted from power-up.
    start: int
    end: int
    timed_out: bool
    pins: Records
    #: ``m_axis_tdata`` in the same rows.
    output: Records
    #: Each probed tensor's beats. Where valid itself was X, so is all of the beat.
    probes: dict[str, Records]
    #: The beats of one result.
    output_beats: int

    @classmethod
    def read(cls, folder: Path, design: Design) -> "Trace":
        start, end, timed_out = map(int, (folder / "ending.txt").read_text().split())
        words = _read(folder / "pins.bin", 64 + design.ports.output_bits)
        cycles = words[:, 0, 0].astype(np.int64) + start
        pins, output = Records(cycles, words[:, 1:2]), Records(cycles, words[:, 2:])
        probes = {}
        for index, probe in enumerate(design.probes):
            words = _read(folder / f"probe{index}.bin", 32 + lanes(design, probe).end)
            words[words[:, 0, 1] != 0, 1:, 1] = 0xFFFF_FFFF
            cycles = (words[:, 0, 0] & 0x7FFF_FFFF).astype(np.int64) + start
            probes[probe.tensor] = Records(cycles, words[:, 1:])
        return cls(start, end, bool(timed_out), pins, output, probes, design.output_beats)

    @property
    def cycles(self) -> np.ndarray:
        return self.pins.cycles

    def pin(self, name: str) -> np.ndarray:
        return (self.pins.words[:, 0, 0] & (1 << PINS.index(name))) != 0

    def unknown(self, name: str) -> np.ndarray:
        return (self.pins.words[:, 0, 1] & (1 << PINS.index(name))) != 0

    @property
    def accepted(self) -> np.ndarray:
        return self.pin("s_axis_tvalid") & self.pin("s_axis_tready")

    @property
    def written(self) -> np.ndarray:
        return self.pin("w_en") & self.pin("w_ready")

    @cached_property
    def taken(self) -> np.ndarray:
        return self.pin("m_axis_tvalid") & self.pin("m_axis_tready")

    @property
    def endings(self) -> np.ndarray:
        """The rows in which results' last beats were taken."""
        return np.flatnonzero(self.taken)[self.output_beats - 1 :: self.output_beats]

    @property
    def stalled(self) -> np.ndarray:
        return self.pin("m_axis_tvalid") & ~self.pin("m_axis_tready") & self.pin("aresetn")


def _read(path: Path, bits: int) -> np.ndarray:
    return np.fromfile(path, "<u4").reshape(-1, -(-bits // 32), 2)


def unpack(words: np.ndarray, field: Field) -> np.ndarray:
    """A field's (rows, count) codes from rows of 32-bit words, the lowest first."""
    if not field.count:
        return np.zeros((len(words), 0), np.int64)
    rows = np.ascontiguousarray(words).view(np.uint8)
    return beats.unpack(rows, field.offset, field.bits, field.count, field.signed)
