"""The one trainer, for any graph."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, assert_never

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sqnet.data.dataset import Dataset, Target, spaced
from sqnet.golden.floating import Array
from sqnet.graph.errors import InputError
from sqnet.graph.files import dumps
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.ops import Linear
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.running import batches, run_float
from sqnet.support.progress import log, track
from sqnet.training import coordinates, objective, optimisers
from sqnet.training.batching import epoch_batches, for_crops
from sqnet.training.checkpoints import Checkpoints, History
from sqnet.training.objective import Batch, FixedPoint, Goal
from sqnet.training.recipes import Recipe

#: The most entries in a run's history, and the most of them that have validation figures.
RECORDS, VALIDATIONS = 100, 10
#: The share of the steps over which an annealed learning rate rises, and its share at the end.
WARM_UP, FINAL_RATE = 0.05, 0.01
#: The layers' inputs are measured on this many input values, but never on fewer samples than this.
CENTRING_VALUES, MIN_CENTRING_SAMPLES = 1 << 18, 4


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
    goal = _goal(model, dataset, teacher)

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
        y = rows[:0] if dataset.y is None else dataset.y
        data = (dataset.source.keys, y, rows, dataset.splits.get("val", rows[:0]))
        options = repr((recipe, seed, fresh, fixed)).encode() + (dumps(teacher) if teacher else b"")
        if saved := checkpoints.begin(dumps(model), options, *(a.tobytes() for a in data)):
            state, history = jax.tree.unflatten(jax.tree.structure(state), saved[0]), saved[1]

    # A teacher's values are no measure of the truth.
    validated = "val" in dataset.splits and dataset.has_truth and goal.target == dataset.target
    for epoch in track(range(history[-1]["epoch"] if history else 0, epochs), "Training"):
        active, rng = early if epoch < early_epochs else graph, np.random.default_rng([seed, epoch])
        losses: list[float] = []
        for batch in epoch_batches(model, active, dataset, rows, recipe, rng):
            counts = epoch * steps + len(losses) + np.arange(len(batch.y))
            done = (counts + 0.5) / (epochs * steps)
            state, more = _descend(
                state, active.nodes, centres, taught, batch, done, len(rows), recipe, fixed, goal
            )
            losses += more.tolist()
        if not np.isfinite(losses).all():
            raise InputError(f"training diverged in epoch {epoch + 1}; lower --learning-rate")
        if _due(epoch, epochs, RECORDS):
            history.append({"epoch": epoch + 1, "loss": round(float(np.mean(losses)), 6)})
            if validated and _due(epoch, epochs, VALIDATIONS):
                nodes = _trained(graph, state[0], centres, fixed)
                history[-1] |= _validate(model, nodes, dataset, recipe, fixed, goal)
                _log(history[-1], epochs)
            if checkpoints:
                checkpoints.save(jax.tree.leaves(state), history)

    graph = without_formats(graph, _trained(graph, state[0], centres, fixed))
    return replace(model, graph=graph, info=replace(model.info, history=history))


def without_formats(graph: Graph[Node], nodes: tuple[Node, ...]) -> Graph[Node]:
    """A float graph like ``graph``, of ``nodes``."""
    plain = tuple(Node(node.name, node.op, node.inputs, node.activation) for node in nodes)
    return Graph(graph.input_shape, plain, graph.kind)


def _goal(model: Model, dataset: Dataset, teacher: Model | None) -> Goal:
    channels, rows = model.graph.score_count, spaced(dataset.rows("train"), dataset.shape)
    match model.graph.kind:
        case Classes():
            return Goal("classes", channels)
        case MultiLabel():
            return Goal("labels", channels)
        case Values() if model.softmax or (dataset.target == "masks" and not teacher):
            return Goal("masks", channels)
        case Values():
            wanted = run_float(teacher, dataset, rows).scores if teacher else dataset.truth(rows)
            target: Target = "inputs" if dataset.target == "inputs" else "values"
            return Goal(target, channels, float(np.std(wanted)) or 1.0)
        case kind:
            assert_never(kind)


def _log(entry: dict[str, float], epochs: int) -> None:
    text = f"loss {entry['loss']:.4f}, validation loss {entry['val_loss']:.4f}"
    if "val_accuracy" in entry:
        text += f" and accuracy {entry['val_accuracy']:.3f}"
    log.info("Epoch %d of %d: %s", entry["epoch"], epochs, text)


def _due(epoch: int, epochs: int, times: int) -> bool:
    """True after ``times`` evenly spread epochs, the last among them."""
    return (epoch + 1) * times // epochs > epoch * times // epochs


def _schedule(recipe: Recipe) -> optax.Schedule:
    """The learning rate, by the share of the run that is done."""
    rate = recipe.learning_rate
    if not recipe.anneal:
        return optax.constant_schedule(rate)
    return optax.warmup_cosine_decay_schedule(0, rate, WARM_UP, 1, FINAL_RATE * rate)


@partial(jax.jit, static_argnames=("recipe", "fixed", "goal"))
def _descend(
    state: Any,
    nodes: tuple[Node, ...],
    centres: dict[str, coordinates.Centre],
    teacher: tuple[Node, ...] | None,
    group: Batch,
    done: Array,
    samples: int,
    recipe: Recipe,
    fixed: FixedPoint | None,
    goal: Goal,
) -> tuple[Any, Array]:
    """One step for each batch of ``group``: the new state, and each batch's mean loss."""
    parts, size = group.x.shape[1:3]

    def prepare(matrices: coordinates.Matrices) -> tuple[tuple[Node, ...], Array]:
        folded = coordinates.fold(nodes, matrices, centres)
        cost = objective.penalty(folded, recipe, samples, fixed)
        return objective.rounded(folded, centres, fixed), cost

    def loss(ready: tuple[Node, ...], part: Batch) -> Array:
        z = objective.accumulators(ready, part.x, part.keep, fixed)
        if teacher:
            taught = objective.accumulators(teacher, part.x, 1.0, None)
            wanted = objective.beliefs(teacher[-1], taught, goal)
        else:
            wanted = objective.targets(part.y, goal, recipe.smoothing)
        return objective.losses(ready[-1], z, wanted, recipe.loss, goal).sum() / (parts * size)

    def step(state: Any, work: tuple[Batch, Array]) -> tuple[Any, Array]:
        (matrices, moments), (batch, share) = state, work
        rate = _schedule(recipe)(share)
        (ready, _), pull_back = jax.vjp(prepare, matrices)

        def add(sums: Any, part: Batch) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, sums, jax.value_and_grad(loss)(ready, part)), None

        (mean, slopes), _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, (0.0, ready)), batch)
        (gradients,) = pull_back((slopes, jnp.ones(())))
        moves, moments = optimisers.direction(recipe).update(gradients, moments, matrices)
        return (jax.tree.map(lambda m, move: m - rate * move, matrices, moves), moments), mean

    return jax.lax.scan(step, state, (group, done))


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


_accumulators = jax.jit(objective.accumulators, static_argnames="fixed")


def _validate(
    model: Model,
    nodes: tuple[Node, ...],
    dataset: Dataset,
    recipe: Recipe,
    fixed: FixedPoint | None,
    goal: Goal,
) -> dict[str, float]:
    graph, rows = model.graph, dataset.rows("val")
    nodes, y = jax.device_put(nodes), dataset.truth(rows)
    inputs = (model.standardise(dataset.samples(rows[b])) for b in batches(graph, len(rows)))
    z = np.concatenate([np.asarray(_accumulators(nodes, x, 1.0, fixed)) for x in inputs])
    wanted = objective.targets(y, goal, recipe.smoothing)
    loss = objective.losses(graph.output, z, wanted, recipe.loss, goal).mean()
    figures = {"val_loss": round(float(loss), 6)}
    if not isinstance(graph.kind, Values):
        figures["val_accuracy"] = float(np.mean(graph.kind.decide(z, graph.kind.margin) == y))
    return figures
