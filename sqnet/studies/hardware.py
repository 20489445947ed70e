"""The papers' hardware tables: each design generated and synthesised for the XC7Z020."""

from pathlib import Path
from typing import Any

from sqnet.api.generate import generate
from sqnet.api.synth import synth
from sqnet.api.train import train
from sqnet.sweeps.papers import CNN_PAPER, MLP_PAPER

PAPERS = {"hw-mlp": MLP_PAPER, "hw-cnn-s16": CNN_PAPER}

#: The options of `generate` for each design of the bundled ``wbc`` and ``faa-cnn``.
MLP_DESIGNS: dict[str, dict[str, Any]] = {
    "hw-mlp": {},
    "hw-mlp-pipeline": {"pipeline": True},
    "hw-mlp-constant": {"weights": "constant"},
    "hw-mlp-constant-pipeline": {"weights": "constant", "pipeline": True},
    "hw-mlp-lean": {"weights": "constant"},
}
CNN_DESIGNS: dict[str, dict[str, Any]] = {
    **{f"hw-cnn-s{sharing}": {"sharing": sharing} for sharing in (16, 8, 4, 2, 1)},
    "hw-cnn-fit": {"fit": "xc7z020"},
    "hw-cnn-fit-8-bit": {"fit": "xc7z020", "weight_bits": 8, "act_bits": 8},
}
EXPERIMENTS = MLP_DESIGNS | CNN_DESIGNS


def run(name: str, folder: Path) -> dict[str, Any]:
    """Nothing is kept here: synthesis, the slow step, is cached by the content of the Verilog."""
    model: Any = "wbc" if name in MLP_DESIGNS else "faa-cnn"
    if name == "hw-mlp-lean":
        model = train("mlp", data="wbc", lean=True)
    design = generate(model, folder / "designs" / name, **EXPERIMENTS[name])
    report = synth(design).as_json()
    return {
        "paper": PAPERS.get(name),
        "design": f"designs/{name}",
        "latency_cycles": design.timing.latency_cycles,
        "interval_cycles": design.timing.interval_cycles,
        **{k: report[k] for k in ("lut", "ff", "dsp", "bram", "logic_delay_ns", "fits", "tools")},
    }
