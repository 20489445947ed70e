"""``sqnet.train``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.loading import BUNDLED, load
from sqnet.data.options import Reading
from sqnet.data.preparing import prepare
from sqnet.data.splitting import IMAGE_SHARES, TABLE_SHARES, apart, recall, stratified
from sqnet.golden.comparison import relative_error
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import Values
from sqnet.graph.quantised import QuantGraph
from sqnet.importer.export import to_onnx
from sqnet.importer.loading import load_model
from sqnet.running import run_float
from sqnet.support.output import PathLike, check_file, write_file
from sqnet.training import tuning
from sqnet.training.architectures import ARCHITECTURES
from sqnet.training.checkpoints import Checkpoints
from sqnet.training.methods import Method


def train(
    architecture: Any,
    output: PathLike | None = None,
    *,
    data: Any = None,
    kind: str | None = None,
    positive: Any = None,
    groups: Any = None,
    size: int | tuple[int, ...] | None = None,
    seed: int = 0,
    search: Mapping[str, Sequence[Any]] | None = None,
    cv: tuple[int, int] | None = None,
    **options: Any,
) -> Model:
    """Train a network on the training split of ``data``, and write it to ``output`` as ONNX.

    ``architecture`` is one of `ARCHITECTURES`, or any model that `load_model` takes, which is then
    fine-tuned for its own ``kind`` of output.
    ``options`` are ``recipe`` ("default" or "paper"), the fields of
    `Recipe` and of `Widths`, and for an MLP ``hidden``, ``activation`` and ``lean``.
    They also take those of `sqnet.data.options.Reading`, such as ``label``.

    ``cv`` is (repeats, folds) of cross-validation within the training split, and ``search`` gives
    values of options to choose among by it. Both are reported in ``Model.info["search"]``.

    An interrupted run resumes from a checkpoint beside ``output`` when it is repeated.
    """
    options = {name: value for name, value in options.items() if value is not None}
    reading: Any = {name: options.pop(name) for name in Reading.__optional_keys__ & options.keys()}
    start = _start(architecture)
    if both := sorted(options.keys() & (search or {}).keys()):
        raise InputError(f"{both[0]} is both given and searched")
    points = tuning.grid(search or {})
    methods = [Method.of(start, options | point) for point in points]
    if output is not None and (Path(output).suffix.lower() != ".onnx" or Path(output).is_dir()):
        raise InputError(f"the model is written as one file ending in .onnx, not as {output}")
    if output is not None:
        check_file(output, "model")
    if isinstance(start, Model) and (search or cv):
        raise InputError("a trained model has seen the rows that cross-validation would hold out")

    if data is None and isinstance(start, Model):
        data = start.info.data
    if data is None:
        raise InputError("training needs --data: wbc, phantom, a table, an .npz, a folder or a zip")
    reading |= {"positive": positive, "groups": groups, "seed": seed}
    if isinstance(start, str):
        if kind not in (None, "classes"):
            raise InputError(f"{start} learns one class for each sample, not {kind}")
        dataset = load(data, size=size, **reading)
    else:
        start, prepared = prepare(start, data, kind=kind, **reading)
        assert prepared
        dataset, methods = prepared, [replace(method, start=start) for method in methods]
    dataset = _with_training_split(dataset, start, seed)

    info: dict[str, Any] = {"data": data if isinstance(data, str) and data in BUNDLED else None}
    best = 0
    if search or cv:
        scores = tuning.cross_validate(methods, dataset, cv := cv or tuning.DEFAULT_CV, seed)
        best = int(scores.mean(axis=1).argmax())
        results = [
            {"options": point, "accuracy": float(row.mean()), "deviation": float(row.std(ddof=1))}
            for point, row in zip(points, scores, strict=True)
        ]
        info["search"] = {"repeats": cv[0], "folds": cv[1], "points": results, "best": best}

    checkpoints = None if output is None else Checkpoints(Path(output).parent)
    model = methods[best].train(dataset, seed, checkpoints)
    info |= _figures(model, dataset)
    model = replace(model, info=replace(model.info, **info))
    if output is not None and checkpoints:
        write_file(output, to_onnx(model))
        checkpoints.discard()
    return model


def summary(model: Model, output: PathLike) -> dict[str, Any]:
    """What ``sqnet train --json`` prints."""
    graph, info = model.graph, model.info
    return {
        "model": str(output),
        "labels": model.labels,
        "positive": None if model.positive is None else model.labels[model.positive],
        "parameters": sum(map(graph.parameters, graph.nodes)),
        "macs": sum(map(graph.macs, graph.nodes)),
        "output": graph.kind.name,
        "synthetic": info.synthetic,
        "samples": (info.split or {})["counts"],
        "thresholds": (info.training or {}).get("thresholds"),
        "accuracy": info.accuracy,
        "error": info.error,
        "formats": info.formats,
        "search": info.search,
    }


def _start(architecture: Any) -> str | Model:
    if isinstance(architecture, str):
        if architecture in ARCHITECTURES:
            return architecture
        if architecture != "wbc" and not Path(architecture).suffix:
            raise InputError(
                f"{architecture!r} is no architecture: give {', '.join(ARCHITECTURES)}, "
                "or an ONNX file to fine-tune"
            )
    model = load_model(architecture)
    if isinstance(model.graph, QuantGraph):
        raise InputError(
            "the model came quantised, and training would change the grids on which its accuracy "
            "was measured; generate it as it is, or fine-tune its float form"
        )
    return model


def _figures(model: Model, dataset: Dataset) -> dict[str, Any]:
    """On validation samples if there are any, in the arithmetic that the model was trained in."""
    figures: dict[str, Any] = {"accuracy": None, "error": None}
    if not dataset.has_truth:
        return figures
    rows = dataset.rows(split := dataset.first_split("val", "train"))
    run = (tuning.in_fixed_point if model.info.formats else run_float)(model, dataset, rows)
    y = dataset.truth(rows)
    if not isinstance(model.graph.kind, Values):
        return figures | {"accuracy": {split: float(np.mean(run.decisions == y))}}
    if dataset.target == "masks":
        return figures  # which sqnet evaluate scores by Dice
    return figures | {"error": {split: relative_error(y, run.scores)}}


def _with_training_split(dataset: Dataset, start: str | Model, seed: int) -> Dataset:
    """What a model is known to have seen is never held out."""
    shares = IMAGE_SHARES if dataset.shape.pixels > 1 else TABLE_SHARES
    own = dataset.splits if dataset.brought is None else dataset.brought
    splits = own or stratified(dataset.strata, dataset.groups, shares, seed)
    if isinstance(start, Model) and start.info.split:
        splits = recall(start.info.split, dataset.source.keys, splits) or splits
    if "train" not in splits:
        raise InputError(f"the data has no train split, only {', '.join(splits)}")
    return replace(dataset, splits=apart(splits, dataset.groups))
