"""What the caller asked for, and the steps that follow from it for every kind of data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqnet.data import classes, splitting
from sqnet.data.dataset import READER_VERSION, Dataset, Samples
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.support.progress import log


@dataclass(frozen=True)
class Targets:
    """The fields of a `Dataset` that do not depend on its samples."""

    y: np.ndarray | None = None
    labels: tuple[str, ...] = ()
    positive: int | None = None
    splits: Mapping[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None
    unlabelled: str = Dataset.unlabelled
    #: The output for each of the data's classes, which holds when labels merge or are renamed.
    outputs: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The options of `sqnet.data.loading.load`."""

    model: Model | None = None
    label: str | int | None = None
    positive: classes.Positive = None
    groups: Any = None
    size: int | tuple[int, ...] | None = None
    window: tuple[float, float] | None = None
    seed: int = 0
    #: Whether classes and splits are wanted; to predict, they are not.
    labelled: bool = True

    def __post_init__(self) -> None:
        if self.window is not None and not (
            len(self.window) == 2 and np.isfinite(self.window).all() and self.window[1] > 0
        ):
            raise InputError(f"a window is a level and a width above zero, not {self.window}")
        if self.reader and self.reader.get("version") != READER_VERSION:
            raise InputError("the model's description of its data is from another version of sqnet")

    @property
    def reader(self) -> Mapping[str, Any]:
        return self.model.reader if self.model else {}

    def targets(
        self,
        values: Any,
        *,
        shares: Mapping[str, float],
        names: Sequence[str] | None = None,
        splits: Mapping[str, np.ndarray] | None = None,
        groups: Any = None,
        indices: bool = False,
        default: int | None = None,
    ) -> Targets:
        """Classes and splits from each sample's class, or with ``names`` its index in them.

        ``splits`` are the data's own, and ``default`` is its own positive class. With
        ``indices``, classes that are numbers stand for a model's outputs.
        """
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1]
        bare = Targets(splits=splits or {}, groups=groups)
        if self.model:
            bare = replace(
                bare, labels=self.model.labels, positive=classes.model_positive(self.model)
            )
        if values is None or not self.labelled:
            return bare
        y, found = (values, names) if names else classes.distinct(values)
        wanted = self.positive
        if (
            wanted is None
            and default is not None
            and not (self.model and self.model.positive is not None)
        ):
            wanted = found[default]
        if not self.model:
            return self._for_training(bare, y, found, wanted, shares, keep_order=bool(names))
        # Numbers in arrays are indices, and a list of names is in their order.
        indices = bool(names) or (indices and values.dtype.kind not in "US")
        try:
            outputs = classes.match(found, self.model, self.positive, indices=indices)
        except InputError as error:
            # Calibration needs no classes, so only those who do need them fail.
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
        splits = bare.splits or splitting.stratified(y, bare.groups, shares, self.seed)
        log.info(
            "split: %s%s",
            ", ".join(f"{name} {len(rows)}" for name, rows in splits.items()),
            "" if bare.groups is None else f" ({bare.groups.max() + 1} groups)",
        )
        known = dict(zip(found, outputs, strict=True))
        return Targets(y, labels, positive, splits, bare.groups, outputs=known)

    def dataset(
        self, source: Samples, targets: Targets, reader: Mapping[str, Any], **more: Any
    ) -> Dataset:
        """``reader`` describes the data where no model does so already."""
        fields = dict(vars(targets))
        reader = {"version": READER_VERSION, **reader, "classes": fields.pop("outputs")}
        if self.model and self.labelled and (stored := self.model.info.split):
            fields["splits"] = splitting.recall(stored, source.keys, targets.splits)
        return Dataset(source, reader=self.reader or reader, **fields, **more)
