"""The rows of a sweep as they are filled in: estimated, then chosen and measured."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqnet.constraints.area import Area
from sqnet.hdl.planning import Hardware
from sqnet.support.commands import command_line
from sqnet.sweeps import choosing, tasks
from sqnet.sweeps.choosing import Constraints, Row
from sqnet.sweeps.grid import Point, longer_words
from sqnet.sweeps.results import COLUMNS
from sqnet.sweeps.study import Study, Task


class Table:
    """``source`` and ``options`` are the model and the arguments that all commands share."""

    def __init__(self, study: Study, room: Area, source: str, options: Mapping[str, Any]) -> None:
        self.study, self.room, self.source, self.options = study, room, source, options
        self.rows: list[Row] = []
        self._points: dict[int, Point] = {}

    def point(self, row: Row) -> Point:
        return self._points[id(row)]

    def add(self, points: Sequence[Point], *, optional: bool = False) -> None:
        """``optional`` points, which the user did not ask for, are left out if they fail."""
        quantised = self.study.quantised([point.widths for point in points])
        rows = []
        for point, found in zip(points, quantised, strict=True):
            options = point.options()
            row = {name: options.get(name) for name in COLUMNS} | found.get("figures", {})
            row |= {"max_multipliers": point.hardware.multipliers, "pareto": False}
            row |= {"recommended": False, "error": found.get("error")}
            row["command"] = command_line(self.source, {**self.options, **options})
            self._points[id(row)] = point
            rows.append(row)
        self._fill(rows, tasks.estimate, "Estimating")
        self.rows += [row for row in rows if not (optional and row["error"])]

    def round_out(self, fixed: Hardware, constraints: Constraints) -> None:
        """Add to a default grid the longer words it needs, and sizes for the part or deadline."""
        points = [self.point(row) for row in self.rows]
        widths = list(dict.fromkeys(point.widths for point in points))
        sizes = [point.hardware for point in points if point.widths == widths[0]]
        for longer in longer_words(self.study.model.graph):
            if any(constraints.met_by(result) for result in self.study.quantised(widths)):
                break
            widths.append(longer)
            self.add([Point(size, longer) for size in sizes], optional=True)
        if not any(row["fits"] for row in self.rows):
            counts = sorted({1, *(max(self.room.dsp // share, 1) for share in (4, 2, 1))})
            smaller = [replace(fixed, multipliers=count) for count in counts]
            self.add([Point(size, w) for size in smaller for w in widths], optional=True)
        if constraints.max_cycles:
            within = replace(fixed, max_cycles=constraints.max_cycles)
            self.add([Point(within, w) for w in widths], optional=True)

    def choose(self, constraints: Constraints, prefer: str, synth: str, verify: str) -> None:
        """Mark the front and the recommended point, measuring the points in each scope."""

        def measure(rows: list[Row], scope: str) -> None:
            if synth == scope:
                estimated = [row for row in rows if row["area_method"] == "estimated"]
                self._fill(estimated, tasks.synthesise, "Synthesising")
            if verify == scope:
                unverified = [row for row in rows if not row["verified"]]
                self._fill(unverified, tasks.simulate, "Verifying")

        def pick() -> Row | None:
            measured = [row for row in self.rows if row["area_method"] != "estimated"]
            found = choosing.best(measured, constraints, prefer)
            return found or choosing.best(self.rows, constraints, prefer)

        measure(self.rows, "all")
        measure(front := choosing.front(self.rows), "front")
        # Measured points are not ranked against estimates of the rest, which may all be low.
        for row in choosing.front(front):
            row["pareto"] = True
        while best := pick():
            measure([best], "front")
            if pick() is best:
                best["recommended"] = True
                break

    def _fill(self, rows: list[Row], task: Task, description: str) -> None:
        """Add what ``task`` finds to those of ``rows`` that have not failed."""
        rows = [row for row in rows if not row["error"]]
        found = self.study.figures(task, [self.point(row) for row in rows], description)
        for row, figures in zip(rows, found, strict=True):
            row.update(figures)
            if not row["error"]:
                area = Area(**{name: row[name] for name in vars(self.room)})
                row["size"], row["fits"] = area.size(self.room), not area.overflows(self.room)
