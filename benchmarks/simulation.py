"""Simulation speed: `predict --engine rtl` beside alkaid's Verilator run, with builds kept."""

import os
import tempfile
import timeit

import numpy as np
from peers import alkaid_program

import sqnet
from sqnet.cli.common import table
from sqnet.golden import fixed
from sqnet.support.cores import cores
from sqnet.verification import compiled, tools

ROWS = 2_000_000


def seconds(work, repeat=1):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def rate_rows(folder):
    """Both sides take floats and give classes and scores, on all cores."""
    from alkaid.codegen import RTLModel

    designs = {
        weights: sqnet.generate("wbc", f"{folder}/{weights}", weights=weights)
        for weights in ("reloadable", "constant")
    }
    graph = designs["constant"].graph
    fmt = graph.input_format
    codes = fixed.encode(np.random.default_rng(0).normal(size=(ROWS, 1, 1, 30)), fmt)
    classes, scores = fixed.run(graph, codes)
    x = codes * fmt.step

    def ours(design):
        parts = np.array_split(x, 8)
        return [compiled.run(design, fixed.encode(part, fmt)) for part in parts]

    os.environ["PATH"] += os.pathsep + str(tools.find("verilator").path.parent)
    peer = RTLModel(alkaid_program(graph), f"{folder}/alkaid", "peer")
    peer.compile(nproc=cores())
    flat = x[:, 0, 0]
    expected = np.column_stack([classes, scores * graph.output.out.step])
    np.testing.assert_array_equal(peer.predict(flat), expected)
    theirs = seconds(lambda: peer.predict(flat), 3)
    yield "alkaid, constant weights", f"{ROWS / theirs / 1e3:,.0f}k", "1.00"
    for weights, design in designs.items():
        np.testing.assert_array_equal(np.concatenate([part[1] for part in ours(design)]), scores)
        taken = seconds(lambda design=design: ours(design), 3)
        yield f"sqnet, {weights} weights", f"{ROWS / taken / 1e3:,.0f}k", f"{theirs / taken:.2f}"


def main():
    with tempfile.TemporaryDirectory() as folder:
        print(table(("30-5-2 under Verilator", "samples/s", "against alkaid"), rate_rows(folder)))


if __name__ == "__main__":
    main()
