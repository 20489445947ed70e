"""sqnet's own commands as the host of a board on a serial port."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sqnet.board.image import weights_image
from sqnet.data.dataset import Dataset
from sqnet.driver import BoardError, SerialBoard
from sqnet.driver.image import Image
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError, require
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Linear, Shape
from sqnet.graph.reader import Reader
from sqnet.running import Outputs, decoded, encode_batches, standardised
from sqnet.support.output import PathLike
from sqnet.support.progress import log

#: Input values between two steps of the progress bar: about a second on the line.
BATCH_VALUES = 1 << 16


def loaded_model(design: Design, weights: PathLike | None = None) -> Model:
    """The model whose inputs and labels go with ``weights``. Its graph gives only the shapes."""
    if weights is None:
        return design.model
    image, model = _image(design, weights), design.model
    about = image.model
    features = about["features"] if all(about["features"]) else None
    return replace(
        model,
        graph=_narrowed(model.graph, Shape(*about["shape"])),
        labels=tuple(about["labels"]),
        positive=None,
        offset=image.offset,
        scale=image.scale,
        softmax=about["softmax"],
        reader=Reader.of(about["reader"]),
        info=replace(
            model.info, features=features, layout=about["layout"], synthetic=about["synthetic"]
        ),
        output_index=image.output_index,
    )


def run_board(
    design: Design, dataset: Dataset, port: PathLike, weights: PathLike | None = None
) -> Outputs:
    """The board's answers. ``weights``, an image, is loaded first unless the board has it."""
    model, graph = loaded_model(design, weights), design.graph
    image = _image(design, weights)
    size = max(BATCH_VALUES // int(np.prod(graph.input_shape)), 1)
    with _connected(design, port, image) as board:
        tag = board.loaded_tag()
        if tag not in (0, image.tag) and weights is None:
            own = design.folder / (design.details.board or {})["image"]
            raise CheckError(
                "the board has been loaded with other weights than the design's own: name their "
                f"image with --weights, or go back with --weights {own}"
            )
        if tag != image.tag:
            log.info("Loading the weights")
            board.load_weights(image)
        batches = encode_batches(graph, standardised(model, dataset, None, size, "Board"))
        return decoded(model, graph, [board.run_codes(codes) for codes in batches])


def load_weights(design: Design, image: PathLike | bytes, port: PathLike) -> None:
    """Put a weights image, a file or its bytes, on the board."""
    weights = _image(design, image)
    with _connected(design, port, weights) as board:
        board.load_weights(weights)


def check_port(design: Design) -> None:
    """Refuse a design that no serial port can reach. Call it before long work."""
    if "serial" not in (design.details.board or {}):
        raise InputError(
            f"{design.folder} has no serial top; generate it with --board and a board that has "
            "a serial port, such as arty-a7-35 or icebreaker"
        )
    require("serial", "serial")


@contextmanager
def _connected(design: Design, port: PathLike, image: Image) -> Iterator[SerialBoard]:
    check_port(design)
    try:
        with SerialBoard(port, image) as board:
            yield board
    except (BoardError, TimeoutError) as error:
        raise CheckError(str(error)) from None


def _image(design: Design, source: PathLike | bytes | None) -> Image:
    """The design's own unless there is a ``source``."""
    if source is None:
        source = weights_image(design, design.model, design.graph)
    try:
        if isinstance(source, bytes):
            image = Image.parse(io.BytesIO(source), "the image")
        else:
            image = Image.read(source)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(str(error)) from None
    if (theirs := image.hardware["identity"]) != design.identity:
        raise InputError(
            f"the weights image is for another design: {theirs}, not {design.identity}"
        )
    return image


def _narrowed(graph: Graph[Node], shape: Shape) -> Graph[Node]:
    """``graph`` without the inputs that a reloaded dense model leaves unused."""
    if shape == graph.input_shape:
        return graph
    nodes = [
        replace(node, op=replace(node.op, weight=node.op.weight[:, :, : shape.channels]))
        if isinstance(node.op, Linear) and node.inputs == (INPUT,)
        else node
        for node in graph.nodes
    ]
    return replace(graph, input_shape=shape, nodes=tuple(nodes))
