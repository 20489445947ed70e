"""The board's clock. Both of its sources divide 1 GHz, so a period is a whole number of ns."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqnet.graph.errors import InputError
from sqnet.support.progress import log

BOARD_MHZ, CORE_MHZ = (1, 250), (1, 1000)
#: The default is no faster than 100 MHz, at which the DMA and its buses close timing with ease.
SHORTEST_DEFAULT_NS = 10
#: The processor's clock goes through two dividers of six bits.
_PERIODS = sorted({a * b for a in range(1, 64) for b in range(1, 64)})


def choose(top: str, sources: Mapping[str, bytes], mhz: float | None) -> tuple[int, dict[str, Any]]:
    """A period in ns, at or under ``mhz`` if that is given, and how it came about."""
    about: dict[str, Any] = {}
    if mhz is None:
        log.info("Synthesising the core to choose a clock; --clock-mhz skips this")
        delay = about["logic_delay_ns"] = logic_delay(top, sources)
        # Logic delay omits routing: allow as much again, and 2 ns for set-up and skew.
        least = max(2 * delay + 2, SHORTEST_DEFAULT_NS)
        if least > 1000 / BOARD_MHZ[0]:
            raise InputError(f"the core's logic delay is {delay:.0f} ns; use --pipeline")
    else:
        # So that 166.67 and 166.66 both mean 6 ns.
        least = 1000 / mhz * 0.9999
    period = next(period for period in _PERIODS if period >= least)
    log.info("The board's clock is %.2f MHz (%d ns)", 1000 / period, period)
    return period, {"clock_mhz": round(1000 / period, 6), **about}


def logic_delay(top: str, sources: Mapping[str, bytes]) -> float:
    from sqnet.flows import yosys

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, Path(name).name) for name in sources]
        for path, content in zip(paths, sources.values(), strict=True):
            path.write_bytes(content)
        return yosys.synthesise(paths, top).logic_delay_ns
