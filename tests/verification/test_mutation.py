"""How much a pass means: the share of small faults in the Verilog that a default run catches."""

import pytest

import sqnet
from sqnet.checks.samples import prepare
from sqnet.verification import mutation
from sqnet.verification.mutants import Netlist

pytestmark = pytest.mark.regression


def test_only_a_mutant_that_changes_nothing_is_shown_equivalent(tiny_mlp):
    netlist = Netlist(tiny_mlp)
    commands = netlist.draw(20, seed=1)
    inversion = next(command for command in commands if "-mode inv" in command)
    assert netlist.equivalent("mutate -mode none") and not netlist.equivalent(inversion)


@pytest.fixture
def full_size_cnn(tmp_path):
    return sqnet.generate("faa-cnn", tmp_path / "design")


# The engine has more mutants that differ only in states which it never reaches, and those count.
@pytest.mark.parametrize(
    ("name", "count", "share"),
    [("wbc_design", 200, 0.99), ("small_cnn", 200, 0.95), ("full_size_cnn", 20, 1)],
)
def test_mutants_are_caught(request, name, count, share):
    with prepare(request.getfixturevalue(name), "verilator") as job:
        mutants = mutation.Trial(job.session, count).judge_all()
    survivors = [m.command for m in mutants if not (m.caught_by or m.equivalent)]
    assert len(mutants) == count and mutation.score(mutants) >= share, survivors
