"""How much a pass means: the share of small faults in the Verilog that `verify` catches."""

import pytest

from sqnet.checks.samples import prepare
from sqnet.verification import mutation


@pytest.mark.regression
def test_only_a_mutant_that_changes_nothing_is_shown_equivalent(tiny_mlp, tmp_path):
    commands = mutation.write_mutants(tiny_mlp, tmp_path, count=20, seed=1)
    inversion = next(command for command in commands if "-mode inv" in command)
    assert mutation.equivalent(tiny_mlp, "mutate -mode none", tmp_path / "same")
    assert not mutation.equivalent(tiny_mlp, inversion, tmp_path / "inverted")


@pytest.mark.regression
@pytest.mark.parametrize("name", ["wbc_design", "small_cnn"])
def test_mutants_are_caught(request, name):
    with prepare(request.getfixturevalue(name), "verilator") as job:
        mutants = mutation.measure(job.session, count=100)
    survivors = [m.command for m in mutants if not (m.caught_by or m.equivalent)]
    assert len(mutants) == 100 and mutation.score(mutants) >= 0.95, survivors
