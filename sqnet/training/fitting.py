"""The one trainer, for any graph."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.golden.floating import Array
from sqnet.graph.errors import InputError
from sqnet.graph.files import dumps
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.ops import Linear, Shape
from sqnet.graph.outputs import Classes
from sqnet.running import batches
from sqnet.support.progress import log, track
from sqnet.training import coordinates, objective, optimisers
from sqnet.training.batching import epoch_batches, for_crops
from sqnet.training.checkpoints import Checkpoints, History
from sqnet.training.objective import Batch, FixedPoint
from sqnet.training.recipes import Recipe

#: The most entries in a run's history, and the most of them that have validation figures.
RECORDS, VALIDATIONS = 100, 10
#: The share of the steps over which an annealed learning rate rises, and its share at the end.
WARM_UP, FINAL_RATE = 0.05, 0.01
#: The layers' inputs are measured on this many input values, but never on fewer samples than this.
CENTRING_VALUES, MIN_CENTRING_SAMPLES = 1 << 18, 4
PROGRESS = (
    "Epoch %(epoch)d of %(epochs)d: loss %(loss).4f, "
    "validation loss %(val_loss).4f and accuracy %(val_accuracy).3f"
)


def fit(
    model: Model,
    dataset: Dataset,
    recipe: Recipe,
    *,
    seed: int = 0,
    fresh: bool = False,
    fixed: FixedPoint | None = None,
    teacher: Model | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """``model`` trained on the training split. The result is the last epoch's, whatever its score.

    ``fresh`` weights are random. With ``fixed``, the nodes are `Layer`s that hold floats, and the
    result's parameters lie exactly in their formats. A ``teacher``'s probabilities take the place
    of the classes. A run that is resumed from ``checkpoints`` ends as an unbroken one does.
    """
    graph, rows = model.graph, dataset.rows("train")
    steps = math.ceil(len(rows) / recipe.batch_size)
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps))
    early_epochs = int(recipe.cropped * epochs)
    early = for_crops(graph) if early_epochs else graph

    taught = teacher.graph.nodes if teacher else None

    sample = None
    if recipe.centre:
        count = max(CENTRING_VALUES // math.prod(graph.input_shape), MIN_CENTRING_SAMPLES)
        picked = np.random.default_rng(seed).choice(rows, min(count, len(rows)), replace=False)
        sample = model.standardise(dataset.samples(picked))
    matrices, centres = coordinates.start(graph.nodes, sample, fresh=fresh)
    if not matrices:
        raise InputError("the model has no weights to train")
    state: Any = (matrices, optimisers.direction(recipe).init(matrices))
    history: History = []
    if checkpoints:
        data = (dataset.source.keys, dataset.truth(), rows, dataset.splits.get("val", rows[:0]))
        options = repr((recipe, seed, fresh, fixed)).encode() + (dumps(teacher) if teacher else b"")
        if saved := checkpoints.begin(dumps(model), options, *(a.tobytes() for a in data)):
            state, history = jax.tree.unflatten(jax.tree.structure(state), saved[0]), saved[1]

    for epoch in track(range(history[-1]["epoch"] if history else 0, epochs), "Training"):
        active, rng = early if epoch < early_epochs else graph, np.random.default_rng([seed, epoch])
        losses: list[float] = []
        for batch in epoch_batches(model, active, dataset, rows, recipe, rng):
            done = epoch * steps + len(losses) + np.arange(len(batch.y))
            now = _rates(recipe, (done + 0.5) / (epochs * steps))
            state, more = _descend(
                state, active.nodes, centres, taught, batch, now, len(rows), recipe, fixed
            )
            losses += more.tolist()
        if not np.isfinite(losses).all():
            raise InputError(f"training diverged in epoch {epoch + 1}; lower --learning-rate")
        if _due(epoch, epochs, RECORDS):
            history.append({"epoch": epoch + 1, "loss": round(float(np.mean(losses)), 6)})
            if "val" in dataset.splits and _due(epoch, epochs, VALIDATIONS):
                nodes = _trained(graph, state[0], centres, fixed)
                history[-1] |= _validate(model, nodes, dataset, recipe, fixed)
                log.info(PROGRESS, history[-1] | {"epochs": epochs})
            if checkpoints:
                checkpoints.save(jax.tree.leaves(state), history)

    graph = without_formats(graph.input_shape, _trained(graph, state[0], centres, fixed))
    return replace(model, graph=graph, info=replace(model.info, history=history))


def without_formats(shape: Shape, nodes: tuple[Node, ...]) -> Graph[Node]:
    return Graph(shape, tuple(Node(n.name, n.op, n.inputs, n.activation) for n in nodes))


def _due(epoch: int, epochs: int, times: int) -> bool:
    """True after ``times`` evenly spread epochs, the last among them."""
    return (epoch + 1) * times // epochs > epoch * times // epochs


def _rates(recipe: Recipe, done: np.ndarray) -> np.ndarray:
    """The learning rates when these shares of the run are ``done``."""
    falling = (1 + np.cos(np.pi * np.maximum(done - WARM_UP, 0) / (1 - WARM_UP))) / 2
    share = np.minimum(done / WARM_UP, FINAL_RATE + (1 - FINAL_RATE) * falling)
    return recipe.learning_rate * np.where(recipe.anneal, share, 1)


@partial(jax.jit, static_argnames=("recipe", "fixed"))
def _descend(
    state: Any,
    nodes: tuple[Node, ...],
    centres: dict[str, coordinates.Centre],
    teacher: tuple[Node, ...] | None,
    group: Batch,
    rates: Array,
    samples: int,
    recipe: Recipe,
    fixed: FixedPoint | None,
) -> tuple[Any, Array]:
    """One step for each batch of ``group``: the new state, and each batch's mean loss."""
    parts, size = group.y.shape[1:]

    def prepare(matrices: coordinates.Matrices) -> tuple[tuple[Node, ...], Array]:
        folded = coordinates.fold(nodes, matrices, centres)
        return objective.rounded(folded, centres, fixed), objective.penalty(
            folded, recipe, samples, fixed
        )

    def loss(ready: tuple[Node, ...], part: Batch) -> Array:
        z = objective.totals(ready, part.x, part.keep, fixed)
        if teacher:
            wanted = objective.beliefs(teacher[-1], objective.totals(teacher, part.x, 1.0, None))
        else:
            wanted = objective.targets(z, part.y, recipe.smoothing)
        return objective.losses(ready[-1], z, wanted, recipe.loss).sum() / (parts * size)

    def step(state: Any, work: tuple[Batch, Array]) -> tuple[Any, Array]:
        (matrices, moments), (batch, rate) = state, work
        (ready, _), pull_back = jax.vjp(prepare, matrices)

        def add(sums: Any, part: Batch) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, sums, jax.value_and_grad(loss)(ready, part)), None

        (mean, slopes), _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, (0.0, ready)), batch)
        (gradients,) = pull_back((slopes, jnp.ones(())))
        moves, moments = optimisers.direction(recipe).update(gradients, moments, matrices)
        return (jax.tree.map(lambda m, move: m - rate * move, matrices, moves), moments), mean

    return jax.lax.scan(step, state, (group, rates))


def _trained(
    graph: Graph[Node],
    matrices: coordinates.Matrices,
    centres: dict[str, coordinates.Centre],
    fixed: FixedPoint | None,
) -> tuple[Node, ...]:
    folded = coordinates.fold(graph.nodes, jax.device_get(matrices), centres)
    nodes = jax.tree.map(lambda a: np.asarray(a, float), objective.rounded(folded, centres, fixed))
    if not all(np.isfinite(n.op.weight).all() for n in nodes if isinstance(n.op, Linear)):
        raise InputError("training diverged; lower --learning-rate")
    return nodes


_totals = jax.jit(objective.totals, static_argnames="fixed")


def _validate(
    model: Model,
    nodes: tuple[Node, ...],
    dataset: Dataset,
    recipe: Recipe,
    fixed: FixedPoint | None,
) -> dict[str, float]:
    graph, rows = model.graph, dataset.rows("val")
    nodes, y = jax.device_put(nodes), dataset.truth()[rows]
    inputs = (model.standardise(dataset.samples(rows[b])) for b in batches(graph, len(rows)))
    z = np.concatenate([np.asarray(_totals(nodes, x, 1.0, fixed)) for x in inputs])
    wanted = objective.targets(z, y, recipe.smoothing)
    loss = objective.losses(graph.output, z, wanted, recipe.loss).mean()
    return {
        "val_loss": round(float(loss), 6),
        "val_accuracy": float(np.mean(Classes().decide(z, 0) == y)),
    }
