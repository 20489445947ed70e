"""The random graphs that other tests rely on: every feature is drawn, and values stay lively."""

import numpy as np
import pytest
from random_graphs import FEATURES, FORMS, VERSION_1, features_of, random_quant_graph

from sqnet.golden import reference
from sqnet.verification.vectors import noise


def test_every_feature_is_drawn():
    graphs = [random_quant_graph(seed) for seed in range(120)]
    assert set().union(*map(features_of, graphs)) == FEATURES


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", ["deep", "wide"])
def test_results_depend_on_fresh_inputs(size, form):
    for seed in range(4):
        graph = random_quant_graph(seed, size=size, form=form)
        _, scores = reference.run(graph, noise(graph, 16, np.random.default_rng(seed)))
        assert len(np.unique(scores, axis=0)) > 1
        assert graph.is_dense == (form == "dense")
        assert len(graph.nodes) > 6 or size == "wide"


@pytest.mark.parametrize("feature", sorted(FEATURES))
def test_a_feature_can_be_asked_for(feature):
    assert feature in features_of(random_quant_graph(0, having={feature}))


def test_a_subset_is_kept_to():
    graphs = [random_quant_graph(seed, only=VERSION_1) for seed in range(40)]
    assert set().union(*map(features_of, graphs)) == VERSION_1
