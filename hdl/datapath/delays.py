"""Logic delays in ns, from the 7-series models in Yosys.

They only balance stages against one another, so they serve the other families too.
"""

#: From the clock to a flip-flop's output.
LAUNCH = 0.40
#: Into the queue of results.
QUEUE_SETUP = 0.45
#: A LUT's slowest pin, by how many of them are used.
LUT = {1: 0.13, 2: 0.24, 3: 0.41, 4: 0.47, 5: 0.63, 6: 0.64}
#: A multiplexer that shares its LUT with the logic before it.
SELECT = 0.24
#: Into a carry chain and out of its next cell. Each further cell of four bits adds a `RIPPLE`.
CHAIN, RIPPLE = 0.86, 0.114
#: A DSP, up to its product register and from there to its output.
MULTIPLIER, POST_ADDER = 1.42, 1.38
#: The handshakes take about this long, so no stage is made shorter.
SHORTEST_PERIOD = 2.2


def ripple(bits: int) -> float:
    """How much later an adder's top bits settle than its bottom ones."""
    return RIPPLE * max(-(-bits // 4) - 2, 0)


def logic(inputs: int) -> float:
    """Any function of so many bits: one LUT, and multiplexers for the rest."""
    return LUT[inputs] if inputs in LUT else LUT[6] + LUT[1] * (inputs - 6)
