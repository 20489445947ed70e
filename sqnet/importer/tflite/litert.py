"""LiteRT's reference kernels, in a process of their own: they trust a file, and may crash on it."""

import math
import os
import pickle
import subprocess
import sys
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError, require
from sqnet.importer.limits import MAX_VALUES, within

#: A file's bytes, the inputs to run it on, and the numbers of the tensors wanted from each run.
Job = tuple[bytes, list[np.ndarray], list[int]]
Tensors = dict[int, np.ndarray]

_SECONDS = 300
#: In all tensors together, since all are kept.
_MAX_KEPT_VALUES = 2**29


def run(jobs: list[Job]) -> list[list[Tensors]]:
    """For each job and each of its inputs, the wanted tensors."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps(jobs),
            capture_output=True,
            timeout=_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"LiteRT did not finish running it in {_SECONDS} s") from None
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_words or f"status {done.returncode}"
        raise InputError(f"LiteRT crashed on it, so it is probably damaged ({cause})")
    results = pickle.loads(done.stdout)
    if isinstance(results, str):
        raise InputError(results)
    return results


def interpreter(content: bytes, *, keep_tensors: bool = False) -> Any:
    litert = require("ai_edge_litert.interpreter", "tflite")
    return litert.Interpreter(
        model_content=content,
        num_threads=1,
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=keep_tensors,
    )


def serve(content: bytes, inputs: list[np.ndarray], wanted: list[int]) -> list[Tensors]:
    runtime = interpreter(content, keep_tensors=True)
    runtime.allocate_tensors()
    sizes = [math.prod(map(int, x["shape"])) for x in runtime.get_tensor_details()]
    within(max(sizes), MAX_VALUES, "values in one tensor")
    within(sum(sizes), _MAX_KEPT_VALUES, "values in all its tensors")
    results = []
    for x in inputs:
        runtime.set_tensor(runtime.get_input_details()[0]["index"], x)
        runtime.invoke()
        results.append({number: runtime.get_tensor(number) for number in wanted})
    return results


if __name__ == "__main__":
    try:
        answer: Any = [serve(*job) for job in pickle.load(sys.stdin.buffer)]
    except InputError as error:
        answer = str(error)
    except (ValueError, RuntimeError, MemoryError) as error:
        answer = f"LiteRT cannot run it ({' '.join(str(error).split())})"
    pickle.dump(answer, sys.stdout.buffer)
