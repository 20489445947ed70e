"""The papers' hardware tables: each design generated and synthesised for the XC7Z020."""

from pathlib import Path
from typing import Any

from sqnet.api.generate import generate
from sqnet.api.synth import synth
from sqnet.api.train import train
from sqnet.studies.experiments import EXPERIMENTS
from sqnet.sweeps.papers import paper_point


def run(name: str, folder: Path) -> dict[str, Any]:
    """Nothing is kept here: synthesis, the slow step, is cached by the content of the Verilog."""
    experiment = EXPERIMENTS[name]
    model: Any = experiment.model
    if experiment.train is not None:
        model = train("mlp", data=experiment.model, **experiment.train)
    design = generate(model, folder / "designs" / name, **experiment.generate)
    report = synth(design).as_json()
    return {
        "paper": paper_point(design.graph) if experiment.beside_paper else None,
        "design": f"designs/{name}",
        "latency_cycles": design.timing.latency_cycles,
        "interval_cycles": design.timing.interval_cycles,
        **{k: report[k] for k in ("lut", "ff", "dsp", "bram", "logic_delay_ns", "fits", "tools")},
    }
