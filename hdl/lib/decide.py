"""The class that a layer's totals stand for."""

from collections.abc import Sequence

from amaranth import Cat, Mux, Shape, Signal, Value

from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import resize, tree_levels


def decide(stages: Stages, totals: Sequence[Value], *, threshold: int = 0) -> Value:
    """The index of the largest total, the lowest on a tie, `decide_latency` stages later.

    A single total gives 1 where it is above ``threshold``.
    """
    if len(totals) == 1:
        stages.count(lut=len(totals[0]) / 4)
        return stages(totals[0] > threshold, "label")

    # A knock-out, in which each round gives the winner's index one more bit.
    field: list[tuple[Value, Value]] = [(total, Cat()) for total in totals]
    for level in range(tree_levels(len(totals))):
        winners = []
        for i in range(0, len(field), 2):
            total, index = field[i]
            wins = Value.cast(0)
            for rival, rival_index in field[i + 1 : i + 2]:
                wins = stages.wire(rival > total, f"wins{level}_{i // 2}")
                stages.count(lut=len(total) * (0.7 + (len(field) > 2)) + level)
                total = Mux(wins, rival, total)
                index = resize(Mux(wins, rival_index, index), index.shape())
            if len(field) > 2:
                # The reset keeps a total with several byes out of a slow shift register.
                total = stages(total, f"best{level}_{i // 2}", reset=i + 1 == len(field))
            winners.append((total, stages(Cat(index, wins), f"label{level}_{i // 2}")))
        field = winners
    return field[0][1]


def decide_latency(count: int) -> int:
    return max(tree_levels(count), 1)


def tally_decision(stages: Stages, totals: Sequence[Shape]) -> None:
    """Add the area of `decide` to the tally of ``stages``."""
    dry = Stages(None, "", registered=stages.registered)
    decide(dry, [Signal(shape) for shape in totals])
    stages.add(dry.area)
