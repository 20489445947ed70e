"""LiteRT's reference kernels, in a process of their own: they trust the file, and may crash on it.

That process runs this file, which therefore imports nothing of sqnet's until it is needed.
"""

import math
import pickle
import subprocess
import sys
from typing import Any

import numpy as np

#: A file's bytes, the inputs to run it on, and the numbers of the tensors wanted from each run.
Job = tuple[bytes, list[np.ndarray], list[int]]
Tensors = dict[int, np.ndarray]

_SECONDS = 300
#: In all tensors together, since all are kept.
_MAX_VALUES = 2**29


def run(jobs: list[Job]) -> list[list[Tensors]]:
    """For each job and each of its inputs, the wanted tensors."""
    from sqnet.graph.errors import InputError

    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__],
            input=pickle.dumps(jobs),
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"LiteRT did not finish running it in {_SECONDS} s") from None
    if done.returncode:
        raise InputError("LiteRT crashed on it, so it is probably damaged")
    results = pickle.loads(done.stdout)
    if isinstance(results, str):
        raise InputError(f"LiteRT cannot run it, so it is probably damaged ({results})")
    return results


def interpreter(content: bytes, *, keep_tensors: bool = False) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    return Interpreter(
        model_content=content,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=keep_tensors,
    )


def serve(content: bytes, inputs: list[np.ndarray], wanted: list[int]) -> list[Tensors]:
    runtime = interpreter(content, keep_tensors=True)
    runtime.allocate_tensors()
    values = sum(math.prod(map(int, x["shape"])) for x in runtime.get_tensor_details())
    if values > _MAX_VALUES:
        raise ValueError(f"its tensors have {values:,} values; the limit is {_MAX_VALUES:,}")
    results = []
    for x in inputs:
        runtime.set_tensor(runtime.get_input_details()[0]["index"], x)
        runtime.invoke()
        results.append({number: runtime.get_tensor(number) for number in wanted})
    return results


if __name__ == "__main__":
    try:
        answer: Any = [serve(*job) for job in pickle.load(sys.stdin.buffer)]
    except (ValueError, RuntimeError, MemoryError) as error:
        answer = " ".join(str(error).split())
    pickle.dump(answer, sys.stdout.buffer)
