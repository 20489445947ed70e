"""How a model that cannot be built is refused: one message, which names every node at fault."""

from collections import defaultdict

from sqnet.graph.errors import InputError

UNKNOWN = "this operator is not supported"
MIXES_BATCH = "it mixes the samples of a batch; export the model with a batch of one"
RECURRENT = "recurrent layers are not supported"
ATTENTION = "attention, and any matrix product of two tensors of data, is not supported"
SECOND_INPUT = (
    "a model takes one input, which holds all of a sample. If this is a constant that the exporter "
    "left out, as TensorFlow does for a Keras Normalization layer, use Rescaling instead"
)


class LayoutError(InputError):
    """Values arranged in a way that the hardware's rows of pixels cannot follow."""


class UnsupportedError(InputError):
    """Made from (node, reason) pairs."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        origins = defaultdict(list)
        for origin, reason in dict.fromkeys(problems):
            origins[reason].append(origin)
        lines = [f"  {', '.join(names)}: {reason}" for reason, names in origins.items()]
        super().__init__("\n".join(["these nodes cannot be built:", *lines]))
        self.count = len(problems)
