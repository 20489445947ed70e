"""Random networks of every size and feature, on random hardware: the Verilog against golden."""

import pytest
from random_graphs import FEATURES, features_of
from random_hardware import check_number, draw

NETWORKS, BATCH = 1000, 20


@pytest.mark.parametrize("number", range(6))
def test_a_few_networks(number):
    check_number(number)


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
