"""Class names: their order, which is positive, and how they meet a model's labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sqnet.driver.columns import spell
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model

MAX_CLASSES = 1000
_NEGATIVE = {
    *("0", "-1", "no", "false", "negative", "neg", "absent", "absence", "none"),
    *("normal", "benign", "healthy", "control", "controls", "nofinding", "nodisease"),
}
_NEGATIONS = ("no", "non", "not", "without")
#: Initials that are clear only as a pair, the negative first.
_PAIRS = (["b", "m"], ["n", "y"], ["n", "p"], ["f", "t"])

Positive = str | int | Sequence[str | int] | None


def listed(names: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def distinct(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each value's index in the sorted class names. Case does not tell classes apart."""
    values = _one_each(np.asarray(values))
    found, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"the labels take {len(found)} values, past the limit of {MAX_CLASSES} classes"
        )
    spelling = {spell(found[i]).casefold(): spell(found[i]) for i in counts.argsort(kind="stable")}
    order = sorted(spelling, key=lambda s: (int(s) if _is_whole(s) else np.inf, s))
    places = np.array([order.index(spell(value).casefold()) for value in found])
    return places[index], [spelling[key] for key in order]


def infer_positive(names: Sequence[str]) -> int | None:
    """Of two classes, the one whose partner is unmistakably the absence of disease."""
    if len(names) != 2:
        return None
    plain = [re.sub(r"(?!^-\d)[\W_]", "", name.casefold()) for name in names]
    if sorted(plain) == ["-1", "0"]:
        return None
    found = [
        i
        for i, (other, name) in enumerate((plain[::-1], plain))
        if other in _NEGATIVE
        or other in [no + name for no in _NEGATIONS]
        or [other, name] in _PAIRS
    ]
    return found[0] if len(found) == 1 else None


def chosen(names: Sequence[str], positive: Positive) -> list[int]:
    """The classes that ``positive`` names: one, a list, or several separated by commas."""
    if positive is None:
        return []
    folded = [name.casefold() for name in names]
    if isinstance(positive, str):
        positive = [positive] if spell(positive).casefold() in folded else positive.split(",")
    wanted = [spell(name) for name in np.ravel(positive)]
    if unknown := [name for name in wanted if name.casefold() not in folded]:
        raise InputError(
            f"--positive {listed(unknown)}: the classes are {listed([*dict.fromkeys(names)])}"
        )
    return sorted({folded.index(name.casefold()) for name in wanted})


def arrange(
    names: Sequence[str], positive: Positive, *, keep_order: bool
) -> tuple[list[int], tuple[str, ...], int | None]:
    """For a new model: the output of each of ``names``, the labels, and the positive output.

    Several positive classes merge into one, and the rest into another. Of two named classes the
    positive comes second, so that a single score is its probability.
    """
    picked = chosen(names, positive)
    if len(picked) == len(names):
        raise InputError(f"--positive leaves no negative class among {listed(names)}")
    index = picked[0] if picked else infer_positive(names)
    swap = len(names) == 2 and index == 0 and not (keep_order or all(map(_is_whole, names)))
    if len(picked) < 2 and not swap:
        return list(range(len(names))), tuple(names), index
    outputs = [int(i in picked or i == index) for i in range(len(names))]
    sides = ([n for n, out in zip(names, outputs, strict=True) if out == i] for i in (0, 1))
    return outputs, tuple("+".join(side) for side in sides), 1


def model_positive(model: Model) -> int | None:
    return infer_positive(model.labels) if model.positive is None else model.positive


def match(names: Sequence[str], model: Model, positive: Positive, *, indices: bool) -> list[int]:
    """The model's output for each of ``names``.

    With ``indices``, the data numbers its classes as a model would: ``names`` are either those
    numbers or listed in their order.
    """
    labels = model.labels
    known = _known(model)
    found = [_find(name.casefold(), known) for name in names]
    guessed = [i for name, i in zip(names, found, strict=True) if name.casefold() not in known]
    # An initial may not join two classes, as B would benign and borderline.
    found = [None if i in guessed and found.count(i) > 1 else i for i in found]
    if None not in found:
        return [i for i in found if i is not None]

    target = model_positive(model)
    if positive in labels and positive not in names:
        positive = None  # it names an output, and so says nothing of the data
    if positive is not None and len(labels) == 2 and target is not None:
        picked = chosen(names, positive)
        return [target if i in picked else 1 - target for i in range(len(names))]

    unnamed = not has_names(model)
    if unnamed and indices and len(names) == len(labels) and not any(map(_is_whole, names)):
        return list(range(len(labels)))
    numbered = all(_is_whole(label) for label in labels)
    if not numbered and all(_is_whole(n) and 0 <= int(n) < len(labels) for n in names):
        # In a table 1 may as well mean "has the disease" as "the second output".
        if indices or len(labels) > 2 or target != 0:
            return [int(name) for name in names]
        raise InputError(
            f"the data's classes are {listed(names)}, and either could mean {labels[0]!r}; "
            f"give --positive with the one that does"
        )

    strangers = [name for name, i in zip(names, found, strict=True) if i is None]
    advice = "use the model's names in the data"
    if unnamed:
        advice = "name the model's outputs, in order, with generate --labels"
    if len(labels) == 2 and target is not None:
        advice += f", or give --positive with the classes that count as {labels[target]!r}"
    raise InputError(
        f"the data has the classes {listed(strangers)}, but the model's are {listed(labels)}; "
        + advice
    )


def has_names(model: Model) -> bool:
    """Whether its outputs are called anything but 0, 1, 2..."""
    return list(model.labels) != [str(i) for i in range(len(model.labels))]


def moved(model: Model, labels: Sequence[str]) -> bool:
    """Whether ``labels`` give one of the model's outputs a name that belongs to another."""
    known = _known(model)
    places = [_find(spell(label).casefold(), known) for label in labels]
    # New names may well begin alike, so an initial counts only if all of them are recognised.
    if None in places:
        places = [known.get(spell(label).casefold()) for label in labels]
    if any(place not in (None, i) for i, place in enumerate(places)):
        return True
    if None not in places or not has_names(model):
        return False
    positives = {model_positive(model), infer_positive(labels)}
    return positives == {0, 1}


def _known(model: Model) -> dict[str, int]:
    """The output for each name that data may use. The labels that `predict` says come first."""
    known = {name.casefold(): i for name, i in model.reader.classes.items()}
    return known | {spell(label).casefold(): i for i, label in enumerate(model.labels)}


def _one_each(y: np.ndarray) -> np.ndarray:
    """A class for each sample, from a column or from one-hot rows."""
    if y.size > len(y):
        if y.ndim > 2 or not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            raise InputError(f"labels of the shape {y.shape} are not one class for each sample")
        return y.argmax(axis=1)
    y = y.ravel()
    if y.dtype.kind == "f" and len(bad := np.flatnonzero(~np.isfinite(y) | (y != y.round()))):
        raise InputError(f"y[{bad[0]}] is {y[bad[0]]}, which is not a class")
    return y.astype(np.int64) if y.dtype.kind == "b" else y


def _find(name: str, known: dict[str, int]) -> int | None:
    """The class called ``name``, or the only one that an initial such as B can stand for."""
    if name in known:
        return known[name]
    found = {i for k, i in known.items() if name[:1].isalpha() and (k[:1] == name or name[:1] == k)}
    return found.pop() if len(found) == 1 else None


def _is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+", text))
