"""The cocotb tests of a board's tops: one for each kind. Runs inside the simulator."""

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.task import bridge

from sqnet.board.benches.pynq import Pynq
from sqnet.board.benches.serial import PinPort
from sqnet.board.benches.standalone import Standalone
from sqnet.board.vectors import result_beats
from sqnet.checks import tops
from sqnet.checks.hosts import image_path
from sqnet.driver.beats import pack
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.graph.quantised import QuantGraph
from sqnet.running import decoded
from sqnet.verification import bench, vectors, weights

DESIGN = Design.load(os.environ[bench.DESIGN_VARIABLE])
HOST = Path(tops.HOST).absolute()
#: The stand-in for PYNQ times out by itself, in simulated time.
NO_TIMEOUT = 10**6
#: A reload through a top's pins changes about this many weights.
RELOADED = 24


@cocotb.test()
async def overlay(dut: Any) -> None:
    Pynq(dut, DESIGN)
    for suffix in (".bit", ".hwh"):
        (HOST / f"{DESIGN.top}{suffix}").touch()
    _write_image(HOST / "weights.npz")
    board = await bridge(_driver().Accelerator)(HOST, timeout=NO_TIMEOUT)
    await bridge(_exercise)(board, "overlay")


@cocotb.test()
async def serial(dut: Any) -> None:
    _write_image(HOST / "weights.npz")
    port = await PinPort.start(dut, DESIGN)
    await bridge(_exercise)(_driver().SerialBoard(port, timeout=0), "serial")


@cocotb.test()
async def standalone(dut: Any) -> None:
    board, graph, field = Standalone(dut, DESIGN), DESIGN.graph, DESIGN.ports.label
    if not await board.self_test_passes():
        raise CheckError("its self-test fails")
    count, rng = tops.sample_count(DESIGN, "standalone"), np.random.default_rng(cocotb.RANDOM_SEED)
    pool = vectors.noise(graph, 4 * count + 4, rng)
    # Where the pins show only the decision, it takes samples that are decided both ways.
    codes = np.concatenate([vectors.deciding(graph, pool)[: tops.MOST_SAMPLES], pool])
    for number, sample in enumerate(codes[: max(count, 2)]):
        decisions, scores = fixed.run(graph, sample[None])
        right: int | bytes = result_beats(DESIGN.ports, decisions, scores).tobytes()
        if not board.streams:
            flags = pack(decisions.reshape(1, -1), field.bits, DESIGN.ports.output_bits // 8)
            right = int.from_bytes(flags.tobytes(), "little")
        if (given := await board.run(sample)) != right:
            shown = "other bytes" if board.streams else f"{given!r} and not {right!r}"
            raise CheckError(f"for sample {number} its pins give {shown}")


def _driver() -> Any:
    sys.path.insert(0, str(HOST))
    try:
        return importlib.import_module("sqnet_driver")
    except Exception as error:
        raise CheckError(f"the folder's sqnet_driver cannot be imported: {error}") from None


def _exercise(board: Any, kind: str) -> None:
    """Samples on the image's weights, and more after some of those have been changed."""
    graph, rng = DESIGN.graph, np.random.default_rng(cocotb.RANDOM_SEED)
    count = tops.sample_count(DESIGN, kind)
    _compare(board, graph, vectors.noise(graph, count, rng), "")
    if DESIGN.weight_map:
        other = weights.nudged(graph, RELOADED, rng)
        writes, before = DESIGN.weight_map.image(other), DESIGN.weight_map.image(graph)
        _write_image(HOST / "other.npz", writes[(writes != before).any(axis=1)])
        board.load_weights(HOST / "other.npz")
        graph = other
    _compare(board, graph, vectors.noise(graph, count, rng), " after a reload")


def _compare(board: Any, graph: QuantGraph, codes: np.ndarray, when: str) -> None:
    model, x = DESIGN.model, _raw(codes)
    encoded = fixed.encode(model.standardise(x), graph.input_format, graph.rounding)
    right = decoded(model, graph, [fixed.run(graph, encoded)])
    decisions, scores = board.run(x[:, 0, 0] if DESIGN.input_beats == 1 else x)
    if not np.array_equal(decisions, right.decisions):
        raise CheckError(f"the driver's decisions{when} are not the golden model's")
    wanted = model.in_source_layout(right.scores)
    # Only a softmax, in float, may differ at all.
    if scores.shape != wanted.shape or not np.allclose(scores, wanted, rtol=1e-9, atol=0):
        raise CheckError(f"the driver's scores{when} are not the golden model's")


def _raw(codes: np.ndarray) -> np.ndarray:
    """Samples that the host scales and encodes to about ``codes``."""
    model, x = DESIGN.model, DESIGN.graph.input_format.decode(codes + 0.25)
    if model.scale is not None:
        x = x / np.where(model.scale == 0, 1, model.scale)
    if model.offset is not None:
        x = x + model.offset
    return x if DESIGN.input_beats == 1 else x.astype(np.float32)


def _write_image(path: Path, writes: np.ndarray | None = None) -> None:
    """The folder's image, less what tells the driver to refuse noise as not the model's data."""
    arrays = dict(np.load(DESIGN.folder / image_path(DESIGN)))
    description = json.loads(arrays["json"].tobytes())
    description["model"] |= {"reader": {}, "layout": "channels_last"}
    arrays["json"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    np.savez(path, **(arrays if writes is None else arrays | {"writes": writes}))
