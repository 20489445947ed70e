"""Boards: a part, an oscillator, pins, and the way that a host reaches them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from sqnet.constraints.parts import Part, check_word, load_part
from sqnet.constraints.reading import Source, build, is_file, locate, read_table
from sqnet.graph.errors import InputError

#: The pins of each top that a host has, with the fewest that each name must list.
PINS = {
    "serial": {"sysclk": 1, "uart_rx": 1, "uart_tx": 1, "led": 0},
    "pynq": {"sysclk": 1, "reset": 1, "self_test": 1, "sw": 2, "x_in": 16, "valid": 1, "start": 1}
    | {"clk_out": 1, "done": 1, "class_out": 9, "led": 4}
    | {"led_busy": 1, "led_pass": 1, "led_fail": 1, "led_overrun": 1},
}
#: What the PLLs of all the families take.
OSCILLATOR_MHZ = (10, 400)
LOWEST_BAUD = 9600


@dataclass(frozen=True, eq=False)
class Board:
    name: str
    part: Part
    #: A computer on its serial port, or PYNQ on the part's own processor.
    host: Literal["serial", "pynq"]
    oscillator_mhz: float
    #: The package's pins for each port, lowest bit first. A PYNQ board with none has only an
    #: overlay.
    pins: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The part's, where the board has another package or speed grade.
    vendor_name: str | None = None
    package: str | None = None
    io_standard: str = "LVCMOS33"
    max_baud: int = 115_200
    #: The oscillator is on the iCE40 PLL's own pad, which takes another primitive.
    pll_pad: bool = False
    #: The command that loads a bitstream, without the file's name.
    loader: str | None = None

    def __post_init__(self) -> None:
        for key in ("vendor_name", "package", "io_standard"):
            check_word(key, vars(self)[key])
        low, high = OSCILLATOR_MHZ
        if not low <= self.oscillator_mhz <= high:
            raise InputError(f"'oscillator_mhz' must be from {low} to {high}")
        if self.max_baud < LOWEST_BAUD:
            raise InputError(f"'max_baud' must be at least {LOWEST_BAUD}")
        if self.host == "pynq" and not self.fitted_part.vendor_name.lower().startswith("xc7z"):
            raise InputError(f"'host' = \"pynq\" needs a Zynq-7000, not the {self.part.name}")
        if self.pins or self.host == "serial":
            self._check_pins()

    @property
    def fitted_part(self) -> Part:
        """The part in the board's own package."""
        return replace(
            self.part,
            vendor_name=self.vendor_name or self.part.vendor_name,
            package=self.package or self.part.package,
        )

    def _check_pins(self) -> None:
        wanted = PINS[self.host]
        for port, pins in self.pins.items():
            if port not in wanted:
                raise InputError(f"unknown key 'pins.{port}'; the pins are {', '.join(wanted)}")
            for pin in pins:
                check_word(f"pins.{port}", pin)
        for port, count in wanted.items():
            if len(self.pins.get(port, ())) < count:
                amount = "its pin" if count == 1 else f"at least {count} pins"
                raise InputError(f"'pins.{port}' must give {amount}")
        uses = Counter(pin.upper() for pins in self.pins.values() for pin in pins)
        if twice := [pin for pin, count in uses.items() if count > 1]:
            raise InputError(f"'pins' has {twice[0]} twice")


def load_board(source: Source | Board) -> Board:
    """A bundled board by its name, or the user's own from a ``.toml`` file."""
    if isinstance(source, Board):
        return source
    path = locate("board", source)
    table = read_table(path)
    if "part" in table:
        table["part"] = _part(table["part"], path)
    if isinstance(pins := table.get("pins"), dict):
        table["pins"] = {port: _pin_list(given) for port, given in pins.items()}
    return build(Board, table, path)


def _part(given: Any, origin: Path) -> Part:
    """A bundled name, a file beside the board's, or the part's own keys."""
    if isinstance(given, dict):
        return Part.of({"name": origin.stem} | given, f"{origin}, in 'part'")
    try:
        is_beside = isinstance(given, str) and is_file(given)
        return load_part(origin.parent / given if is_beside else given)
    except InputError as error:
        raise InputError(f"{origin}, in 'part': {error}") from None


def _pin_list(given: Any) -> list[Any]:
    """One pin needs no brackets, and a numbered one no quotes."""
    pins = given if isinstance(given, list) else [given]
    return [str(pin) if type(pin) is int else pin for pin in pins]
