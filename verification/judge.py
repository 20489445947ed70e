"""The verdict on each run of one simulation, from the monitors and the scoreboard."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sqnet.graph.design import Design
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import QuantGraph
from sqnet.verification import coverage, monitors, scoreboard
from sqnet.verification.harness import Trace
from sqnet.verification.traffic import Traffic


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the Verilog gave in a run that passed."""

    #: The decisions: (results,) class indices, or (results, labels) ones and zeros.
    classes: np.ndarray
    #: (results, values) codes of the output format.
    scores: np.ndarray
    bad_frames: np.ndarray
    #: ``latency_cycles`` and ``interval_cycles``, where the run showed them.
    timing: dict[str, int]
    cycles: int
    #: How many values of each tensor were compared.
    compared: dict[str, int]
    coverage: Counter[str]


class Judge:
    """Follows a core from power-up, since it keeps its weights from one run to the next."""

    def __init__(self, design: Design, loaded: QuantGraph | None = None) -> None:
        self.design, self.loaded = design, loaded

    def check(self, traffic: Traffic, trace: Trace) -> Outcome:
        """Raises `Failure` at any difference from the golden model or from the ports' rules."""
        before, self.loaded = self.loaded, traffic.graph or self.loaded
        expected = scoreboard.Expected.of(traffic, before or self.design.graph)
        monitors.check_protocol(traffic, trace)
        compared = scoreboard.check_tensors(traffic, trace, expected)
        scoreboard.check_results(traffic, trace, expected)
        monitors.check_progress(traffic, trace)
        monitors.check_startup(traffic, trace)

        graph, ports = self.design.graph, self.design.ports
        endings = trace.output[trace.endings]
        beats = trace.output[trace.taken][: len(endings) * self.design.output_beats]
        decisions = endings.values(ports.label)
        return Outcome(
            decisions[:, 0] if isinstance(graph.kind, Classes) else decisions,
            beats.values(ports.scores).reshape(len(endings), graph.output_shape.size),
            endings.values(ports.bad_frame)[:, 0].astype(bool),
            monitors.check_timing(traffic, trace),
            trace.end - trace.start,
            {name: int(np.count_nonzero(seen)) for name, seen in compared.items()},
            coverage.sample(traffic, trace, expected, compared, reloaded=before is not None),
        )
