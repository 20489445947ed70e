"""The rows of a sweep as they are filled in: estimated, then chosen and measured."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from sqnet.api.generate import command_line
from sqnet.constraints.parts import Area
from sqnet.sweeps import choosing, tasks
from sqnet.sweeps.choosing import Constraints, Row
from sqnet.sweeps.grid import Point
from sqnet.sweeps.results import COLUMNS
from sqnet.sweeps.study import Study
from sqnet.sweeps.workers import Task


class Table:
    """``source`` and ``options`` are the model and the arguments that all commands share."""

    def __init__(self, study: Study, room: Area, source: str, options: Mapping[str, Any]) -> None:
        self.study, self.room, self.source, self.options = study, room, source, options
        self.rows: list[Row] = []
        self._points: dict[int, Point] = {}

    def point(self, row: Row) -> Point:
        return self._points[id(row)]

    def add(self, points: Sequence[Point]) -> None:
        rows = []
        for point, found in zip(
            points, self.study.quantised([p.widths for p in points]), strict=True
        ):
            options = point.options()
            row = {name: options.get(name) for name in COLUMNS} | found.get("figures", {})
            row |= {"max_multipliers": point.hardware.multipliers, "pareto": False}
            row |= {"recommended": False, "error": found.get("error")}
            row["command"] = command_line(self.source, {**self.options, **options})
            self._points[id(row)] = point
            rows.append(row)
        self.rows += rows
        self._fill(rows, tasks.estimate, "cycles", "Estimating")

    def choose(self, constraints: Constraints, prefer: str, synth: str, verify: str) -> None:
        """Mark the front and the recommended point, measuring the points in each scope."""

        def measure(rows: list[Row], scope: str) -> None:
            if synth == scope:
                self._fill(rows, tasks.synthesise, "logic_delay_ns", "Synthesising")
            if verify == scope:
                self._fill(rows, tasks.simulate, "verified", "Verifying")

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

    def _fill(self, rows: list[Row], task: Task, column: str, description: str) -> None:
        """Run ``task`` on those of ``rows`` that still lack its ``column``."""
        rows = [row for row in rows if not row["error"] and row[column] is None]
        found = self.study.figures(task, [self.point(row) for row in rows], description)
        for row, figures in zip(rows, found, strict=True):
            row.update(figures)
            if not row["error"]:
                room = asdict(self.room)
                row["size"] = fmean(row[name] / limit for name, limit in room.items())
                row["fits"] = not Area(**{name: row[name] for name in room}).overflows(self.room)
