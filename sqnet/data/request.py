"""What the caller asked for, and the steps that follow from it for every kind of data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sqnet.data import classes, pixels, splitting, truth
from sqnet.data.dataset import Dataset, Samples, Target
from sqnet.data.options import Reading
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.reader import Reader
from sqnet.support.progress import log

_IMPORTED = "sqnet did not train this model, so cannot tell if it has seen these samples."
_OTHER_DATA = (
    "This is not the data set that the model was trained on. If it shares samples with that "
    "set, these figures are no test."
)
_INHERITED = "The model was first trained on other data, which may have held these samples."


@dataclass(frozen=True)
class Targets:
    """The fields of a `Dataset` that do not depend on its samples."""

    y: np.ndarray | None = None
    labels: tuple[str, ...] = ()
    positive: int | None = None
    splits: Mapping[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None
    unlabelled: str = Dataset.unlabelled
    target: Target = "classes"
    suits: tuple[str, ...] = ()
    #: The output for each of the data's classes, which holds when labels merge or are renamed.
    outputs: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The options of `sqnet.data.loading.load`."""

    model: Model | None = None
    reading: Reading = field(default_factory=Reading)
    positive: classes.Positive = None
    groups: Any = None
    size: int | tuple[int, ...] | None = None
    seed: int = 0
    #: Whether classes and splits are wanted; to predict, they are not.
    labelled: bool = True

    def __post_init__(self) -> None:
        if unknown := sorted(self.reading.keys() - Reading.__optional_keys__):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")

    @cached_property
    def reader(self) -> Reader:
        """The model's, as the options change it."""
        own = self.model.reader if self.model else Reader()
        if self.reading.get("any_scale"):
            own = replace(own, spread=None, any_scale=True)
        return pixels.with_options(own, self.reading, self.model)

    @property
    def wants_classes(self) -> bool:
        return self.model is None or isinstance(self.model.graph.kind, Classes)

    def targets(
        self,
        values: np.ndarray | None,
        *,
        shares: Mapping[str, float],
        names: Sequence[str] | None = None,
        splits: Mapping[str, np.ndarray] | None = None,
        groups: Any = None,
        indices: bool = False,
        default: int | None = None,
    ) -> Targets:
        """Labels and splits from each sample's label, or with ``names`` its index in them.

        ``splits`` are the data's own, and ``default`` is its own positive class. With
        ``indices``, classes that are numbers stand for a model's outputs.
        """
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1]
        bare, model = Targets(splits=splits or {}, groups=groups), self.model
        if model:
            positive = classes.model_positive(model) if self.wants_classes else None
            bare = replace(bare, labels=model.labels, positive=positive)
        if values is None or not self.labelled:
            return bare
        wanted = self.positive
        if wanted is None and names and default is not None:
            wanted = None if model and model.positive is not None else names[default]
        if not model:
            y, found = (values, names) if names else classes.distinct(values)
            return self._for_training(bare, y, found, wanted, shares, keep_order=bool(names))
        bare = replace(bare, suits=("classes",) if names else truth.kinds_of(values, model))
        # Calibration needs no labels, so labels that do not suit fail only those who ask for them.
        try:
            match model.graph.kind:
                case MultiLabel():
                    return replace(bare, y=truth.several_labels(values, model), target="labels")
                case Values():
                    y, masks = truth.values(values, model)
                    return replace(bare, y=y, target="masks" if masks else "values")
            y, found = (values, names) if names else classes.distinct(values)
            # Numbers in arrays are indices, and a list of names is in their order.
            indices = bool(names) or (indices and values.dtype.kind not in "US")
            outputs = classes.match(found, model, self.positive, indices=indices)
        except InputError as error:
            return replace(bare, unlabelled=str(error))
        pairs = [(name, bare.labels[i]) for name, i in zip(found, outputs, strict=True)]
        if renamed := [f"{name} as {label}" for name, label in pairs if name != label]:
            log.info("classes: took %s", ", ".join(renamed))
        # The positive class may go by the data's name or by the model's.
        either = [*outputs, *range(len(bare.labels))]
        picked = {either[i] for i in classes.chosen([*found, *bare.labels], wanted)}
        if len(picked) > 1:
            raise InputError("the model keeps the --positive classes apart; name one of them")
        return replace(bare, y=np.array(outputs)[y], positive=min(picked, default=bare.positive))

    def _for_training(
        self,
        bare: Targets,
        y: np.ndarray,
        found: Sequence[str],
        wanted: classes.Positive,
        shares: Mapping[str, float],
        *,
        keep_order: bool,
    ) -> Targets:
        if len(found) < 2:
            raise InputError(f"every sample is of the class {found[0]!r}; two classes are needed")
        outputs, labels, positive = classes.arrange(found, wanted, keep_order=keep_order)
        y = np.array(outputs)[y]
        counts = zip(labels, np.bincount(y, minlength=len(labels)), strict=True)
        log.info(
            "classes: %s; positive: %s",
            ", ".join(f"{label} ({count})" for label, count in counts),
            "not known" if positive is None else labels[positive],
        )
        splits = splitting.apart(bare.splits, bare.groups) or splitting.stratified(
            y, bare.groups, shares, self.seed
        )
        log.info(
            "split: %s%s",
            ", ".join(f"{name} {len(rows)}" for name, rows in splits.items()),
            "" if bare.groups is None else f" ({bare.groups.max() + 1} groups)",
        )
        known = dict(zip(found, outputs, strict=True))
        return Targets(y, labels, positive, splits, bare.groups, outputs=known)

    def dataset(self, source: Samples, targets: Targets, reader: Reader, **more: Any) -> Dataset:
        fields = dict(vars(targets))
        outputs = fields.pop("outputs")
        if self.model is None:
            return Dataset(source, reader=replace(reader, classes=outputs), **fields, **more)
        model = self.model
        if self.labelled:
            fields |= _recalled(model, source, targets)
        # Classes beside an autoencoder's samples are not its target, but maps that misfit were.
        unmatched = targets.y is None and targets.suits[:1] != ("values",)
        if isinstance(model.graph.kind, Values) and unmatched and truth.reconstructs(model):
            fields |= {"target": "inputs", "reconstructed_by": model}
        return Dataset(source, reader=reader, **fields, **more)


def _recalled(model: Model, source: Samples, targets: Targets) -> dict[str, Any]:
    """The split that the model was trained with, or why its figures may be no test."""
    stored = model.info.split
    if not stored:
        return {"caveat": _IMPORTED}
    splits = splitting.recall(stored, source.keys, targets.splits)
    if splits is None:
        return {"caveat": _OTHER_DATA}
    if len(source) > sum(stored.get("counts", {}).values()):
        splits = splitting.apart(splits, targets.groups)  # new samples may be of old patients
    caveat = _INHERITED if stored.get("inherited") else None
    return {"splits": splits, "brought": targets.splits, "caveat": caveat}
