"""The cocotb tests of `sqnet verify`: one for each scenario. Runs inside the simulator."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import cocotb
import numpy as np

from sqnet.verification import scenarios, session
from sqnet.verification.bench import Bench
from sqnet.verification.effort import Allowance
from sqnet.verification.monitors import Failure

JOB = json.loads(Path(session.JOB).read_bytes())
SHARED = Path(JOB["shared"])


@cocotb.test()
@cocotb.parametrize(name=[cocotb.Param(name, name) for name in JOB["scenarios"]])
async def scenario(dut: Any, name: str) -> None:
    bench, allowance = Bench(dut), Allowance(**JOB["allowance"])
    codes, ids = np.load(SHARED / session.CODES, mmap_mode="r"), np.load(SHARED / session.IDS)
    compared, coverage = Counter[str](), Counter[str]()
    tally: dict[str, Any] = {"samples": 0, "cycles": 0, "timing": {}}
    tally |= {"compared": compared, "coverage": coverage}
    progress = Path(session.PROGRESS)
    progress.write_text(name)
    try:
        for traffic in scenarios.runs(name, bench.design, allowance, codes, ids, JOB["seed"]):
            outcome = await bench.run(traffic)
            tally["samples"] += len(outcome.scores)
            tally["cycles"] += outcome.cycles
            tally["timing"] |= outcome.timing
            compared.update(outcome.compared)
            coverage.update(outcome.coverage)
            progress.write_text(f"{name} ({tally['samples']:,} results so far)")
        if not (compared.total() or tally["samples"]):
            raise Failure("no probe showed any value, so nothing was compared", tally["cycles"])
    except Failure as failure:
        tally["failed_at"] = failure.cycle
        raise
    finally:
        Path(f"{name}.json").write_text(json.dumps(tally))
