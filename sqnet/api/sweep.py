"""``sqnet sweep``: the smallest or fastest design that keeps a model's accuracy."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqnet.api.generate import with_labels
from sqnet.constraints import parts
from sqnet.data.loading import calibration_data
from sqnet.graph.errors import CheckError, InputError
from sqnet.hdl.planning import Hardware
from sqnet.importer.export import to_onnx
from sqnet.importer.loading import load_model
from sqnet.quantiser.widths import Widths
from sqnet.support.output import PathLike, check_folder, write_folder
from sqnet.support.progress import log
from sqnet.sweeps import choosing, grid, narrowing, report, results
from sqnet.sweeps.choosing import Constraints
from sqnet.sweeps.grid import Point, Values
from sqnet.sweeps.results import Sweep
from sqnet.sweeps.store import Store
from sqnet.sweeps.study import Study, validation_rows
from sqnet.sweeps.table import Table
from sqnet.sweeps.workers import Cluster, Local
from sqnet.verification import tools
from sqnet.verification.building import cores

SCOPES = ("none", "front", "all")
STORE = ".sweep-cache"
MAX_JOBS = 1024


def sweep(
    model: Any,
    output: PathLike,
    *,
    data: Any = None,
    label: str | int | None = None,
    labels: Sequence[str] | None = None,
    sharing: Values = None,
    multipliers: Values = None,
    input_bits: Values = None,
    weight_bits: Values = None,
    act_bits: Values = None,
    weights: str = "reloadable",
    pipeline: bool = False,
    part: str = parts.DEFAULT_PART,
    prefer: str = "smallest",
    per_layer: bool = False,
    synth: str = "none",
    verify: str = "none",
    samples: int | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    seed: int = 0,
    check: bool = True,
    **constraints: float | None,
) -> Sweep:
    """Weigh every combination of the axes, and write ``results.csv`` and ``report.html``.

    ``constraints`` are the fields of `Constraints`, such as ``min_agreement`` and ``max_dsp``.
    ``synth`` and ``verify`` say which points to measure: "none", "front" or "all". With
    ``check``, a failed point raises `CheckError` once the other points' results are written.
    """
    axes = grid.read_axes(
        sharing=sharing,
        multipliers=multipliers,
        input_bits=input_bits,
        weight_bits=weight_bits,
        act_bits=act_bits,
    )
    fixed, limits = Hardware(weights=weights, pipeline=pipeline), Constraints(**constraints)  # type: ignore[arg-type]
    room, folder = parts.part(part), Path(output)
    _check_options(prefer, synth, verify, samples, jobs)
    if verify != "none" and not cluster:
        tools.find()

    loaded, files = with_labels(load_model(model), labels), {}
    # The commands must name files, so a model that came as an object is saved.
    saved = folder / results.MODEL
    if not (source := _path(model)):
        source, files[results.MODEL] = str(saved), to_onnx(loaded)
    elif results.MODEL in check_folder(folder) and Path(source).resolve() == saved.resolve():
        files[results.MODEL] = saved.read_bytes()
    check_folder(folder, [results.RESULTS, results.REPORT, *files, *[results.FORMATS] * per_layer])
    dataset = calibration_data(loaded, data, label, seed)
    rows, split = validation_rows(dataset, samples, seed)
    given: dict[str, Any] = {
        "data": data is not None and (_path(data) or "DATA"),
        "label": label,
        "seed": seed,
    }
    given["labels"] = labels and ",".join(labels)

    with closing(Cluster(cluster) if cluster else Local(jobs or cores())) as workers:
        study = Study(loaded, dataset, rows, seed, Store(folder / STORE), workers)
        reference = study.float_figures()
        for option, column, _ in limits.bounds():
            if reference.get(column, 0) is None:
                reason = "the samples lack a class" if dataset.y is not None else dataset.unlabelled
                raise InputError(f"{option} cannot be judged: {reason}")
        table = Table(study, room, source, {name: value for name, value in given.items() if value})
        table.add(grid.points(axes, fixed, dense=loaded.graph.is_dense))

        formats = None
        if per_layer and (start := choosing.best(table.rows, limits, prefer)):
            point = table.point(start)
            found = narrowing.narrow(study, point.widths, limits)
            table.add([Point(point.hardware, Widths(formats=found), str(folder / results.FORMATS))])
            formats = found.toml()
            files[results.FORMATS] = formats.encode()
        elif per_layer:
            log.warning("No point meets the constraints, so there is none to narrow layer by layer")
        table.choose(limits, prefer, synth, verify)

    result = Sweep(
        folder,
        table.rows,
        reference,
        len(rows),
        split,
        dataset.synthetic,
        part.lower(),
        limits,
        prefer,
        study.ran,
        study.reused,
    )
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


def _path(source: Any) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None
