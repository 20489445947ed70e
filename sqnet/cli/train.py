"""``sqnet train``."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from sqnet.cli.common import Data, Json, Seed, show, table
from sqnet.cli.reading import reads_data
from sqnet.graph.errors import InputError


def _option(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False)


Positive = Annotated[str | None, _option("The disease's class, or several to merge.", "CLASS")]
Groups = Annotated[
    str | None, _option("Patients, kept in one split: a column, or a pattern or table for paths.")
]
Size = Annotated[str | None, _option("Resize images to this (default 128).", "N|HxW|HxWxC")]


@reads_data
def command(
    context: typer.Context,
    architecture: Annotated[
        str,
        typer.Argument(
            metavar="ARCH",
            help="mlp, faa-cnn, faa-cnn-no-fusion, faa-cnn-no-attention, base-cnn or threshold; "
            "or an ONNX file, to fine-tune it in fixed point.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    data: Data = None,
    kind: Annotated[
        str | None, _option("What a model to fine-tune gives.", "classes|multilabel|values")
    ] = None,
    positive: Positive = None,
    groups: Groups = None,
    size: Size = None,
    seed: Seed = 0,
    hidden: Annotated[
        str | None, _option("mlp: widths of the hidden layers (default 5), or none.", "N,N")
    ] = None,
    activation: Annotated[str | None, _option("mlp: sqish (default), logsqnl or relu.")] = None,
    lean: Annotated[
        bool,
        typer.Option("--lean", help="mlp: few, tiny weights, for generate --weights constant."),
    ] = False,
    area_cost: Annotated[
        float | None, _option("With --lean or a model: more gives less hardware.")
    ] = None,
    recipe: Annotated[
        str | None, _option("default or paper. The options below change it.", "NAME")
    ] = None,
    epochs: Annotated[int | None, _option("Passes over the training split.")] = None,
    batch_size: Annotated[int | None, _option("Samples per step.")] = None,
    learning_rate: Annotated[float | None, _option("The highest learning rate.")] = None,
    optimiser: Annotated[str | None, _option("adam, sgd or soap.")] = None,
    momentum: Annotated[float | None, _option("From 0 to below 1.")] = None,
    loss: Annotated[str | None, _option("cross-entropy or squared.")] = None,
    l2: Annotated[float | None, _option("Penalty on squared weights, against summed loss.")] = None,
    weight_decay: Annotated[float | None, _option("Decoupled weight decay.")] = None,
    dropout: Annotated[float | None, _option("Share of the last layer's inputs dropped.")] = None,
    noise: Annotated[float | None, _option("Deviation of noise added to the inputs.")] = None,
    smoothing: Annotated[float | None, _option("Label smoothing.")] = None,
    jitter: Annotated[
        float | None, _option("Flip images, and vary their brightness by this share.")
    ] = None,
    cropped: Annotated[float | None, _option("CNNs: share of the epochs that see crops.")] = None,
    weight_bits: Annotated[int | None, _option("Fine-tune for weights of this length.")] = None,
    act_bits: Annotated[int | None, _option("Fine-tune for activations of this length.")] = None,
    input_bits: Annotated[int | None, _option("Fine-tune for inputs of this length.")] = None,
    formats: Annotated[str | None, _option("Fine-tune for these formats.", "paper|FILE")] = None,
    distil: Annotated[
        bool | None,
        _option("Fine-tune towards the model's float answers (default, given word lengths)."),
    ] = None,
    cv: Annotated[
        str | None,
        _option("Cross-validate in the training split, as 3x5 (repeats x folds) or 5.", "RxK"),
    ] = None,
    search: Annotated[
        list[str] | None,
        _option("Choose by cross-validation, as l2=1,5 or hidden=5,8x4. Repeatable.", "OPTION=A,B"),
    ] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Train a network and write it as ONNX. Repeat an interrupted command to resume it."""
    from sqnet.api.train import summary, train
    from sqnet.training.methods import OPTIONS

    options = {name: value for name, value in context.params.items() if name in OPTIONS}
    options |= {"lean": lean or None, "hidden": None if hidden is None else _hidden(hidden)}
    model = train(
        architecture,
        output,
        data=data,
        kind=kind,
        positive=positive,
        groups=groups,
        size=image_size(size),
        seed=seed,
        search=_search(search or []),
        cv=None if cv is None else _cv(cv),
        **options,
        **reading,
    )
    facts = summary(model, output)
    show(as_json, facts, _text(facts))


def _numbers(text: str, option: str, example: str, most: int | None = None) -> tuple[int, ...]:
    parts = re.split("[,x×]", text.lower())
    too_many = most is not None and len(parts) > most
    if too_many or not all(re.fullmatch(r"\s*[0-9]{1,12}\s*", part) for part in parts):
        raise InputError(f"{option} takes whole numbers, as in {example}, not {text!r}")
    return tuple(map(int, parts))


def _hidden(text: str) -> tuple[int, ...]:
    return () if text.lower() in ("none", "0") else _numbers(text, "--hidden", "5 or 16,8")


def image_size(text: str | None) -> int | tuple[int, ...] | None:
    if text is None:
        return None
    sides = _numbers(text, "--size", "64, 96x128 or 96x128x3", 3)
    return sides if len(sides) > 1 else sides[0]


def _cv(text: str) -> tuple[int, int]:
    counts = _numbers(text, "--cv", "3x5 or 5", 2)
    return (counts[0], counts[1]) if len(counts) == 2 else (1, counts[0])


def _search(entries: list[str]) -> dict[str, list[Any]]:
    search: dict[str, list[Any]] = {}
    for entry in entries:
        name, _, values = entry.partition("=")
        if not values:
            raise InputError(f"--search takes OPTION=A,B, as in l2=1,5, not {entry!r}")
        name = name.strip().replace("-", "_")
        read = _hidden if name == "hidden" else _value
        search.setdefault(name, []).extend(read(value.strip()) for value in values.split(","))
    return search


def _value(text: str) -> int | float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number


def _text(summary: dict[str, Any]) -> str:
    lines = []
    if search := summary["search"]:
        rows = [
            (
                ", ".join(f"{k}={v}" for k, v in point["options"].items()) or "as given",
                f"{point['accuracy']:.2%} ± {point['deviation']:.2%}",
                "chosen" if i == search["best"] and len(search["points"]) > 1 else "",
            )
            for i, point in enumerate(search["points"])
        ]
        title = f"Fixed-point accuracy, {search['repeats']}×{search['folds']}-fold"
        lines += [table(("Options", title, ""), rows), ""]
    if summary["output"] == "classes":
        lines.append(f"Classes: {', '.join(summary['labels'])}")
        lines.append(f"Positive class: {summary['positive'] or 'not known; --positive names it'}")
    lines.append(f"Size: {summary['parameters']:,} parameters, {summary['macs']:,} MACs per sample")
    if found := summary["thresholds"]:
        side = "more" if found["positive_above"] else "no more"
        lines.append(
            f"Rule: positive when {side} than {found['share']:.0%} of the pixels "
            f"are brighter than {found['pixel']:.4f}"
        )
    arithmetic = "fixed point" if summary["formats"] else "float"
    for title, figures in (("Accuracy", summary["accuracy"]), ("Relative error", summary["error"])):
        lines += [
            f"{title} in {arithmetic}: {split} {value:.2%} of {summary['samples'][split]:,}"
            for split, value in (figures or {}).items()
        ]
    if summary["synthetic"]:
        lines.append("Trained on synthetic data only.")
    lines.append(f"Wrote {summary['model']}. The test split is left for sqnet evaluate.")
    return "\n".join(lines)
