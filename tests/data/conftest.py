import logging

import numpy as np
import pytest

from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Linear, Shape, Window
from sqnet.graph.provenance import Provenance


@pytest.fixture
def notes(caplog):
    """What the readers tell the user."""
    caplog.set_level(logging.INFO, "sqnet")
    return caplog


@pytest.fixture(scope="session")
def imported():
    """A model from elsewhere, of which the readers know only the input and the labels."""

    def make(shape, labels=("0", "1"), **fields):
        shape = Shape(*shape) if isinstance(shape, tuple) else Shape(1, 1, shape)
        op = Linear(np.ones((*shape, len(labels))), np.zeros(len(labels)), Window(shape[:2]))
        return Model(Graph(shape, (Node("head", op, (INPUT,)),)), tuple(labels), **fields)

    return make


@pytest.fixture(scope="session")
def viewer(imported):
    """A model that takes pixels from 0 to 1."""
    return lambda shape, **fields: imported(shape, reader={"kind": "images"}, **fields)


@pytest.fixture(scope="session")
def trained(imported):
    """A model with all that training stores about a data set."""

    def make(data):
        info = {"split": data.split_record}
        return imported(
            tuple(data.shape),
            data.labels,
            positive=data.positive,
            reader=data.lasting_reader,
            info=Provenance(**info),
        )

    return make
