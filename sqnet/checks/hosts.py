"""What a design gives its host: the weights image and the C header."""

import io
import math
import shutil

import numpy as np

from sqnet.board.header import header_path, probe_source
from sqnet.board.image import weights_image
from sqnet.board.vectors import synthetic_codes
from sqnet.driver.image import Image
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.support.scratch import Scratch

#: The header is tried on as many samples as have this many values, but no more than these.
HEADER_VALUES, HEADER_SAMPLES = 4096, 8
#: Compiling and running that takes a fraction of this.
HEADER_SECONDS = 300
#: What every version of the image has stated about the hardware and the model.
HARDWARE_KEYS = ("identity", "ports", "rounding", "latency_cycles", "input_bytes", "output_bytes")
MODEL_KEYS = ("labels", "shape", "softmax")


def image_path(design: Design) -> str:
    return (design.details.board or {}).get("image", "overlay/weights.npz")


def check_image(design: Design) -> str:
    try:
        found = Image.read(design.folder / image_path(design))
    except ValueError as error:
        raise CheckError(str(error)) from None
    right = Image.parse(io.BytesIO(weights_image(design, design.model, design.graph)), "")
    wrong = [key for key in HARDWARE_KEYS if found.hardware.get(key) != right.hardware[key]]
    wrong += [key for key in MODEL_KEYS if found.model.get(key) != right.model[key]]
    arrays = {"weights": "writes", "offsets": "offset", "scales": "scale", "layout": "output_index"}
    for name, member in arrays.items():
        if not np.array_equal(getattr(found, member), getattr(right, member)):
            wrong.append(name)
    if wrong:
        raise CheckError(f"it differs from the design in its {', '.join(wrong)}")
    return f"the design's {len(right.writes):,} weights, its scaling and its labels"


def check_header(design: Design, compiler: str) -> str:
    count = min(math.ceil(HEADER_VALUES / design.graph.input_shape.size), HEADER_SAMPLES)
    with Scratch() as scratch:
        shutil.copy(design.folder / header_path(design), scratch.path)
        source = probe_source(design, synthetic_codes(design.graph, count))
        (scratch.path / "probe.c").write_bytes(source)
        steps = {
            "it does not compile": [compiler, "-I.", "probe.c", "-o", "probe", "-lm"],
            "it differs from the golden model": [str(scratch.path / "probe")],
        }
        for problem, command in steps.items():
            done = scratch.run(command, capture_output=True, timeout=HEADER_SECONDS)
            if done.returncode:
                said = (done.stderr + done.stdout).decode(errors="replace").splitlines()
                raise CheckError("\n".join([problem, *said[:6]]))
    return "encodes, packs and unpacks as the golden model does"
