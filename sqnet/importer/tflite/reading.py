"""TFLite files, from their bytes to a model that was checked against LiteRT."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sqnet.golden import fixed
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.importer import refusals
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.quantised.importing import Runtime, import_graph
from sqnet.importer.quantised.translating import Extras
from sqnet.importer.tflite import dilation, kernels, litert
from sqnet.importer.tflite.file import MADE_UP, File, Operator, Tensor
from sqnet.importer.tflite.operators import OPERATORS, Writer, tabulated_operand

_RUNTIME = "LiteRT's reference kernels"
_RECURRENT = ("LSTM", "RNN", "SVDF", "WHILE", "VARIABLE", "VAR_HANDLE", "CALL_ONCE")
_DATA_TYPES = ("FLOAT32", "INT8", "UINT8")


def read_tflite(path: Path) -> Model:
    file = File(path)
    live, fixed_results = _sorted(file)
    _refuse_unsupported(file, live)
    content = _runnable(file, live)
    tables = _ask_litert(file, content, live, fixed_results)

    writer, problems = Writer(file.inputs[0], tables), []
    for op in dilation.with_dilations(live):
        try:
            if op.kind in dilation.KINDS:
                raise InputError("it is supported only where it spells a dilated convolution")
            writer.write(op)
        except InputError as error:
            problems.append((op.origin, str(error)))
            writer.names.update(dict.fromkeys(op.outputs, ""))
    if problems:
        raise refusals.UnsupportedError(problems)
    runtime = Runtime(_RUNTIME, partial(_run, file, content, writer))
    visible = {name for tensor, name in writer.names.items() if tensor.number != MADE_UP}
    extras = Extras(writer.constants, writer.steps, visible)
    return import_graph(writer.proto(file.outputs), extras, runtime)


def _sorted(file: File) -> tuple[list[Operator], list[Tensor]]:
    """The operators that work on the data; and the results of the rest, which are constants."""
    data, live, constants = set(file.inputs), [], []
    for op in file.operators:
        reads_data = bool(data.intersection(op.inputs)) and op.kind != "SHAPE"
        if reads_data or any(word in op.kind for word in (*_RECURRENT, "custom")):
            live.append(op)
            data.update(op.outputs)
        else:
            constants += op.outputs
    return live, constants


def _refuse_unsupported(file: File, live: list[Operator]) -> None:
    problems = [(f"input {x.name!r}", refusals.SECOND_INPUT) for x in file.inputs[1:]]
    for op in live:
        if any(word in op.kind for word in _RECURRENT):
            problems.append((op.origin, refusals.RECURRENT))
        elif op.kind not in (*OPERATORS, *dilation.KINDS):
            attends = op.kind == "BATCH_MATMUL" and all(x.data is None for x in op.inputs)
            problems.append((op.origin, refusals.ATTENTION if attends else refusals.UNKNOWN))
        elif op.kind != "ARG_MAX" and op.outputs[0].type not in _DATA_TYPES:
            reason = f"its values are {op.outputs[0].type}; they must be FLOAT32, INT8 or UINT8"
            problems.append((op.origin, reason))
    if problems:
        raise refusals.UnsupportedError(problems)


def _runnable(file: File, live: list[Operator]) -> bytes:
    """The file as it is checked.

    Where only the weights are quantised, LiteRT rounds each sample to a grid of its own, which is
    no part of the model. Such a model is the float one that has those weights.
    """
    in_float = (op for op in live if not op.outputs[0].is_quantised)
    weights = {
        x for op in in_float for x in op.inputs if x and x.is_quantised and x.data is not None
    }
    return file.with_float_weights(list(weights)) if weights else file.content


def _ask_litert(
    file: File, content: bytes, live: list[Operator], constants: list[Tensor]
) -> dict[Operator, np.ndarray]:
    """Fill in every shape and computed constant, and give the table of each 8-bit function."""
    x, results = file.inputs[0], [y for op in live for y in op.outputs]
    wanted = [y.number for y in results + constants]
    ((known,),) = litert.run([(content, [np.zeros(x.shape, x.dtype)], wanted)])
    for y in results + constants:
        y.shape = known[y.number].shape
        within(known[y.number].size, MAX_VALUES, "values in one tensor")
    for y in constants:
        y.data = known[y.number]

    jobs: dict[Operator, litert.Job] = {}
    for op in live:
        if operand := tabulated_operand(op):
            word = np.iinfo(operand.dtype)
            codes = np.arange(word.min, word.max + 1).astype(operand.dtype)
            jobs[op] = (file.alone(op, operand, len(codes)), [codes], [1])
    answers = litert.run(list(jobs.values())) if jobs else []
    return {op: tensors[1].astype(np.int64) for op, (tensors,) in zip(jobs, answers, strict=True)}


def _run(
    file: File, content: bytes, writer: Writer, inputs: list[np.ndarray], names: list[str]
) -> list[list[np.ndarray]]:
    """The values of the tensors that have these names in the ONNX graph."""
    x = file.inputs[0]
    if x.is_quantised:
        fmt = replace(kernels.grid(x).grid, ties="even")
        inputs = [fixed.encode(values, fmt) for values in inputs]
    by_name = {name: tensor for tensor, name in writer.names.items()}
    tensors = [by_name[name] for name in names]
    job = (content, [values.astype(x.dtype) for values in inputs], [y.number for y in tensors])
    return [[y.dequantised(run[y.number]) for y in tensors] for run in litert.run([job])[0]]
