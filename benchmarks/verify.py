"""How long a default `sqnet verify` takes, from the command line and with an empty build cache.

    python benchmarks/verify.py [FOLDER]

FOLDER holds MLPerf Tiny's ``*_int8.tflite`` files; without it those rows are left out.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sqnet
from sqnet.cli.common import table

MLPERF = Path(__file__).parents[2] / "shared" / "models" / "mlperf-tiny"


def designs(mlperf):
    yield "wbc", "wbc", {}
    yield "wbc, PYNQ-Z2", "wbc", {"board": "pynq-z2", "clock_mhz": 12.5}
    yield "FAA-CNN", "faa-cnn", {}
    for path in sorted(mlperf.glob("*_int8.tflite")):
        yield f"{path.stem}, --fit", path, {"fit": "xc7z020"}


def row(name, model, options):
    with tempfile.TemporaryDirectory() as folder:
        design = sqnet.generate(model, Path(folder, "design"), **options)
        command = [sys.executable, "-m", "sqnet", "verify", design.folder, "--json"]
        environment = os.environ | {"SQNET_CACHE": str(Path(folder, "cache"))}
        cpu, start = sum(os.times()[2:4]), time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True)
        wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
    report = json.loads(done.stdout)
    scenarios = report["scenarios"]
    results, cycles = (sum(each[key] for each in scenarios) for key in ("results", "cycles"))
    return name, report["verdict"], len(scenarios), results, f"{cycles:,}", round(wall), round(cpu)


def main():
    mlperf = Path(sys.argv[1]) if len(sys.argv) > 1 else MLPERF
    rows = [row(*design) for design in designs(mlperf)]
    header = ("Design", "Verdict", "Scenarios", "Results", "Cycles", "Wall, s", "CPU, s")
    print(table(header, rows))
    sys.exit(0 if all(verdict == "PASS" for _, verdict, *_ in rows) else 1)


if __name__ == "__main__":
    main()
