"""``sqnet.reproduce``: both papers' experiments, with their figures beside ours."""

import json
import os
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import jinja2
import numpy as np

from sqnet.api.generate import generate
from sqnet.api.synth import synth
from sqnet.api.train import train
from sqnet.data.dataset import Dataset
from sqnet.data.loading import load
from sqnet.data.options import Reading
from sqnet.graph.errors import InputError
from sqnet.reports.metrics import percent
from sqnet.studies import ct, wbc
from sqnet.studies.experiments import EXPERIMENTS, GROUPS
from sqnet.support.output import PathLike, check_folder, write_folder
from sqnet.support.progress import log
from sqnet.sweeps.papers import PAPERS
from sqnet.training.methods import Method

FORMAT_VERSION = 2
PAGE, FIGURES = "results.md", "results.json"


def reproduce(
    output: PathLike,
    *,
    data: Any = None,
    only: Sequence[str] | None = None,
    recipe: str = "default",
    epochs: int | None = None,
    positive: Any = None,
    groups: Any = None,
    size: int | tuple[int, ...] | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """Run the experiments, write ``results.md`` and ``results.json``, and return the latter.

    ``only`` names experiments or `GROUPS` of them; by default all are run, but those on CT slices
    only if there is ``data``. The other options are for those too, as in `sqnet.train`. Finished
    runs are kept in ``output`` and not repeated by the same code, and an interrupted one resumes.
    """
    folder, names = Path(output), _chosen(only, data is not None)
    options = {"recipe": recipe} | ({} if epochs is None else {"epochs": epochs})
    method = Method.of("faa-cnn", options)
    ours = check_folder(folder)
    if taken := [name for name in (PAGE, FIGURES) if name not in ours and (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} was edited or is not sqnet's; choose another folder")

    results: dict[str, Any] = {"format_version": FORMAT_VERSION, "sqnet": version("sqnet")}
    if any(name in GROUPS["ct"] for name in names):
        dataset = load(data, positive=positive, groups=groups, size=size, seed=seed, **reading)
        method.check(dataset)
        if lacking := sorted({"train", "test"} - dataset.splits.keys()):
            raise InputError(f"the study needs a {lacking[0]} split, and this data has none")
        if "threshold" in names and len(dataset.labels) > 2:
            log.warning("Leaving out the threshold classifier, which tells only two classes apart")
            names.remove("threshold")
        results["data"] = _described(data, dataset) | options | {"seed": seed}

    results |= {"wbc": {}, "ct": {}, "hardware": {}}
    for number, name in enumerate(names, 1):
        log.info("Experiment %d of %d: %s", number, len(names), name)
        if name in GROUPS["wbc"]:
            results["wbc"][name] = wbc.run(name, folder)
        elif name in GROUPS["ct"]:
            results["ct"][name] = ct.run(name, folder, dataset, options, seed)
        else:
            results["hardware"][name] = _hardware(name, folder)
    figures = json.dumps(results, indent=2, allow_nan=False)
    write_folder(folder, {PAGE: page(results).encode(), FIGURES: figures.encode()})
    return results


def page(results: dict[str, Any]) -> str:
    """``results`` as Markdown."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sqnet.studies", ""),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"percent": percent, "text": _text, "figure": _figure}
    return environment.get_template("results.md.j2").render(results)


def _hardware(name: str, folder: Path) -> dict[str, Any]:
    """A design and its synthesis, which is the slow step and is cached by the Verilog itself."""
    experiment = EXPERIMENTS[name]
    model: Any = experiment.model
    if experiment.train is not None:
        model = train("mlp", data=experiment.model, **experiment.train)
    design = generate(model, folder / "designs" / name, **experiment.generate)
    report = synth(design).as_json()
    return {
        "paper": PAPERS[experiment.beside]["figures"] if experiment.beside else None,
        "design": f"designs/{name}",
        "latency_cycles": design.timing.latency_cycles,
        "interval_cycles": design.timing.interval_cycles,
        **{k: report[k] for k in ("lut", "ff", "dsp", "bram", "logic_delay_ns", "fits", "tools")},
    }


def _chosen(only: Sequence[str] | None, has_data: bool) -> list[str]:
    every = [name for group in GROUPS.values() for name in group]
    if only is None:
        if not has_data:
            log.warning("With no --data, the experiments on CT slices are left out")
        return [name for name in every if has_data or name not in GROUPS["ct"]]
    wanted = {
        name
        for word in ([only] if isinstance(only, str) else only)
        for name in GROUPS.get(word, [word])
    }
    if not wanted or (unknown := wanted.difference(every)):
        legal = "; ".join(f"{group} ({', '.join(names)})" for group, names in GROUPS.items())
        raise InputError(f"--only cannot be {min(unknown) if wanted else ''!r}; it takes {legal}")
    if has_data != bool(wanted & set(GROUPS["ct"])):
        raise InputError("--data is for the experiments on CT slices: give both or neither")
    return [name for name in every if name in wanted]


def _described(data: Any, dataset: Dataset) -> dict[str, Any]:
    groups = dataset.groups
    return {
        "name": Path(data).name if isinstance(data, str | os.PathLike) else "arrays",
        "synthetic": dataset.synthetic,
        "shape": str(dataset.shape),
        "labels": list(dataset.labels),
        "positive": None if dataset.positive is None else dataset.labels[dataset.positive],
        "samples": {split: len(rows) for split, rows in dataset.splits.items()},
        "test_groups": None if groups is None else len(np.unique(groups[dataset.rows("test")])),
    }


def _text(name: str) -> str:
    """A user's name, which Markdown must not read as markup."""
    return re.sub(r"[\\`*_\[\]<>|&!~$#]", r"\\\g<0>", " ".join(name.split()))


def _figure(value: Any, decimals: int | None = None) -> str:
    if value is None or isinstance(value, jinja2.Undefined):
        return ""
    if decimals is None:
        decimals = 1 if value % 1 else 0
    return f"{value:,.{decimals}f}"
