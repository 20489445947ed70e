"""Random topologies, word lengths, rounding and hardware: the Verilog against the golden model."""

import tempfile

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from networks import model_of, random_quantised

import sqnet
from sqnet.delivery import write_design
from sqnet.hdl.planning import WEIGHT_MODES, Hardware, plan
from sqnet.verification.effort import Allowance

#: Seeds have no simpler neighbours, so shrinking would only cost time.
UNSHRUNK = (Phase.explicit, Phase.generate)
#: Icarus sees X and needs no compiler, but is slow on a core of more cycles than this.
ICARUS_CYCLES = 250


@st.composite
def designs(draw, first=0):
    seed = first + draw(st.integers(0, 2**20))
    graph = random_quantised(seed)
    assume(any(map(graph.parameters, graph.nodes)))  # With no weights there is nothing to build.
    sizes = [{"multipliers": count} for count in (1, 2, 3, 4, 6, 9, 12, 16, 27, 40, 72)]
    sizes += [{"sharing": factor} for factor in (1, 2, 3, 5, 16)]
    if graph.is_dense:
        sizes += [{}, {"pipeline": True}] * 12
    size, weights = draw(st.sampled_from(sizes)), draw(st.sampled_from(WEIGHT_MODES))
    return seed, Hardware(**size, weights=weights)


def check(seed, hardware):
    graph = random_quantised(seed)
    with tempfile.TemporaryDirectory() as folder:
        design = write_design(model_of(graph), plan(graph, hardware), folder)
        sim = "icarus" if design.timing.interval_cycles < ICARUS_CYCLES else "verilator"
        effort = Allowance.of(design, sim, 1, 1, None).full_effort
        result = sqnet.verify(design, sim=sim, seed=seed, effort=max(effort, 0.03), samples=3)
    assert {scenario.status for scenario in result.scenarios} == {"passed"}


@settings(max_examples=4, phases=UNSHRUNK)
@given(designs())
def test_a_few_networks(case):
    check(*case)


@pytest.mark.regression
@pytest.mark.parametrize("part", range(1, 11))
def test_two_hundred_networks(part):
    seen = set()

    @settings(max_examples=20, phases=UNSHRUNK)
    @given(designs(first=part << 20))
    def run(case):
        assume(case[0] not in seen)
        check(*case)
        seen.add(case[0])

    run()
    assert len(seen) == 20
