"""What the workers do. Each task takes what all its kind share and one item, and gives JSON."""

import base64
import io
import tempfile
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.graph import files
from sqnet.graph.network import Model
from sqnet.graph.ops import Linear, Mul
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.planning import Hardware, plan
from sqnet.quantiser.calibration import Calibration
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import Widths
from sqnet.reports.metrics import confusion, rates
from sqnet.running import Outputs, run_fixed
from sqnet.sweeps.workers import Result

RATES = ("accuracy", "sensitivity", "specificity")


@dataclass(frozen=True, eq=False)
class Reference:
    """What every choice of word lengths is made from and compared with."""

    calibration: Calibration
    validation: Dataset
    expected: Outputs


def score(validation: Dataset, classes: np.ndarray) -> Result:
    if validation.y is None:
        return dict.fromkeys(RATES)
    found = rates(confusion(validation.y, classes, len(validation.labels)), validation.positive)
    return {name: found[name] for name in RATES}


def try_widths(reference: Reference, widths: Widths) -> Result:
    """Quantise, and run the golden model. No figure here depends on the hardware."""
    done = quantise(reference.calibration, widths)
    graph, expected = done.graph, reference.expected
    got = run_fixed(done.model, graph, reference.validation)
    factors = [n for n in graph.nodes if isinstance(n.op, Linear | Mul)]
    multiplied = [graph.formats[name].bits for n in factors for name in n.inputs]
    worst = max(done.clipping, key=done.clipping.__getitem__)
    figures = {
        "input_bits": graph.input_format.bits,
        "weight_bits": max((n.weight_format.bits for n in factors if n.weight_format), default=0),
        "act_bits": widths.act_bits or max(multiplied, default=0),
        **score(reference.validation, got.decisions),
        "agreement": float(np.mean(got.decisions == expected.decisions)),
        "calibration_agreement": done.agreement,
        "max_error": float(np.abs(got.probabilities - expected.probabilities).max()),
        "clipping": done.clipping[worst],
        "clipped_tensor": worst if done.clipping[worst] else None,
    }
    return {"figures": figures, "graph": _pack(graph), "model": _pack(done.model)}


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
    from sqnet.api.synth import synth

    with tempfile.TemporaryDirectory() as folder:
        report = synth(_design(*item, folder))
    delay = report.logic_delay_ns
    return {**asdict(report.area), "area_method": report.method, "logic_delay_ns": delay}


def simulate(validation: Dataset, item: tuple[Result, Hardware]) -> Result:
    from sqnet.api.verify import verify

    with tempfile.TemporaryDirectory() as folder:
        result = verify(_design(*item, folder), data=validation, check=False)
    if not result.passed:
        first = result.failures[0]
        return {"error": f"verification failed in {first.name}: {first.message}"}
    # A run passes only if its cycles are those of the model.
    return {"verified": result.simulator} | (
        {"cycles_method": "simulated"} if result.timing else {}
    )


def graph_of(quantised: Result) -> QuantGraph:
    return _unpack(quantised["graph"], QuantGraph)


def _design(quantised: Result, hardware: Hardware, folder: str) -> Any:
    from sqnet.delivery import write_design

    model = _unpack(quantised["model"], Model)
    return write_design(model, plan(graph_of(quantised), hardware), folder)


def _pack(item: Model | QuantGraph) -> str:
    return base64.b64encode(files.dumps(item)).decode()


def _unpack(text: str, expected: type) -> Any:
    return files.load(io.BytesIO(base64.b64decode(text)), expected)  # type: ignore[arg-type]
