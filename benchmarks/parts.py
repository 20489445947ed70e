"""Deadlines, bitstreams and the area model on each family. Synthesised or routed, never on a board.

    python benchmarks/parts.py [MODELS]

``MODELS`` is a folder with ``mlperf-tiny/kws_int8.tflite`` and ``pytorch/ecg1d.onnx``. Without it
their rows are left out.
"""

import sys
import tempfile
from pathlib import Path

import sqnet
from sqnet.flows.synthesis import synthesise

DEFAULT_MODELS = Path(__file__).parents[2] / "shared" / "models"
EIGHT_BITS = {"weight_bits": 8, "act_bits": 8, "input_bits": 8}
FAMILIES = ("xc7a35t", "xck26", "ecp5-45k", "ice40up5k")


def show(name, design, report=None):
    estimate = design.details.estimated_area
    line = f"{name:44} {design.timing.latency_cycles:>11,} cycles"
    for key in ("lut", "dsp", "bram"):
        line += f"  {key.upper()} {estimate[key]:,g} estimated"
        line += f", {vars(report.area)[key]:,g} {report.method}" if report else ""
    if report and report.bitstream:
        line += f" with its top; {report.fmax_mhz} MHz for a clock of {report.clock_mhz:g}"
    print(line, flush=True)


def bitstream(name, model, folder, **options):
    design = sqnet.generate(model, folder / "board", **options)
    show(name, design, sqnet.synth(design, bitstream=folder / "board.bit"))


def main(models):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if models.is_dir():
            kws = models / "mlperf-tiny" / "kws_int8.tflite"
            design = sqnet.generate(kws, folder / "kws", part="xc7a35t", max_cycles=500_000)
            show("kws_int8 --part xc7a35t --max-cycles 500000", design, sqnet.synth(design))
            ecg = {"data": models / "pytorch" / "ecg.npz", "board": "icebreaker", **EIGHT_BITS}
            bitstream("ecg1d, 8 bits, icebreaker", models / "pytorch" / "ecg1d.onnx", folder, **ecg)
        bitstream("faa-cnn, ulx3s-85k", "faa-cnn", folder, board="ulx3s-85k")
        for part in ("xc7z020", "xck26"):
            show(f"faa-cnn --fit {part}", sqnet.generate("faa-cnn", folder / "fit", fit=part))
        for part in FAMILIES:
            for model, options in (("wbc", {"sharing": 32}), ("faa-cnn", EIGHT_BITS)):
                design = sqnet.generate(model, folder / "area", part=part, **options)
                show(f"{model} --part {part}", design, synthesise(design, route=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_MODELS)
