"""The front and the recommendation, against their definitions."""

from hypothesis import given
from hypothesis import strategies as st

from sqnet.sweeps.choosing import Constraints, best, front

rates, counts = st.sampled_from([0.9, 0.99, 1.0]), st.integers(1, 4)
figures = {"accuracy": rates, "agreement": rates, "cycles": counts, "size": counts, "dsp": counts}
figures["loss"] = st.sampled_from([0, 0.01, 0.5])
states = {"fits": st.booleans(), "error": st.sampled_from([None, None, "failed"])}
tables = st.lists(st.fixed_dictionaries(figures | states), max_size=20)


def cost(row):
    return row["loss"], -row["accuracy"], -row["agreement"], row["cycles"], row["size"]


@given(tables)
def test_the_front_is_every_unbeaten_point_once(rows):
    costs = {cost(row) for row in rows if not row["error"]}
    beaten = {a for a in costs for b in costs - {a} if all(map(lambda x, y: y <= x, a, b))}
    assert sorted(map(cost, front(rows))) == sorted(costs - beaten)


@given(tables, st.sampled_from([("smallest", "size"), ("fastest", "cycles")]))
def test_the_best_point_meets_the_constraints_and_no_better_one_does(rows, wish):
    allowed = [r for r in rows if r["fits"] and not r["error"]]
    allowed = [r for r in allowed if r["loss"] <= 0.01 and r["dsp"] <= 2]
    found = best(rows, Constraints(max_dsp=2), wish[0])
    assert found in allowed or (found is None and not allowed)
    assert all(found[wish[1]] <= row[wish[1]] for row in allowed)
