"""The drivers: what one run sends to a core, between one reset and the next."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sqnet.driver.beats import pack
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.graph.quantised import QuantGraph
from sqnet.verification.harness import SETTINGS, Do, step_type

#: Idle cycles after the last result, in which no other may appear.
QUIET_CYCLES = 16
#: As a number of cycles or beats: longer than any run.
FOREVER = 2**31 - 1
#: The harness draws a byte for each cycle, to decide on a stall.
STALL_STEPS = 256
#: Cycles to wait beyond the core's own. At 99% stalls, so many in a row have 1 chance in 10^18.
SLACK_CYCLES = 4096
#: Of the gaps, the share that outlast the core's pace, and how many times on average.
LONG_GAP_SHARE, LONG_GAP_PACES = 0.25, 4
#: The chance that a short gap ends with each of its cycles.
SHORT_GAP_ENDING = 0.6


@dataclass(frozen=True, eq=False)
class Batch:
    """Frames as they were sent."""

    codes: np.ndarray
    #: The numbers by which failures name them.
    ids: np.ndarray
    #: How many beats of each were sent, and whether the final one had ``tlast``.
    beats: np.ndarray
    last: np.ndarray
    #: The weights that this run had loaded by then, if any.
    graph: QuantGraph | None


class Traffic:
    """Samples and weights to send, in order. The methods chain.

    ``gaps`` is the chance of idle cycles before a beat or write, and ``stalls`` the chance that
    ``m_axis_tready`` is low in a cycle. With ``hold`` it is also low until a beat has waited that
    many cycles: beat ``hold_at`` of the run and each ``hold_every`` after it, by default the first
    of every result. Lines that should not matter carry noise.
    """

    def __init__(
        self,
        design: Design,
        *,
        gaps: float = 0.0,
        stalls: float = 0.0,
        hold: int = 0,
        hold_at: int = 0,
        hold_every: int | None = None,
        seed: int | np.random.Generator = 0,
    ) -> None:
        if not (0 <= gaps <= 1 and 0 <= stalls <= 0.99):
            raise InputError(f"gaps must be 0 to 1 and stalls 0 to 0.99, not {gaps} and {stalls}")
        self.design, self.gaps, self.stalls, self.hold = design, gaps, stalls, hold
        self.hold_at, self.hold_every = hold_at, hold_every or design.output_beats
        self.rng = np.random.default_rng(seed)
        self.batches: list[Batch] = []
        #: The last weights loaded.
        self.graph: QuantGraph | None = None
        self.paused = self.interrupted = False
        self._cut, self._longest = 0, 2**32 - 1
        self._steps: list[np.ndarray] = []

    def send(
        self,
        codes: np.ndarray,
        *,
        beats: int | np.ndarray | None = None,
        last: bool | np.ndarray = True,
        ids: np.ndarray | None = None,
    ) -> Self:
        """Send (samples, height, width, channels) codes of the input format.

        Fewer ``beats`` than a frame has give an early ``tlast`` or, without ``last``, a frame left
        unfinished, which must end the run.
        """
        graph, pixels = self.design.graph, self.design.input_beats
        codes, fmt = np.asarray(codes), graph.input_format
        if codes.shape[1:] != graph.input_shape or codes.dtype.kind not in "iu" or not len(codes):
            raise InputError(f"send takes integer codes (samples, {graph.input_shape})")
        if codes.min() < fmt.min or codes.max() > fmt.max:
            raise InputError(f"the codes do not fit the input format {fmt}")
        sent = np.broadcast_to(pixels if beats is None else beats, len(codes))
        ends = np.broadcast_to(last, len(codes))
        if sent.min() < 1 or sent.max() > pixels:
            raise InputError(f"a frame has from 1 to {pixels} beats")
        ids = self.frames + np.arange(len(codes)) if ids is None else ids
        self.batches.append(Batch(codes.astype(np.int64), ids, sent, ends, self.graph))
        if self.unfinished[:-1].any():
            raise InputError("nothing can follow an unfinished frame")

        steps = self._noise(sent.sum())
        steps["do"] = Do.VALID
        steps["do"][np.cumsum(sent)[ends] - 1] |= np.uint8(Do.LAST)
        values = codes.reshape(len(codes), pixels, -1)[np.arange(pixels) < sent[:, None]]
        self._fill_beats(steps["beat"], values.astype(np.int64))

        steps = self._with_gaps(steps, max(self.design.timing.interval_cycles // pixels, 1))
        if self._steps and steps["do"][0] & Do.VALID:
            # Offer the sample while the last weights are still going in: it must wait for them.
            before = self._steps[-1]
            writes = np.logical_and.accumulate((before["do"][::-1] & Do.WRITE) > 0)[::-1]
            before["do"][writes] = steps["do"][0] | np.uint8(Do.WRITE)
            before["beat"][writes] = steps["beat"][0]
        self._steps.append(steps)
        return self

    def load(self, graph: QuantGraph, *, over: QuantGraph | None = None) -> Self:
        """Write the weights of ``graph``, in random order, once the core is empty.

        Where the core holds those of ``over``, only the ones that differ are written.
        """
        if not self.design.weight_map:
            raise InputError("this design's weights are constant")
        image = self.design.weight_map.image(graph)
        if over:
            image = image[(image != self.design.weight_map.image(over)).any(axis=1)]
        image = self.rng.permutation(image)
        steps = self._noise(len(image))
        steps["do"] |= np.uint8(Do.WRITE)
        steps["address"], steps["weight"] = image.T
        self._steps.append(self._with_gaps(steps, 1))
        self.graph = graph
        return self

    def pause(self, cycles: int, *, reset: bool = False) -> Self:
        """Send nothing for a while. As the first thing in a run, ``reset`` lengthens its reset."""
        if reset and self._steps:
            raise InputError("a reset starts a new run")
        steps = self._noise(min(cycles, 1))
        steps["count"], steps["do"] = cycles, Do.RESET if reset else 0
        self.paused = True
        self._steps.append(steps)
        return self

    def interrupt_at(self, beat: int, cycles: int) -> Self:
        """End with a reset once the run's result beat ``beat`` has been kept waiting ``cycles``."""
        self.hold, self.hold_at, self._cut = FOREVER, beat, cycles
        return self

    def interrupt_after(self, cycles: int) -> Self:
        """End with a reset once the run has lasted ``cycles``, wherever it has got to."""
        self._longest = cycles
        return self

    def interrupt(self) -> Self:
        """End with a reset at once, rather than wait for the results."""
        self.interrupted = True
        return self

    @property
    def frames(self) -> int:
        return sum(len(batch.codes) for batch in self.batches)

    @property
    def ids(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(batch.ids for batch in self.batches)])

    @property
    def beats(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(batch.beats for batch in self.batches)])

    @property
    def last(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, bool), *(batch.last for batch in self.batches)])

    @property
    def short(self) -> np.ndarray:
        return self.beats < self.design.input_beats

    @property
    def unfinished(self) -> np.ndarray:
        return self.short & ~self.last

    @property
    def bad(self) -> np.ndarray:
        """The frames that the core must flag."""
        return self.short | (~self.last & (self.design.input_beats > 1))

    @property
    def results(self) -> int:
        return int((~self.unfinished).sum())

    def script(self) -> bytes:
        """The file that the harness plays."""
        if not self.batches:
            raise InputError("a run must send at least one sample")
        due = self.results * self.design.output_beats
        settings = {
            "stalls": round(self.stalls * STALL_STEPS),
            "hold": self.hold,
            "hold_at": self.hold_at,
            "hold_every": self.hold_every,
            "cut": self._cut,
            "longest": self._longest,
            "due": due,
            "patience": self._patience(),
            "noise": self.rng.integers(1 << 32),
        }
        steps = self._steps
        if not self.interrupted:
            ending = self._noise(2)
            ending["do"], ending["count"] = (Do.DRAIN, 0), (due, QUIET_CYCLES)
            steps = [*steps, ending]
        header = np.array([settings[name] for name in SETTINGS], ">u4")
        return b"".join(part.tobytes() for part in (header, *steps))

    def _patience(self) -> int:
        """The most cycles in which a sound core neither takes nor gives anything."""
        timing = self.design.timing
        hold = self._cut or self.hold
        work = timing.latency_cycles + timing.interval_cycles + timing.startup_cycles
        return min(work + hold + SLACK_CYCLES, FOREVER)

    def _fill_beats(self, beats: np.ndarray, values: np.ndarray) -> None:
        """Put pixels into rows of bytes, highest first. The padding above them keeps its noise."""
        field, size = self.design.ports.values, beats.shape[1]
        padding = beats[:, 0] & ~np.uint8(0xFF >> (8 * size - field.end))
        beats[:] = pack(values, field.bits, size)[:, ::-1]
        beats[:, 0] |= padding

    def _noise(self, count: int) -> np.ndarray:
        """Idle steps of one cycle, with random data and ``tlast``."""
        kind = step_type(self.design)
        steps = np.frombuffer(bytearray(self.rng.bytes(count * kind.itemsize)), kind)
        steps["count"], steps["do"] = 1, steps["do"] & np.uint8(Do.LAST)
        return steps

    def _with_gaps(self, steps: np.ndarray, pace: int) -> np.ndarray:
        """Most gaps are short; some outlast the ``pace`` of the core, and so starve it."""
        places = np.flatnonzero(self.rng.random(len(steps)) < self.gaps)
        idle = self._noise(len(places))
        long = self.rng.random(len(places)) < LONG_GAP_SHARE
        ending = np.where(long, 1 / (LONG_GAP_PACES * pace), SHORT_GAP_ENDING)
        idle["count"] = self.rng.geometric(ending)
        return np.insert(steps, places, idle)
