"""A model together with its calibration data: its kind of output, its labels and its reader."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from sqnet.data import classes, pixels, truth
from sqnet.data.arrays import Arrays
from sqnet.data.dataset import Dataset
from sqnet.data.loading import load
from sqnet.data.options import Reading
from sqnet.data.personal import check_anonymous
from sqnet.driver.scaling import describe_pixels
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import KINDS, Values
from sqnet.graph.quantised import QuantGraph
from sqnet.support.progress import log

_MEANING = {"classes": "one class", "multilabel": "several labels", "values": "values"}


def prepare(
    model: Model,
    data: Any = None,
    *,
    kind: str | None = None,
    labels: Sequence[str] | None = None,
    positive: classes.Positive = None,
    groups: Any = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> tuple[Model, Dataset | None]:
    """The model as its design is to keep it, and ``data`` as that model reads it.

    The model gets its kind of output, from ``kind`` or else from itself and the data's labels; the
    names ``labels``; and the columns and input scale of ``data``. ``data`` defaults to a bundled
    model's own. Only a model that came quantised may have none, and then gets no `Dataset`.
    ``positive`` and ``groups`` are `load`'s, and concern only the `Dataset`.
    """
    check_anonymous(model.reader)
    if kind is not None:
        model = _with_kind(model, kind)
    sure = _is_sure(model)
    data = model.info.data if data is None else data
    if data is None:
        if not isinstance(model.graph, QuantGraph):
            raise InputError("this model needs --data: samples like its inputs, to calibrate on")
        model = model if kind else _settled(model, (), sure)
        reader = pixels.with_options(model.reader, reading, model)
        if _takes_pictures(model) and pixels.shown_by_model(model):
            reader = pixels.for_files(reader, model)
        return _with_labels(replace(model, reader=reader), labels), None

    # Names that suit the model as it is help to find the data's labels.
    if labels is not None and len(labels) == model.graph.class_count:
        model = _with_labels(model, labels)
    read = partial(load, data, positive=positive, groups=groups, seed=seed, **reading)
    dataset = read(model=model)
    settled = _with_labels(model if kind else _settled(model, dataset.suits, sure), labels)
    if settled is not model:
        dataset = read(model=settled)
    return _remembered(settled, dataset), dataset


def _settled(model: Model, suits: Sequence[str], sure: bool) -> Model:
    """``model`` with the kind of output that it and labels which ``suits`` those kinds show."""
    own = model.graph.kind.name
    if sure:
        # Any labels may lie beside an autoencoder's samples, and the classes of whole images
        # beside a segmentation's.
        unrelated = own == "values" and suits[:1] == ("classes",)
        graded = own != "multilabel" and "grades" in suits
        if suits and own not in suits and not (unrelated or graded):
            raise InputError(
                f"the model seems to give {_MEANING[own]} for each sample, but the data's labels "
                f"are {_MEANING.get(suits[0], suits[0])}; say which holds with "
                "--output classes, multilabel or values (in train, --kind)"
            )
        kind, source = own, "the model"
    elif "grades" in suits:
        raise InputError(
            "the model has one output and the data's labels are a few whole numbers, which may "
            "be classes or values; say which with --output classes or values (in train, --kind)"
        )
    elif own in suits or (own == "values" and truth.reconstructs(model)):
        kind, source = own, "the model and the data's labels" if own in suits else "the model"
    elif suits:
        kind, source = suits[0], "the data's labels"
    else:
        kind, source = own, "the model alone; --output chooses another"
    log.info("output: %s, from %s", kind, source)
    return _with_kind(model, kind)


def _is_sure(model: Model) -> bool:
    """Of a bare vector, an importer can only guess what it means."""
    stated = model.info.output or model.softmax or model.reader.classes or classes.has_names(model)
    return bool(stated) or model.graph.output_shape.pixels > 1


def _with_kind(model: Model, name: str) -> Model:
    if name not in KINDS:
        raise InputError(f"the kind of output is one of {', '.join(KINDS)}, not {name!r}")
    if name == model.graph.kind.name:
        return model
    if name == "multilabel" and model.softmax:
        raise InputError("the model ends in a softmax, so it cannot give several labels")
    graph = replace(model.graph, kind=KINDS[name])
    labels = tuple(map(str, range(graph.class_count)))
    if classes.has_names(model) and len(model.labels) == graph.class_count:
        labels = model.labels
    elif isinstance(graph.kind, Values):
        labels = ()
    reader = replace(model.reader, classes={})
    return replace(model, graph=graph, labels=labels, positive=None, reader=reader)


def _with_labels(model: Model, labels: Sequence[str] | None) -> Model:
    """``labels`` name the outputs in order. They may rename classes, but never move one."""
    if labels is None or tuple(labels) == model.labels:
        return model
    labels = tuple(map(str, labels))
    if len({label.casefold() for label in labels}) != len(labels) or not all(labels):
        raise InputError(f"--labels must be distinct and not empty: {','.join(labels)!r}")
    renamed = replace(model, labels=labels)
    if not classes.has_names(model) and not model.reader.classes:
        return renamed
    if classes.moved(model, labels):
        raise InputError(
            f"--labels {','.join(labels)} is in another order than the model's own outputs, "
            f"{','.join(model.labels)}; name them in that order"
        )
    # Data that goes by the old names still reads.
    known = {label: i for i, label in enumerate(model.labels)} | dict(model.reader.classes)
    return replace(renamed, reader=replace(model.reader, classes=known))


def _takes_pictures(model: Model) -> bool:
    height, width, channels = model.graph.input_shape
    return min(height, width) > 1 and channels in (1, 3)


def _remembered(model: Model, dataset: Dataset) -> Model:
    """``model`` with all that ``dataset`` shows of how it is fed."""
    source = dataset.source
    if dataset.reader.kind is None and _takes_pictures(model) and isinstance(source, Arrays):
        dataset = replace(dataset, reader=pixels.for_arrays(dataset.reader, source.x, model))
        if dataset.reader.kind:
            log.info("input: %s, as in the data", describe_pixels(dataset.reader))
    labels = model.labels if classes.has_names(model) else dataset.labels
    return replace(model, reader=dataset.lasting_reader, labels=labels)
