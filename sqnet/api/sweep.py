"""``sqnet sweep``: the smallest or fastest design that keeps a model's accuracy."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.constraints.parts import DEFAULT_PART, load_part
from sqnet.data.options import Reading
from sqnet.data.preparing import prepare
from sqnet.decisions import check_label_order, check_threshold, with_positive, with_threshold
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.network import Model
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.planning import Hardware
from sqnet.importer.export import to_onnx
from sqnet.importer.loading import load_model
from sqnet.quantiser.widths import Widths
from sqnet.support.cache import Store
from sqnet.support.cores import cores
from sqnet.support.output import PathLike, check_folder, write_folder
from sqnet.support.progress import log
from sqnet.sweeps import choosing, grid, narrowing, report, results
from sqnet.sweeps.choosing import Constraints
from sqnet.sweeps.grid import Point, Values
from sqnet.sweeps.results import Sweep
from sqnet.sweeps.study import Study, validation_rows
from sqnet.sweeps.table import Table
from sqnet.sweeps.workers import Cluster, Local
from sqnet.verification import tools

SCOPES = ("none", "front", "all")
STORE = ".sweep-cache"
MAX_JOBS = 1024


def sweep(
    model: Any,
    output: PathLike,
    *,
    data: Any = None,
    kind: str | None = None,
    labels: Sequence[str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    sharing: Values = None,
    multipliers: Values = None,
    stages: Values = None,
    input_bits: Values = None,
    weight_bits: Values = None,
    act_bits: Values = None,
    weights: str = "reloadable",
    pipeline: bool = False,
    part: PathLike = DEFAULT_PART,
    prefer: str = "smallest",
    per_layer: bool = False,
    synth: str = "none",
    verify: str = "none",
    samples: int | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    seed: int = 0,
    check: bool = True,
    **options: Any,
) -> Sweep:
    """Weigh every combination of the axes, and write ``results.csv`` and ``report.html``.

    ``options`` are the fields of `Constraints`, such as ``min_agreement`` and ``max_dsp``, and
    the options for reading data, such as ``label``. ``synth`` and ``verify`` say which points to
    measure: "none", "front" or "all". With ``check``, a failed point raises `CheckError` once the
    other points' results are written.
    """
    reading = {name: options.pop(name) for name in Reading.__annotations__ if name in options}
    limits, folder = Constraints(**options), Path(output)
    # The part itself, not its file, which a cluster's workers do not have.
    fixed = Hardware(weights=weights, pipeline=pipeline, part=load_part(part))
    sizes = {"sharing": sharing, "multipliers": multipliers, "stages": stages}
    words = {"input_bits": input_bits, "weight_bits": weight_bits, "act_bits": act_bits}
    axes = grid.read_axes(fixed, **sizes, **words)
    _check_options(prefer, synth, verify, samples, jobs)
    check_threshold(threshold)
    if verify != "none" and not cluster:
        tools.find()

    loaded = load_model(model)
    came_quantised = isinstance(loaded.graph, QuantGraph)
    if per_layer and came_quantised:
        raise InputError("the model came quantised, so --per-layer has no word lengths to choose")
    source, files = _source(model, loaded, folder)
    searched = [results.FORMATS] if per_layer else []
    check_folder(folder, [results.RESULTS, results.REPORT, *files, *searched])
    loaded, dataset = prepare(loaded, data, kind=kind, labels=labels, seed=seed, **reading)
    loaded = with_threshold(with_positive(loaded, positive), threshold)
    limits = limits.suited_to(loaded.graph.kind, options)
    points = grid.points(axes or grid.default_axes(loaded.graph), fixed, loaded)
    rows, split = np.zeros(0, int), None
    if dataset:
        if labels:
            check_label_order(loaded, dataset)
        if positive is not None:
            dataset = replace(dataset, positive=loaded.positive)
        rows, split = validation_rows(loaded.graph, dataset, samples, seed)

    common = {"data": None if data is None else _path(data) or "DATA", "kind": kind, **reading}
    common |= {"labels": labels, "positive": positive, "threshold": threshold, "seed": seed or None}
    common["part"] = None if part == DEFAULT_PART else _path(part) or fixed.target.name
    with closing(Cluster(cluster) if cluster else Local(jobs or cores())) as workers:
        study = Study(loaded, dataset, rows, seed, Store(folder / STORE), workers)
        study.check(limits)
        table = Table(study, fixed.target.resources, source, _as_text(common))
        table.add(points)
        if not axes:
            table.round_out(fixed, limits)
        if per_layer and (start := choosing.best(table.rows, limits, prefer)):
            point = table.point(start)
            found = narrowing.narrow(study, point.widths, limits)
            table.add([Point(point.hardware, Widths(formats=found), str(folder / results.FORMATS))])
            files[results.FORMATS] = found.toml().encode()
        elif per_layer:
            log.warning("No point meets the constraints, so there is none to narrow layer by layer")
        table.choose(limits, prefer, synth, verify)

    result = Sweep(
        folder=folder,
        rows=table.rows,
        reference=study.float_figures(),
        samples=len(rows),
        split=split,
        synthetic=bool(dataset and dataset.synthetic),
        kind=loaded.graph.kind.name,
        came_quantised=came_quantised,
        target=fixed.target,
        constraints=limits,
        prefer=prefer,
        ran=study.ran,
        reused=study.reused,
    )
    formats = files.get(results.FORMATS, b"").decode()
    files[results.RESULTS] = result.csv()
    files[results.REPORT] = report.page(result, Path(source).name, loaded.graph, formats)
    write_folder(folder, files)
    if check and (failed := result.failed):
        raise CheckError(
            f"{len(failed)} of {len(result.rows)} points failed, the first because "
            f"{failed[0]['error']}; see {folder / results.RESULTS}"
        )
    return result


def _check_options(prefer: str, synth: str, verify: str, samples: Any, jobs: Any) -> None:
    choices = {"prefer": tuple(choosing.PREFERENCES), "synth": SCOPES, "verify": SCOPES}
    for (name, legal), value in zip(choices.items(), (prefer, synth, verify), strict=True):
        if value not in legal:
            raise InputError(f"--{name} must be {' or '.join(legal)}, not {value!r}")
    if samples is not None and samples < 1:
        raise InputError(f"--samples must be a whole number from 1 up, not {samples}")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}")


def _source(model: Any, loaded: Model, folder: Path) -> tuple[str, dict[str, bytes]]:
    """The file that the commands name as the model, and its content if the sweep keeps it."""
    saved = folder / results.MODEL
    if source := _path(model):
        ours = results.MODEL in check_folder(folder) and Path(source).resolve() == saved.resolve()
        return source, {results.MODEL: saved.read_bytes()} if ours else {}
    if isinstance(loaded.graph, QuantGraph):
        return "MODEL", {}
    return str(saved), {results.MODEL: to_onnx(loaded)}


def _as_text(options: Mapping[str, Any]) -> dict[str, str]:
    """Those that were given, as the command line takes them."""
    texts = {}
    for name, value in options.items():
        if value is not None:
            several = isinstance(value, Iterable) and not isinstance(value, str)
            texts[name] = ",".join(map(str, value)) if several else str(value)
    return texts


def _path(source: Any) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None
