"""TensorFlow spells dilation as space to batch, a plain convolution, and batch to space."""

import copy
from dataclasses import replace

import numpy as np

from sqnet.importer.tflite.file import MADE_UP, Operator, Tensor, schema

KINDS = ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_VIEWS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
#: What may lie between the convolution and the end, on one tensor and constants.
_BY_CHANNEL = ("ADD", "MUL", "SUB", "RELU", "RELU6")


def with_dilations(operators: list[Operator]) -> list[Operator]:
    """Each such run of operators, replaced by a border and a dilated convolution."""
    for first in [op for op in operators if op.kind == KINDS[0]]:
        run = _run_from(first, operators)
        if run and (replacement := _dilated(run)):
            end = operators.index(run[-1])
            operators = [*operators[:end], *replacement, *operators[end + 1 :]]
            operators = [op for op in operators if op not in run]
    return operators


def _run_from(first: Operator, operators: list[Operator]) -> list[Operator] | None:
    run = [first]
    while run[-1].kind != KINDS[1]:
        readers = [op for op in operators if run[-1].outputs[0] in op.inputs]
        if len(readers) != 1 or any(x and x.data is None for x in readers[0].inputs[1:]):
            return None
        run.append(readers[0])
    return run


def _dilated(run: list[Operator]) -> list[Operator] | None:
    first, last = run[0], run[-1]
    steps = [op for op in run[1:-1] if op.kind not in _VIEWS]
    x, block, pads = first.inputs
    if not steps or steps[0].kind not in _CONVOLUTIONS or block.data is None or pads.data is None:
        return None
    conv, *after = steps
    options = copy.copy(conv.options)
    spacing = (options.strideH, options.strideW, options.dilationHFactor, options.dilationWFactor)
    if options.padding != schema().Padding.VALID or set(spacing) != {1}:
        return None
    if any(op.kind not in _BY_CHANNEL for op in after) or len(x.shape) != len(block.data) + 2:
        return None

    # Cropping the result is padding the input less.
    sides = np.pad(pads.data - last.inputs[2].data, ((1, 1), (0, 0)))
    padded, result = np.add(x.shape, sides.sum(axis=1)), last.outputs[0]
    image, made, gaps = padded, np.array(result.shape), block.data
    if len(gaps) == 1:  # A signal is convolved as one row, or as one column.
        across = 1 if conv.inputs[0].shape[1] == 1 else 2
        image, made = (np.insert(shape, across, 1) for shape in (image, made))
        gaps = np.insert(gaps, across - 1, 1)
    options.dilationHFactor, options.dilationWFactor = gaps.tolist()

    operators = [
        replace(first, kind="PAD", inputs=[x, replace(pads, shape=sides.shape, data=sides)])
    ]
    operators += [
        replace(first, kind="RESHAPE", inputs=[x]),
        replace(conv, options=options),
        *after,
    ]
    shapes = [padded, image, *[made] * len(steps)]
    for i, (op, shape) in enumerate(zip(operators, shapes, strict=True)):
        y = _reshaped(op.outputs[0], shape)
        operators[i], x = replace(op, inputs=[x, *op.inputs[1:]], outputs=[y]), y
    return [*operators, replace(last, kind="RESHAPE", inputs=[x])]


def _reshaped(tensor: Tensor, shape: np.ndarray) -> Tensor:
    return replace(tensor, number=MADE_UP, shape=tuple(shape.tolist()))
