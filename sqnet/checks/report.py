"""The verdict of `sqnet verify`: as text, JSON and JUnit XML."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from sqnet.graph.design import Design
from sqnet.verification.session import DID_NOT_RUN, Scenario

Verdict = Literal["PASS", "PARTIAL", "FAIL"]


@dataclass(frozen=True)
class Shortfall:
    """What a run left out."""

    names: tuple[str, ...]
    #: Whether the user's own option did that.
    chosen: bool
    #: The command that runs it all.
    command: str

    def __str__(self) -> str:
        return f"left out {', '.join(self.names)}. Run it all with: {self.command}"


@dataclass(frozen=True, eq=False)
class Verification:
    design: Design
    simulator: str
    seed: int
    #: SHA-256 of the Verilog that was tested.
    verilog: str
    #: What the samples were, and how many there are.
    data: str
    available: int
    #: The core's scenarios, ``samples`` first, and the checks of the folder's other files.
    scenarios: tuple[Scenario, ...]
    files: tuple[Scenario, ...]
    shortfall: Shortfall | None
    #: The command that does all of this again.
    command: str
    #: Where the reports are, and the waveforms if they were asked for.
    folder: Path
    waves: Path | None = None

    @property
    def failures(self) -> list[Scenario]:
        """A simulator that broke down comes first, since it explains what did not run."""
        failed = [case for case in (*self.scenarios, *self.files) if case.status == "failed"]
        return sorted(
            failed, key=lambda case: (case.name != "simulation", case.message == DID_NOT_RUN)
        )

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return "FAIL"
        return "PARTIAL" if self.shortfall else "PASS"

    @property
    def passed(self) -> bool:
        """Whether nothing failed, and nothing was left out but by the user's own option."""
        return not self.failures and (not self.shortfall or self.shortfall.chosen)

    @property
    def samples(self) -> int:
        """Data samples that went through whole."""
        return self.scenarios[0].samples

    @property
    def timing(self) -> dict[str, int]:
        """``latency_cycles`` and ``interval_cycles`` as simulated, if a whole sample was."""
        return self.scenarios[0].timing

    @property
    def coverage(self) -> dict[str, int]:
        hits: Counter[str] = Counter()
        for scenario in self.scenarios:
            hits.update(scenario.coverage)
        return dict(hits)

    @property
    def undecided(self) -> list[str]:
        """The decisions that no input or weights could be found for."""
        missed = (name for name, hits in self.coverage.items() if not hits)
        return [name for name in missed if re.fullmatch(r"class: \d+|label: \d+ \w+", name)]

    @property
    def rows(self) -> dict[str, float]:
        """How many rows of each tensor were compared in the data samples."""
        shapes = self.design.graph.shapes
        return {
            name: count / (shapes[name].width * shapes[name].channels)
            for name, count in self.scenarios[0].compared.items()
        }

    def problem(self) -> str:
        """Why it did not pass."""
        if not self.failures:
            return f"part only: it {self.shortfall}"
        first = self.failures[0]
        return f"{first.name}: {first.message}\nRepeat with: {self.command}"

    def text(self) -> str:
        heading = f"{self.verdict}: {self.design.top} under {self.simulator}, seed {self.seed}"
        lines = [f"{heading}, {self.shortfall}" if self.verdict == "PARTIAL" else heading]
        cases = (*self.scenarios, *self.files)
        width = max(len(case.name) for case in cases)
        for case in cases:
            status = "FAILED" if case.status == "failed" else case.status
            lines.append(f"  {case.name:{width}}  {status:7}  {_detail(case)}")
        if not self.failures:
            lines += self._covered()
        lines.append(f"Reports: {self.folder}")
        if self.waves:
            lines.append(f"Waveforms: {self.waves}")
        if self.failures:
            lines.append(f"FAILED in {self.problem()}")
        elif self.shortfall:
            lines.append("PARTIAL: no bit differs from the golden model in what was run.")
        else:
            lines.append("PASSED: no bit differs from the golden model.")
        return "\n".join(lines)

    def _covered(self) -> list[str]:
        if self.samples:
            timing = ", ".join(f"{k.partition('_')[0]} {v:,}" for k, v in self.timing.items())
            lines = [
                f"Data: {self.samples:,} of {self.available:,} samples of {self.data}",
                f"Clock cycles, as in design.json: {timing}",
            ]
        else:
            height = {name: self.design.graph.shapes[name].height for name in self.rows}
            rows = ", ".join(f"{name} {n:.3g}/{height[name]}" for name, n in self.rows.items())
            lines = [
                f"Data: only the first rows of one image of {self.data}, and no result",
                f"Rows compared: {rows}",
            ]
        if self.undecided and not self.shortfall:
            lines.append(f"No input was found that gives {', '.join(self.undecided)}")
        hit = sum(1 for hits in self.coverage.values() if hits)
        return [*lines, f"Functional coverage: {hit} of {len(self.coverage)} bins"]

    def json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "passed": self.passed,
            "left_out": list(self.shortfall.names) if self.shortfall else [],
            "complete_command": self.shortfall.command if self.shortfall else None,
            "simulator": self.simulator,
            "seed": self.seed,
            "verilog_sha256": self.verilog,
            "data": self.data,
            "samples": self.samples,
            "samples_available": self.available,
            "latency_cycles": self.timing.get("latency_cycles"),
            "interval_cycles": self.timing.get("interval_cycles"),
            "rows_compared": self.rows,
            "scenarios": [
                {"name": s.name, "status": s.status, "message": s.message, "results": s.samples}
                | {"values": sum(s.compared.values()), "cycles": s.cycles}
                for s in self.scenarios
            ],
            "files": [
                {"name": f.name, "status": f.status, "message": f.message} for f in self.files
            ],
            "coverage": self.coverage,
            "command": self.command,
            "reports": str(self.folder),
        }

    def coverage_json(self) -> dict[str, Any]:
        missed = [name for name, hits in self.coverage.items() if not hits]
        about = {"format_version": 1, "verilog_sha256": self.verilog, "seed": self.seed}
        return about | {"verdict": self.verdict, "missed": missed, "bins": self.coverage}

    def junit(self) -> bytes:
        cases = [*self.scenarios, *self.files]
        if self.shortfall:
            status: Literal["skipped", "failed"] = "skipped" if self.shortfall.chosen else "failed"
            cases.insert(0, Scenario("PARTIAL", status, f"PARTIAL: {self.shortfall}"))
        properties = {"verdict": self.verdict, "seed": self.seed, "verilog_sha256": self.verilog}
        name = f"{self.design.top}.{self.simulator}"
        return junit(name, cases, properties, f"Repeat with: {self.command}")


def junit(
    name: str, cases: Sequence[Scenario], properties: Mapping[str, object], advice: str = ""
) -> bytes:
    statuses = Counter(case.status for case in cases)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(cases)))
    suite.attrib |= {"failures": str(statuses["failed"]), "skipped": str(statuses["skipped"])}
    listed = ElementTree.SubElement(suite, "properties")
    for key, value in properties.items():
        ElementTree.SubElement(listed, "property", name=key, value=str(value))
    for case in cases:
        about = {"classname": name, "name": _xml_text(case.name), "time": f"{case.seconds:.3f}"}
        element = ElementTree.SubElement(suite, "testcase", about)
        if case.status == "skipped":
            ElementTree.SubElement(element, "skipped", message=_xml_text(case.message))
        elif case.status == "failed":
            failure = ElementTree.SubElement(element, "failure", message=_xml_text(case.message))
            failure.text = _xml_text(advice)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _detail(case: Scenario) -> str:
    values = sum(case.compared.values())
    counts = f"{case.samples:,} results, {values:,} values, {case.cycles:,} cycles"
    return case.message.partition("\n")[0] or counts


def _xml_text(text: str) -> str:
    """XML cannot hold most control characters, even escaped."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]", "?", text)
