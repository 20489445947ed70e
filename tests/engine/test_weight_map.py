from dataclasses import replace

import numpy as np
import pytest
from engine.machines import machine_of
from random_graphs import random_quant_graph

from sqnet.graph import files
from sqnet.graph.errors import InputError
from sqnet.graph.weight_map import WeightMap, pack
from sqnet.hdl.engine.plan.lanes import Lanes


@pytest.fixture(scope="module")
def graph():
    return random_quant_graph(3, form="image", having={"per_channel"})


@pytest.fixture(scope="module")
def weight_map(graph):
    return machine_of(graph, Lanes(4, 2, 1, 2, paired=True)).pipeline.parameters.weight_map


def with_layer(graph, old, **changes):
    nodes = tuple(replace(layer, **changes) if layer is old else layer for layer in graph.nodes)
    return replace(graph, nodes=nodes)


def test_codes_run_on_into_the_next_address():
    parts = [
        (np.array([0, 6]), np.array([-2, 0b010011]), 6),
        (np.array([28]), np.array([0x1ABC]), 16),
    ]
    assert pack(parts, 8).tolist() == [[0, 0xFE], [1, 0x04], [3, 0xC0], [4, 0xAB], [5, 0x01]]


def test_a_stored_map_gives_the_same_image(graph, weight_map, tmp_path):
    (path := tmp_path / "map.npz").write_bytes(files.dumps(weight_map))
    assert np.array_equal(files.load(path, WeightMap).image(graph), weight_map.image(graph))


def test_other_weights_are_accepted(graph, weight_map):
    layer = next(layer for layer in graph.nodes if layer.weight_format)
    other = with_layer(graph, layer, op=replace(layer.op, weight=layer.op.weight[..., ::-1]))
    weight_map.check(graph, other)
    assert not np.array_equal(weight_map.image(other), weight_map.image(graph))


def test_another_requantiser_is_refused_by_its_layers_name(graph, weight_map):
    layer = next(layer for layer in graph.nodes if layer.requantise)
    other = with_layer(
        graph, layer, requantise=replace(layer.requantise, offset=layer.requantise.offset + 1)
    )
    with pytest.raises(InputError, match=f"requantiser of layer '{layer.name}'"):
        weight_map.check(graph, other)
