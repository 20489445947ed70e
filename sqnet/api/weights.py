"""New weights for hardware that already exists."""

from typing import Any, Unpack

from sqnet.board.hosting import check_port, load_weights
from sqnet.board.image import weights_image
from sqnet.data.options import Reading
from sqnet.data.preparing import prepare
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.importer.loading import load_model
from sqnet.quantiser.quantising import Quantisation
from sqnet.quantiser.reloading import matched, reload
from sqnet.support.output import PathLike, check_file, write_file


def weights(
    design: Design | PathLike,
    model: Any,
    output: PathLike | None = None,
    *,
    data: Any = None,
    port: str | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Quantisation:
    """Quantise a retrained ``model`` in ``design``'s formats, and write its weights image.

    The model has the design's layers; a dense one may have fewer inputs. The binary points are
    fixed in the hardware, so a model that they do not suit is refused. With ``port``, the weights
    are loaded into the board on that serial port too.
    """
    design = Design.load(design)
    if design.weight_map is None:
        raise InputError(f"{design.folder} has constant weights; generate a new design instead")
    if output is not None:
        check_file(output, "weights image")
    if port is not None:
        check_port(design)
    loaded = matched(design, load_model(model))
    loaded, dataset = prepare(loaded, data, kind=design.graph.kind.name, seed=seed, **reading)
    result = reload(design, loaded, dataset, seed)
    image = weights_image(design, result.model, result.graph)
    if output is not None:
        write_file(output, image)
    if port is not None:
        load_weights(design, image, port)
    return result
