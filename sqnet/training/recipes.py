"""How each kind of network is trained: our recipes and the papers'."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from sqnet.graph.errors import InputError

Optimiser = Literal["adam", "sgd", "soap"]
Loss = Literal["cross-entropy", "squared"]
_SHARES = ("momentum", "dropout", "smoothing", "jitter", "cropped")


@dataclass(frozen=True)
class Recipe:
    optimiser: Optimiser
    epochs: int
    batch_size: int
    learning_rate: float
    #: A small data set gets more epochs, until it has had this many batches.
    min_steps: int = 0
    #: Warm the learning rate up, then lower it along a cosine.
    anneal: bool = True
    momentum: float = 0.9
    loss: Loss = "cross-entropy"
    #: Each step shrinks the parameters by this times the learning rate.
    weight_decay: float = 0
    #: Half the sum of the squared weights, times this, joins the loss summed over all samples.
    l2: float = 0
    #: Of the last layer's inputs.
    dropout: float = 0
    #: Deviation of the Gaussian noise added to the graph's inputs.
    noise: float = 0
    #: The share of each target that is spread evenly over the classes.
    smoothing: float = 0
    #: Aim at the float probabilities of the starting model, in place of the classes.
    distil: bool = False
    #: Learn each layer as if its input were standardised; see `sqnet.training.coordinates`.
    centre: bool = False
    #: Flip images, and change their contrast and brightness by up to this share.
    jitter: float = 0
    #: The share of the epochs, at the start, that see only a small random crop of each image.
    cropped: float = 0
    #: In fixed point: the loss that a unit of `sqnet.training.objective.area` is worth.
    area_cost: float = 0

    def __post_init__(self) -> None:
        for name, legal in (("optimiser", Optimiser), ("loss", Loss)):
            if getattr(self, name) not in get_args(legal):
                self._refuse(name, f"one of {', '.join(get_args(legal))}")
        for name in ("epochs", "batch_size"):
            if not (isinstance(getattr(self, name), Integral) and getattr(self, name) >= 1):
                self._refuse(name, "a whole number from 1")
        for name, value in vars(self).items():
            if Recipe.__annotations__[name] is float:
                limit = 1 if name in _SHARES else math.inf
                if not (isinstance(value, Real) and 0 <= float(value) < limit):
                    self._refuse(name, "at least 0" if limit > 1 else "at least 0 and below 1")
        if not self.learning_rate:
            self._refuse("learning_rate", "above 0")

    def changed(self, **changes: Any) -> "Recipe":
        """This recipe with a user's options. Given ``epochs`` are obeyed exactly."""
        return replace(replace(self, min_steps=0) if "epochs" in changes else self, **changes)

    def _refuse(self, name: str, wanted: str) -> None:
        raise InputError(f"--{name.replace('_', '-')} must be {wanted}, not {getattr(self, name)}")


MLP = Recipe("adam", 10, 128, 0.02, min_steps=300, l2=5)
MLP_PAPER = Recipe("sgd", 4300, 100, 1 / 3, anneal=False, loss="squared")
#: A lean MLP starts from a float one, with weights large enough to survive its coarse formats.
LEAN_START = replace(MLP, l2=1)
LEAN = Recipe("adam", 10, 512, 0.03, min_steps=1000, l2=1, noise=0.4, area_cost=1e-4)
CNN = Recipe(
    "soap",
    34,
    32,
    0.01,
    min_steps=600,
    weight_decay=0.05,
    smoothing=0.1,
    centre=True,
    jitter=0.2,
    cropped=0.95,
)
CNN_PAPER = Recipe("adam", 50, 32, 0.001, anneal=False, dropout=0.5)
FINE_TUNING = Recipe("adam", 2, 32, 0.002, min_steps=100, distil=True, centre=True)
#: Steps are so cheap without images that it can take many more.
DENSE_FINE_TUNING = replace(FINE_TUNING, batch_size=128, learning_rate=0.01, min_steps=1000)


@dataclass(frozen=True)
class ThresholdSearch:
    #: The largest share of bright pixels that is tried, in per cent.
    most_share: int
    #: Whether the positive class may be the darker one.
    either_side: bool


@dataclass(frozen=True)
class Cookbook:
    """What ``--recipe`` picks: a way to train each kind of network. None where it has none."""

    mlp: Recipe
    cnn: Recipe
    threshold: ThresholdSearch
    lean: Recipe | None = None
    fine_tuning: Recipe | None = None
    dense_fine_tuning: Recipe | None = None


COOKBOOKS = {
    "default": Cookbook(MLP, CNN, ThresholdSearch(99, True), LEAN, FINE_TUNING, DENSE_FINE_TUNING),
    "paper": Cookbook(MLP_PAPER, CNN_PAPER, ThresholdSearch(50, False)),
}


def fine_tuning(*, dense: bool) -> Recipe:
    return DENSE_FINE_TUNING if dense else FINE_TUNING
