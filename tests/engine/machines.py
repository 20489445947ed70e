"""Engines with lanes, DSPs, memories and jobs drawn at random, whatever the search would choose."""

import numpy as np

from sqnet.constraints.families import family
from sqnet.hdl.engine.plan.fabric import Fabric
from sqnet.hdl.engine.plan.lanes import Lanes
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.machine import Machine, Pipeline

FAMILIES = ("xc7", "xcup", "ecp5", "ice40")


def machine_of(graph, lanes, *, rows=1, family_name="xc7", price=150, constant=False, hard=None):
    fabric = Fabric(family(family_name), price)
    return Machine(
        Pipeline(Lowered(graph, lanes.inputs), lanes, fabric, constant, hard or {}), rows
    )


def random_machine(graph, seed):
    rng = np.random.default_rng([seed, 14])
    results = int(rng.choice([1, 1, 2, 3]))
    inputs, outputs = results << int(rng.integers(3)), results * int(rng.integers(1, 4))
    paired = inputs % 2 == 0 and rng.random() < 0.7
    lanes = Lanes(inputs, outputs, int(rng.choice([1, 1, 2, 3, 4])), results, paired)
    options = {
        "rows": float(rng.choice([1 / 16, 1 / 2, 1, 2, 64])),
        "family_name": str(rng.choice(FAMILIES)),
        # At no price every memory is a block RAM.
        "price": float(rng.choice([0, 150])),
        "constant": bool(rng.random() < 0.25),
    }
    sites = machine_of(graph, lanes, **options).pipeline.sites
    hard = {site.name: int(rng.integers(site.copies + 1)) for site in sites if rng.random() < 0.3}
    return machine_of(graph, lanes, hard=hard, **options)
