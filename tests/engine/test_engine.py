"""The engine's Verilog against golden."""

import pytest
from engine.machines import random_machine
from random_designs import check
from random_graphs import random_quant_graph

from sqnet.hdl.engine.backend import EnginePlan


@pytest.mark.parametrize("seed", range(10))
def test_any_machine_runs_any_graph(seed):
    check(EnginePlan(random_machine(random_quant_graph(seed), seed)))
