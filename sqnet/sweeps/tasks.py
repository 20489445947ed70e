"""What the workers do. Each task takes what all its kind share and one item, and gives JSON."""

import base64
import io
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sqnet.data.dataset import Dataset
from sqnet.delivery import write_design
from sqnet.flows import synthesis
from sqnet.golden.comparison import compare
from sqnet.graph import files
from sqnet.graph.design import Design, Details
from sqnet.graph.network import Model
from sqnet.graph.ops import Linear, Mul
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.planning import Hardware, plan
from sqnet.quantiser.calibration import Calibration
from sqnet.quantiser.quantising import Quantisation, quantise
from sqnet.quantiser.widths import Widths
from sqnet.reports.figures import figures
from sqnet.running import Outputs, run_fixed
from sqnet.support.scratch import Scratch
from sqnet.sweeps.workers import Result

_RATES = ("accuracy", "sensitivity", "specificity")
#: The figures that a sweep keeps, for each `Dataset.target`.
MEASURES = {
    "classes": _RATES,
    "labels": _RATES,
    "masks": ("dice", "sensitivity"),
    "values": ("r2", "rmse"),
    "inputs": ("r2", "rmse"),
}


@dataclass(frozen=True, eq=False)
class Reference:
    """What every choice of word lengths is made from and compared with."""

    calibration: Calibration
    #: None only for a model that came quantised, and without data.
    validation: Dataset | None
    expected: Outputs | None

    def score(self, run: Outputs | None) -> Result:
        """How ``run`` does against the data's own answers; Nones where it has none."""
        data = self.validation
        if data is None or run is None or not data.has_truth:
            return dict.fromkeys(_RATES)
        found = figures(self.calibration.model, data, data.truth(), run)
        return {name: found[name] for name in MEASURES[data.target]}


def try_widths(reference: Reference, widths: Widths) -> Result:
    """Quantise, and run the golden model. No figure here depends on the hardware."""
    done = quantise(reference.calibration, widths)
    graph = done.graph
    factors = [n for n in graph.nodes if isinstance(n.op, Linear | Mul)]
    multiplied = [graph.formats[name].bits for n in factors for name in n.inputs]
    weights = [n.weight_format.stored_bits for n in factors if n.weight_format]
    found = {
        "input_bits": graph.input_format.bits,
        "weight_bits": max(weights, default=0),
        "act_bits": widths.act_bits or max(multiplied, default=0),
        **_quality(reference, done),
    }
    return {"figures": found, "graph": _pack(graph), "model": _pack(done.model)}


def _quality(reference: Reference, done: Quantisation) -> Result:
    if not (done.comparison and reference.validation and reference.expected):
        return reference.score(reference.expected) | {"loss": 0.0}
    got = run_fixed(done.model, done.graph, reference.validation)
    compared = compare(done.model, reference.expected, got)
    # The calibration samples hold every class, which the validation samples may not.
    worse = max(compared, done.comparison, key=lambda comparison: comparison.loss)
    worst = worse.worst_class
    clipped = max(done.clipping, key=done.clipping.__getitem__)
    return {
        **reference.score(got),
        "agreement": compared.agreement,
        "calibration_agreement": done.agreement,
        "class_agreement": worst.agreement if worst else None,
        "worst_class": worst.label if worst and worst.agreement < 1 else None,
        "relative_error": compared.relative_error,
        "max_error": compared.max_error,
        "loss": worse.loss,
        "clipping": done.clipping[clipped],
        "clipped_tensor": clipped if done.clipping[clipped] else None,
    }


def estimate(_: None, item: tuple[Result, Hardware]) -> Result:
    quantised, hardware = item
    planned = plan(graph_of(quantised), hardware)
    return {
        "backend": planned.summary["backend"],
        "multipliers": planned.summary["multipliers"],
        "cycles": planned.timing.latency_cycles,
        "interval": planned.timing.interval_cycles,
        "cycles_method": "estimated",
        **asdict(planned.area),
        "area_method": "estimated",
    }


def synthesise(_: None, item: tuple[Result, Hardware]) -> Result:
    with Scratch() as scratch:
        report = synthesis.synthesise(_design(*item, scratch.path))
    timing = {"logic_delay_ns": report.logic_delay_ns, "fmax_mhz": report.fmax_mhz}
    return {**asdict(report.area), "area_method": report.method, **timing}


def simulate(validation: Dataset | None, item: tuple[Result, Hardware]) -> Result:
    from sqnet.checks.verifying import verify  # slow to import, and seldom needed

    with Scratch() as scratch:
        result = verify(_design(*item, scratch.path), data=validation, check=False)
    if not result.passed:
        first = result.failures[0]
        return {"error": f"verification failed in {first.name}: {first.message}"}
    # A run passes only if its cycles are those of the plan.
    timed = {"cycles_method": "simulated"} if result.timing else {}
    return {"verified": result.simulator, **timed}


def graph_of(quantised: Result) -> QuantGraph:
    return _unpack(quantised["graph"], QuantGraph)


def _design(quantised: Result, hardware: Hardware, folder: Path) -> Design:
    model = _unpack(quantised["model"], Model)
    planned = plan(graph_of(quantised), hardware)
    # Yosys's result varies with line numbers, so the header has a command, as generate's has.
    details = Details(command="sqnet sweep")
    return write_design(model, planned, folder, details=details, part=hardware.target)


def _pack(item: Model | QuantGraph) -> str:
    return base64.b64encode(files.dumps(item)).decode()


def _unpack(text: str, expected: type) -> Any:
    return files.load(io.BytesIO(base64.b64decode(text)), expected)  # type: ignore[arg-type]
