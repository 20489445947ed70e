"""Wall time of every command on a small and a large input, through the CLI and the API.

Each call runs twice as a command, since the first may build what later ones reuse, and then in
this process, where the imports are already paid for. Apart from ``wbc`` and the digits, the inputs
are synthetic. `verify.py` times the large verifications, and `sweep.py` the large sweeps.
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sqnet
from sqnet.cli import COMMANDS
from sqnet.cli.common import table

ROWS = {"small": 1_000, "large": 200_000}
MANY_SAMPLES = 50_000
#: The command, its positional arguments, and its options.
CALLS = [
    ("doctor", [], {}),
    ("train", ["mlp"], {"data": "small.csv", "output": "small.onnx"}),
    ("train", ["mlp"], {"data": "large.csv", "output": "large.onnx"}),
    ("generate", ["wbc"], {"output": "wbc"}),
    ("generate", ["large.onnx"], {"data": "large.csv", "output": "table"}),
    ("generate", ["beats.onnx"], {"data": "many-beats.npz", "output": "beats"}),
    ("generate", ["digits.tflite"], {"output": "digits"}),
    ("generate", ["faa-cnn"], {"output": "cnn"}),
    ("weights", ["wbc", "wbc"], {"output": "wbc.npz"}),
    ("weights", ["cnn", "faa-cnn"], {"output": "cnn.npz"}),
    ("predict", ["table", "small.csv"], {}),
    ("predict", ["table", "large.csv"], {}),
    ("predict", ["table", "large.csv"], {"engine": "rtl"}),
    ("predict", ["beats", "many-beats.npz"], {}),
    ("predict", ["digits", "many-digits.npz"], {}),
    ("evaluate", ["wbc"], {"output": "wbc.html"}),
    ("evaluate", ["beats"], {"data": "many-beats.npz", "output": "beats.html"}),
    ("evaluate", ["digits"], {"data": "many-digits.npz", "output": "digits.html"}),
    ("evaluate", ["cnn"], {"data": "phantom", "output": "cnn.html"}),
    ("verify", ["wbc"], {}),
    ("verify", ["digits"], {}),
    ("synth", ["digits"], {}),
    ("synth", ["cnn"], {}),
    ("sweep", ["wbc"], {"sharing": "1,4", "weight_bits": "5,7", "output": "few"}),
]


def write_inputs():
    rng = np.random.default_rng(0)
    for name, count in ROWS.items():
        frame = pd.DataFrame(rng.normal(size=(count, 20)).round(4)).add_prefix("f")
        frame["diagnosis"] = np.where(frame.f0 + frame.f1 * frame.f2 > 0, "ill", "healthy")
        frame.to_csv(f"{name}.csv", index=False)
    shutil.copytree(Path(__file__).parents[1] / "tests" / "walkthroughs", ".", dirs_exist_ok=True)
    for name in ("beats", "digits"):
        few = np.load(f"{name}.npz")
        rows = rng.integers(len(few["y"]), size=MANY_SAMPLES)
        np.savez(f"many-{name}.npz", x=few["x"][rows], y=few["y"][rows])


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def run(words):
    subprocess.run([sys.executable, "-m", "sqnet", *words], check=True, stdout=subprocess.DEVNULL)


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        slowest = max(seconds(run, [command, "--help"]) for command in COMMANDS)
        rows = [("the slowest --help", f"{slowest:.2f}", "", "")]
        for command, arguments, options in CALLS:
            words = [command, *arguments]
            for name, value in options.items():
                words += ["-o" if name == "output" else f"--{name.replace('_', '-')}", value]
            times = [seconds(run, words), seconds(run, words)]
            times.append(seconds(getattr(sqnet, command), *arguments, **options))
            rows.append((" ".join(words), *(f"{taken:.1f}" for taken in times)))
    print(table(("sqnet", "CLI, seconds", "again", "API"), rows))


if __name__ == "__main__":
    main()
