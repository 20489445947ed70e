"""``sqnet.train``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqnet.data.dataset import Dataset
from sqnet.data.loading import BUNDLED, load
from sqnet.data.options import Reading
from sqnet.data.personal import check_anonymous
from sqnet.data.splitting import IMAGE_SHARES, TABLE_SHARES, apart, recall, stratified
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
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
    fine-tuned in fixed point. ``options`` are ``recipe`` ("default" or "paper"), the fields of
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
    reading |= {"positive": positive, "groups": groups, "size": size}
    dataset = _read(data, start, seed, reading)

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
    info["accuracy"] = _accuracy(model, dataset)
    model = replace(model, info=replace(model.info, **info))
    if output is not None and checkpoints:
        write_file(output, to_onnx(model))
        checkpoints.discard()
    return model


def _start(architecture: Any) -> str | Model:
    if isinstance(architecture, str):
        if architecture in ARCHITECTURES:
            return architecture
        if architecture != "wbc" and not Path(architecture).suffix:
            raise InputError(
                f"{architecture!r} is no architecture: give {', '.join(ARCHITECTURES)}, "
                "or an ONNX file to fine-tune"
            )
    return load_model(architecture)


def _accuracy(model: Model, dataset: Dataset) -> dict[str, float]:
    """On validation samples if there are any, in the arithmetic that the model was trained in."""
    rows = dataset.rows(split := dataset.first_split("val", "train"))
    if "formats" in model.info:
        return {split: tuning.fixed_accuracy(model, dataset, rows)}
    return {
        split: float((run_float(model, dataset, rows).decisions == dataset.truth()[rows]).mean())
    }


def _read(data: Any, start: str | Model, seed: int, reading: dict[str, Any]) -> Dataset:
    """``data``, with a training split. What a model has already seen is never held out."""
    if isinstance(start, str):
        dataset = load(data, seed=seed, **reading)
    else:
        check_anonymous(start.reader)
        dataset = load(data, model=start, seed=seed, **reading)
    shares = IMAGE_SHARES if dataset.shape.pixels > 1 else TABLE_SHARES
    own = dataset.splits if dataset.brought is None else dataset.brought
    splits = own or stratified(dataset.strata, dataset.groups, shares, seed)
    if isinstance(start, Model) and start.info.split:
        splits = recall(start.info.split, dataset.source.keys, splits) or splits
    if "train" not in splits:
        raise InputError(f"the data has no train split, only {', '.join(splits)}")
    return replace(dataset, splits=apart(splits, dataset.groups))
