"""A finished sweep, as JSON, CSV and text."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqnet.constraints.parts import Part
from sqnet.graph.outputs import Values
from sqnet.reports.metrics import percent
from sqnet.sweeps.choosing import MERITS, Constraints, Row

FORMAT_VERSION = 1
RESULTS, REPORT, FORMATS, MODEL = "results.csv", "report.html", "formats.toml", "model.onnx"
#: A longer sweep prints only its front.
MOST_LINES = 60

COLUMNS = (
    *("sharing", "max_multipliers", "input_bits", "weight_bits", "act_bits", "formats"),
    *("accuracy", "sensitivity", "specificity", "agreement", "calibration_agreement"),
    *("max_error", "clipping", "clipped_tensor", "backend", "multipliers"),
    *("cycles", "interval", "cycles_method", "lut", "ff", "dsp", "bram", "size", "area_method"),
    *("logic_delay_ns", "fits", "verified", "pareto", "recommended", "error", "command"),
    *("stages", "max_cycles", "loss", "class_agreement", "worst_class", "relative_error"),
    *("dice", "r2", "rmse", "uram", "fmax_mhz"),
)
#: The columns that tables for people may show, with their headings.
HEADINGS = {
    "accuracy": "Accuracy",
    "dice": "Dice",
    "sensitivity": "Sens.",
    "specificity": "Spec.",
    "r2": "R²",
    "rmse": "RMSE",
    "agreement": "Agreement",
    "relative_error": "Rel. error",
    "loss": "Loss",
    "multipliers": "Mults",
    "cycles": "Cycles",
    "lut": "LUT",
    "ff": "FF",
    "dsp": "DSP",
    "bram": "BRAM",
    "uram": "URAM",
    "size": "Size",
    "fits": "Fits",
}
#: The columns that hold shares, which people read as percentages.
SHARES = (
    *("accuracy", "dice", "sensitivity", "specificity"),
    *("agreement", "relative_error", "loss", "size"),
)
_SIZES = {
    "sharing": "sharing {}",
    "max_multipliers": "≤{} mults",
    "stages": "stages {}",
    "max_cycles": "≤{:,} cycles",
}
_SOURCES = {
    "val": "of the validation split",
    "train": "of the training split, as there is no validation split; accuracy on them flatters",
    "all": "of data that has no split",
}


@dataclass(frozen=True)
class Sweep:
    folder: Path
    #: One for each point, with the keys of `COLUMNS`; None where a figure is not known.
    rows: list[Row]
    #: The float model's figures on the same samples, such as its accuracy.
    reference: dict[str, float | None]
    samples: int
    #: The split that the samples came from: val, train or all. None where there are no samples.
    split: str | None
    synthetic: bool
    #: The name of the output kind.
    kind: str
    came_quantised: bool
    target: Part
    constraints: Constraints
    prefer: str
    #: Tasks that were run, and tasks whose results were kept from an earlier sweep.
    ran: int
    reused: int

    @property
    def part(self) -> str:
        return self.target.name

    @property
    def front(self) -> list[Row]:
        return [row for row in self.rows if row["pareto"]]

    @property
    def recommended(self) -> Row | None:
        return next((row for row in self.rows if row["recommended"]), None)

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row["error"]]

    @property
    def highlights(self) -> list[Row]:
        """The front, the recommended point and the per-layer point, smallest first."""
        rows = [r for r in self.rows if r["pareto"] or r["recommended"] or r["formats"]]
        return sorted((row for row in rows if not row["error"]), key=lambda row: row["size"])

    @property
    def merit(self) -> str | None:
        """The column that says how right the answers are, where the data can tell."""
        return next((name for name in MERITS if self.reference.get(name) is not None), None)

    @property
    def shown(self) -> list[str]:
        """The columns of `HEADINGS` that mean something for this model, data and part."""
        names = [name for name, figure in self.reference.items() if figure is not None]
        if not self.came_quantised:
            names += ["relative_error" if self.kind == Values.name else "agreement", "loss"]
        resources = [name for name, count in vars(self.target.resources).items() if count]
        return [*names, "multipliers", "cycles", *resources, "size", "fits"]

    @property
    def headings(self) -> list[str]:
        return ["Point, bits in/w/act", *(HEADINGS[name] for name in self.shown), "Measured"]

    def cells(self, row: Row) -> list[str]:
        """A row for people, under `headings`."""
        size = next(text.format(row[name]) for name, text in _SIZES.items() if row[name])
        bits = "/".join(str(row[f"{name}_bits"] or "-") for name in ("input", "weight", "act"))
        point = f"{size}, {'per layer' if row['formats'] else bits}"
        if row["error"]:
            return [point, *("-" for _ in self.shown), "FAILED"]
        measured = [name for name in ("cycles", "area") if row[f"{name}_method"] != "estimated"]
        return [
            point,
            *(_shown(name, row[name]) for name in self.shown),
            ", ".join(measured) or "-",
        ]

    def float_rows(self) -> list[list[str]]:
        """The float model's own row, if it has figures."""
        if self.came_quantised or not self.merit:
            return []
        figures = [_shown(name, self.reference.get(name)) for name in self.shown]
        return [["float", *figures, "-"]]

    def basis(self) -> str:
        """What the figures of the answers rest on."""
        if self.split is None:
            return "The model came quantised, so every point gives its answers, bit for bit."
        kind = "synthetic samples" if self.synthetic else "samples"
        text = f"Bit-exact figures on {self.samples:,} {kind} {_SOURCES[self.split]}."
        if self.came_quantised:
            return f"{text} The model came quantised, so every point gives the same answers."
        return text if self.merit else f"{text} They have no labels, so only float can judge them."

    def terms(self) -> list[str]:
        """What the columns mean that are not plain."""
        resources = [HEADINGS[name] for name in vars(self.target.resources) if name in self.shown]
        costs = [
            f"Size is the mean share of the {self.part}'s {', '.join(resources)}.",
            "Cycles are planned and area is estimated, unless measured: simulated, or synthesised.",
        ]
        if self.came_quantised:
            return costs
        loss = "the largest share of the decisions, or of any one class less a sample, that differs"
        if self.kind == Values.name:
            loss = "the relative error, or more where one output's variation suffers most"
        return [f"Loss against float is {loss}, here or on the calibration samples.", *costs]

    def verdict(self) -> str:
        bounds = " ".join(map(str, self.constraints.bounds()))
        wanted = f"fits the {self.part} and meets {bounds}" if bounds else f"fits the {self.part}"
        if self.recommended:
            return f"Recommended: the {self.prefer} point that {wanted}."
        if not (rows := [row for row in self.rows if not row["error"]]):
            return "Every point failed."
        fewest = min(map(self._missed, rows), key=len)
        return f"No point {wanted}; the nearest misses {' and '.join(fewest)}."

    def _missed(self, row: Row) -> list[str]:
        missed = self.constraints.missed(row)
        return missed if row["fits"] else [*missed, "the part's size"]

    def listing(self) -> tuple[list[str], list[list[str]]]:
        """The headings and rows of the table for a terminal."""
        rows = [["", *cells] for cells in self.float_rows()]
        return ["", *self.headings], rows + [[_mark(r), *self.cells(r)] for r in self._listed]

    @property
    def _listed(self) -> list[Row]:
        return self.rows if len(self.rows) <= MOST_LINES else self.highlights

    def summary(self) -> list[str]:
        """The lines that go under `listing`."""
        lines = [
            f"{len(self._listed)} of {len(self.rows)} points; * is on the Pareto front and > is "
            "recommended.",
            self.basis(),
            *self.terms(),
            self.verdict(),
        ]
        if self.recommended:
            lines.append(f"  {self.recommended['command']}")
        if self.reused:
            tasks = self.ran + self.reused
            lines.append(f"Kept from earlier sweeps: {self.reused} of {tasks} tasks.")
        return [*lines, f"Results: {self.folder / RESULTS}, {self.folder / REPORT}"]

    def json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "output": self.kind,
            "validation": {"samples": self.samples, "split": self.split},
            "synthetic": self.synthetic,
            "float": self.reference,
            "part": self.part,
            "points": self.rows,
            "recommended": self.recommended,
            "failed": len(self.failed),
            "tasks": {"ran": self.ran, "reused": self.reused},
            "results": str(self.folder / RESULTS),
            "report": str(self.folder / REPORT),
        }

    def csv(self) -> bytes:
        writer = csv.writer(out := io.StringIO())
        writer.writerow(COLUMNS)
        writer.writerows([_cell(row[name]) for name in COLUMNS] for row in self.rows)
        return out.getvalue().encode(errors="replace")


def _mark(row: Row) -> str:
    if row["recommended"]:
        return ">"
    return "*" if row["pareto"] else ""


def _shown(column: str, figure: Any) -> str:
    if figure is None:
        return "-"
    if isinstance(figure, bool):
        return "yes" if figure else "no"
    if column in SHARES:
        return percent(figure)
    return f"{figure:,}" if isinstance(figure, int) else f"{figure:.4g}"


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
