"""The search for word lengths layer by layer."""

from dataclasses import replace

from sqnet.graph.quantised import QuantGraph
from sqnet.quantiser.rules import keeps_format
from sqnet.quantiser.widths import MIN_BITS, Formats, LayerFormats, Widths
from sqnet.support.progress import log
from sqnet.sweeps import tasks
from sqnet.sweeps.choosing import Constraints
from sqnet.sweeps.study import Study
from sqnet.sweeps.workers import Result

#: Bits by (layer, role); the input's layer is empty.
Bits = dict[tuple[str, str], int]
#: Long strides first, since each try costs a pass over the validation samples.
STEPS = (4, 2, 1)


def narrow(study: Study, start: Widths, constraints: Constraints) -> Formats:
    """Shorten each word for as long as ``constraints`` hold.

    Every word gives up bits in the same round, so that no layer spends all of the allowance.
    """
    graph = tasks.graph_of(study.quantised([start])[0])
    bits = _bits(graph)

    def formats(bits: Bits) -> Formats:
        layers = {node.name: LayerFormats() for node in graph.nodes}
        for (name, role), count in bits.items():
            if name:
                layers[name] = replace(layers[name], **{role: count})
        return Formats(input=bits["", "input"], layers=layers)

    def tried(options: list[Bits]) -> list[Result]:
        return study.quantised([Widths(formats=formats(option)) for option in options])

    # Decisions are made before the last activation, so nothing would stop its scores shrinking.
    free = [word for word in bits if word[0] != graph.output.name or word[1] == "weights"]
    for step in STEPS:
        words = free
        while words := [word for word in words if bits[word] - step >= MIN_BITS]:
            results = tried([bits | {word: bits[word] - step} for word in words])
            passed = [
                pair for pair in zip(words, results, strict=True) if constraints.met_by(pair[1])
            ]
            words = [word for word, _ in sorted(passed, key=lambda p: p[1]["figures"]["max_error"])]
            # Each holds alone. Take as many of the most harmless as hold together.
            count = len(words)
            while count:
                shorter = bits | {word: bits[word] - step for word in words[:count]}
                if constraints.met_by(*tried([shorter])):
                    bits = shorter
                    break
                count //= 2
            log.info("Per-layer search: %d bits in all", sum(bits.values()))
    return formats(bits)


def _bits(graph: QuantGraph) -> Bits:
    words = {("", "input"): graph.input_format.bits}
    for node in graph.nodes:
        own = {"weights": node.weight_format, "pre": node.pre, "out": node.out}
        if keeps_format(node):
            del own["out"]
        words |= {(node.name, role): f.bits for role, f in own.items() if f and f.bits >= MIN_BITS}
    return words
