"""From a user's options to a trained model, for each kind of network."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.splitting import record
from sqnet.graph.errors import InputError, require
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.provenance import Provenance
from sqnet.quantiser.widths import Widths, read_formats
from sqnet.training import architectures, recipes, threshold
from sqnet.training.architectures import ACTIVATIONS, CNNS, SIGMOID
from sqnet.training.checkpoints import Checkpoints
from sqnet.training.recipes import COOKBOOKS, Cookbook, Recipe, ThresholdSearch

DEFAULT_HIDDEN = (5,)
#: Far past what any FPGA holds.
MAX_LAYERS, MAX_WEIGHTS = 64, 20_000_000
MAX_PIXELS = 1024 * 1024
#: Values read at a time to measure the features.
MEASURED_VALUES = 1 << 22

_RECIPE = {field.name for field in fields(Recipe)}
_WIDTHS = {field.name for field in fields(Widths)}
_TOPOLOGY = {"hidden", "activation", "lean"}
OPTIONS = {"recipe"} | _RECIPE | _WIDTHS | _TOPOLOGY


@dataclass(frozen=True)
class Method:
    """Everything about a run but its data and seed."""

    #: An architecture's name, or a model to fine-tune.
    start: str | Model
    recipe: Recipe
    threshold: ThresholdSearch
    widths: Widths
    hidden: tuple[int, ...]
    activation: str
    lean: bool

    @classmethod
    def of(cls, start: str | Model, options: Mapping[str, Any]) -> "Method":
        """Check ``options``, and refuse any that would have no effect."""
        name = start if isinstance(start, str) else "fine-tuning"
        if unknown := sorted(options.keys() - OPTIONS):
            raise InputError(
                f"no option is called {unknown[0]!r}; they are {', '.join(sorted(OPTIONS))}"
            )
        if (style := options.get("recipe", "default")) not in COOKBOOKS:
            raise InputError(f"--recipe must be {' or '.join(COOKBOOKS)}, not {style!r}")
        if options.get("lean", False) not in (False, True):
            raise InputError(f"lean must be 0 or 1, not {options['lean']!r}")
        book, lean = COOKBOOKS[style], bool(options.get("lean"))
        widths = Widths(**{key: options[key] for key in options.keys() & _WIDTHS})
        if widths.formats not in (None, "paper"):  # so that a bad file is refused before training
            widths = replace(widths, formats=read_formats(options["formats"], dense=False))

        if (recipe := _recipe(book, start, lean)) is None:
            raise InputError(f"--recipe {style} has no recipe for {'--lean' if lean else name}")
        if isinstance(start, Model):
            # New word lengths ask for the same model in fewer bits; without them, for a better one.
            recipe = replace(recipe, distil=widths != Widths())
        idle = _idle_options(start, lean)
        if given := sorted(key for key in idle & options.keys() if options[key] is not False):
            raise InputError(f"--{given[0].replace('_', '-')} does not apply to {name}")
        recipe = recipe.changed(**{key: options[key] for key in options.keys() & _RECIPE})

        hidden = tuple(np.ravel(options.get("hidden", DEFAULT_HIDDEN)).tolist())
        if len(hidden) > MAX_LAYERS or not all(isinstance(n, int) and n > 0 for n in hidden):
            raise InputError(f"--hidden must be up to {MAX_LAYERS} widths from 1, not {hidden}")
        activation = options.get("activation", "relu" if lean else "sqish")
        if activation not in ACTIVATIONS:
            raise InputError(
                f"--activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}"
            )
        return cls(start, recipe, book.threshold, widths, hidden, activation, lean)

    def train(self, dataset: Dataset, seed: int, checkpoints: Checkpoints | None = None) -> Model:
        """A model that has seen only the training split of ``dataset``."""
        self.check(dataset)
        if self.start == "threshold":
            graph, found = threshold.search(dataset, self.threshold)
            return _model(graph, dataset, {"architecture": self.start, "thresholds": found})

        for module in ("jax", "optax"):
            require(module, "train")
        from sqnet.training.aware import fine_tune, lean_widths
        from sqnet.training.fitting import fit

        about = {"recipe": asdict(self.recipe), "seed": seed}
        if isinstance(self.start, str):
            about["architecture"] = self.start
        if isinstance(self.start, Model):
            model = _adopted(self.start, dataset, about)
            # Otherwise it learns in float first, as binary points set now could prove too tight.
            if self.recipe.distil or self.recipe.area_cost or model.info.formats:
                return fine_tune(model, dataset, self.recipe, self.widths, seed, checkpoints)
        elif self.start == "mlp":
            model = _standardising(_model(self._mlp(dataset, seed), dataset, about), dataset)
        else:
            graph = architectures.cnn(self.start, dataset.shape, len(dataset.labels), seed)
            model = _model(graph, dataset, about)
        if self.lean:
            model = fit(model, dataset, recipes.LEAN_START, seed=seed, fresh=True)
            widths = lean_widths(model.graph, self.widths)
            return fine_tune(model, dataset, self.recipe, widths, seed, checkpoints)

        fresh = isinstance(self.start, str)
        model = fit(model, dataset, self.recipe, seed=seed, fresh=fresh, checkpoints=checkpoints)
        if self.widths == Widths():
            return model
        recipe = recipes.fine_tuning(dense=model.graph.is_dense)
        tuned = fine_tune(model, dataset, recipe, self.widths, seed, checkpoints)
        return replace(tuned, info=replace(tuned.info, history=model.info.history))

    def _mlp(self, dataset: Dataset, seed: int) -> Graph[Node]:
        head, outputs = ACTIVATIONS["logsqnl"], len(dataset.labels)
        if self.lean:
            head, outputs = SIGMOID, 1 if outputs == 2 else outputs
        sizes = np.array([np.prod(dataset.shape), *self.hidden, outputs], float)
        if (weights := sizes[:-1] @ sizes[1:]) > MAX_WEIGHTS:
            raise InputError(
                f"the network has {weights:,.0f} weights, past the limit of {MAX_WEIGHTS:,}"
            )
        return architectures.mlp(dataset.shape, self.hidden, self.activation, head, outputs, seed)

    def check(self, dataset: Dataset) -> None:
        """Refuse data that this method cannot learn from."""
        images = dataset.shape.pixels > 1
        if not images and (self.start in (*CNNS, "threshold") or self.recipe.jitter):
            what = "--jitter" if self.start not in (*CNNS, "threshold") else self.start
            raise InputError(f"{what} needs images, but the data is rows of features; try mlp")
        if dataset.shape.pixels > MAX_PIXELS:
            raise InputError(
                f"training takes images up to 1024×1024, not {dataset.shape}; give --size"
            )
        if self.recipe.jitter and dataset.target not in ("classes", "labels"):
            raise InputError("--jitter would change the samples but not their values or masks")
        if isinstance(self.start, Model):
            if not self.recipe.distil:
                dataset.truth(dataset.rows("train")[:1])  # which says why, if there is none
            if (
                self.start.softmax
                and dataset.target in ("values", "inputs")
                and not self.recipe.distil
            ):
                raise InputError("the model ends in a softmax, so it can learn masks but no values")
            return
        counts = np.bincount(dataset.truth(dataset.rows("train")), minlength=len(dataset.labels))
        if not counts.all():
            raise InputError(
                f"the training split has no sample of {dataset.labels[counts.argmin()]!r}"
            )
        if images and len(dataset.labels) == 2 and dataset.positive is None:
            first, second = dataset.labels
            raise InputError(f"say which class is the disease: --positive {first!r} or {second!r}")


def _recipe(book: Cookbook, start: str | Model, lean: bool) -> Recipe | None:
    if isinstance(start, Model):
        return book.dense_fine_tuning if start.graph.is_dense else book.fine_tuning
    if start == "mlp":
        return book.lean if lean else book.mlp
    return book.cnn


def _idle_options(start: str | Model, lean: bool) -> set[str]:
    """The options that would have no effect."""
    if isinstance(start, Model):
        return _TOPOLOGY | {"cropped"}
    if start == "threshold":
        return _TOPOLOGY | _RECIPE | _WIDTHS
    if start == "mlp":
        return {"cropped", "distil"} if lean else {"cropped", "distil", "area_cost"}
    return _TOPOLOGY | {"distil", "area_cost"}


def _model(graph: Graph[Node], dataset: Dataset, about: dict[str, Any]) -> Model:
    info = Provenance(training=about, split=dataset.split_record, synthetic=dataset.synthetic)
    # Several plain scores were trained through a softmax.
    softmax = graph.output.activation is None
    reader = dataset.lasting_reader
    return Model(graph, dataset.labels, dataset.positive, softmax=softmax, reader=reader, info=info)


def _adopted(model: Model, dataset: Dataset, about: dict[str, Any]) -> Model:
    """``model``, as one that ``dataset`` has trained."""
    about = about | {"fine_tuned_from": model.info.training}
    split = record(dataset.source.keys, dataset.splits, inherited=dataset.caveat is not None)
    taught_by_patients = not (dataset.synthetic or about["recipe"]["distil"])
    synthetic = model.info.synthetic and not taught_by_patients
    info = replace(model.info, split=split, training=about, synthetic=synthetic)
    return replace(model, positive=dataset.positive, info=info)


def _standardising(model: Model, dataset: Dataset) -> Model:
    """``model`` with each feature's mean and deviation over the training split."""
    from sklearn.preprocessing import StandardScaler

    scaler, rows = StandardScaler(), dataset.rows("train")
    size = max(MEASURED_VALUES // int(np.prod(dataset.shape)), 1)
    for start in range(0, len(rows), size):
        scaler.partial_fit(
            dataset.samples(rows[start : start + size]).reshape(-1, dataset.shape[2])
        )
    return replace(model, offset=scaler.mean_, scale=1 / scaler.scale_)
