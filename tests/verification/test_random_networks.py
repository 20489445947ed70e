"""Random networks of every size and feature, on random hardware: the Verilog against golden."""

import re

import pytest
from engine.machines import machine_of
from random_designs import check_design, core_design
from random_graphs import FEATURES, features_of, random_quant_graph
from random_hardware import check_number, draw

from sqnet.graph.errors import CheckError
from sqnet.hdl.engine.backend import EnginePlan
from sqnet.hdl.engine.plan.lanes import Lanes

NETWORKS, BATCH = 1000, 20


@pytest.mark.parametrize("number", range(6))
def test_a_few_networks(number):
    check_number(number)


def test_a_read_that_meets_a_write_would_be_noticed(tmp_path):
    graph = random_quant_graph(1, form="image", only={"classes", "relu", "add"})
    machine = machine_of(graph, Lanes(1, 1, 1, 1, False), price=0)
    design = core_design(EnginePlan(machine), tmp_path)
    check_design(design, only=["samples"])
    # As if every write were to the word that is being read.
    (path,) = design.source_paths
    text, count = re.subn(r" && \w+ == \w+ \? ~", " ? ~", path.read_text())
    path.write_text(text)
    assert count
    with pytest.raises(CheckError, match="layer"):
        check_design(design, only=["samples"])


@pytest.mark.regression
@pytest.mark.parametrize("first", range(0, NETWORKS, BATCH))
def test_a_thousand_networks(first):
    for number in range(first, first + BATCH):
        print("network", number)
        check_number(number)


@pytest.mark.regression
def test_the_thousand_reach_where_hardware_goes():
    plans = [draw(number) for number in range(NETWORKS)]
    assert sum(plan.area.bram + plan.area.uram > 0 for plan in plans) >= NETWORKS / 3
    assert sum(len(plan.graph.nodes) >= 10 for plan in plans) >= NETWORKS / 5
    engines = [plan for plan in plans if plan.summary["backend"] == "engine"]
    assert set().union(*(features_of(plan.graph) for plan in engines)) == FEATURES
    assert len(plans) - len(engines) >= NETWORKS / 10
