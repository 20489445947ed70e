"""FPGA parts and their resources."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqnet.constraints.area import Area
from sqnet.constraints.families import Family, family
from sqnet.constraints.reading import Source, build, locate, read_table
from sqnet.graph.errors import InputError

DEFAULT_PART = "xc7z020"


@dataclass(frozen=True)
class Part:
    name: str
    family: Family
    #: The maker's name, with package and speed grade, as its tools want it.
    vendor_name: str
    resources: Area
    #: The DSPs in each column. A cascade cannot leave its column.
    dsp_columns: tuple[int, ...] = ()
    #: As nextpnr names them, for the families that it routes.
    device: str | None = None
    package: str | None = None
    speed: str | None = None

    def __post_init__(self) -> None:
        for key in ("vendor_name", "device", "package", "speed"):
            check_word(key, vars(self)[key])
        if not self.resources.lut or not self.resources.ff:
            raise InputError("'resources' must give 'lut' and 'ff'")
        if self.resources.uram and not self.family.uram.shapes:
            raise InputError(f"'resources.uram' is set, but the {self.family.title} has no URAM")
        if self.family.dsp.cascade and sum(self.dsp_columns) < self.resources.dsp:
            raise InputError(
                f"'dsp_columns' must list the height of each column: they hold "
                f"{sum(self.dsp_columns)} of the {self.resources.dsp} DSPs"
            )
        if self.family.flow != "vivado" and not (self.device and self.package):
            raise InputError("'device' and 'package' must be given, as nextpnr names them")

    @property
    def routable(self) -> Area:
        """What a design may take. A fuller part is hard to route."""
        whole, family = self.resources, self.family
        return replace(
            whole, lut=int(whole.lut * family.lut_share), ff=int(whole.ff * family.ff_share)
        )

    def cascades(self, length: int) -> int:
        """How many cascades of ``length`` DSPs can be placed."""
        columns = self.dsp_columns or (self.resources.dsp,)
        return min(sum(height // length for height in columns), self.resources.dsp // length)

    def json(self) -> dict[str, Any]:
        """The keys of its file."""
        table = {key: value for key, value in vars(self).items() if value is not None}
        return table | {
            "family": self.family.name,
            "resources": asdict(self.resources),
            "dsp_columns": list(self.dsp_columns),
        }

    @classmethod
    def of(cls, table: Mapping[str, Any], origin: Source) -> "Part":
        """From the keys of the file ``origin``."""
        table = dict(table)
        if "family" in table:
            try:
                table["family"] = family(str(table["family"]).lower())
            except InputError as error:
                raise InputError(f"{origin}: {error}") from None
        return build(cls, table, origin)


def load_part(source: Source | Part = DEFAULT_PART) -> Part:
    """A bundled part by its name, or the user's own from a ``.toml`` file."""
    if isinstance(source, Part):
        return source
    path = locate("part", source)
    return Part.of(read_table(path), path)


def part_of(details: Mapping[str, Any]) -> Part:
    """The part of a design, from its ``details``. Format 1 knew only the default."""
    table = details.get("part_file")
    return load_part() if table is None else Part.of(table, "design.json, in 'part_file'")


def check_word(key: str, value: str | None) -> None:
    """These go into Tcl, pin files and commands, where they must stay one word."""
    if value is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:-]*", value):
        raise InputError(f"{key!r} must be letters, digits and - _ . : only, not {value!r}")
