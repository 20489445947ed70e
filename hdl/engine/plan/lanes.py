"""How many values the engine handles side by side."""

from typing import NamedTuple


class Lanes(NamedTuple):
    """In a step, each of ``pixels`` columns multiplies ``inputs`` channels into ``outputs``."""

    inputs: int
    outputs: int
    pixels: int
    #: The channels of each pixel that the tail finishes in a cycle. It divides ``outputs``, and
    #: ``inputs`` is this times a power of two.
    results: int
    #: Whether a multiplier makes two products, by Winograd's inner product.
    paired: bool

    @property
    def weights_per_cell(self) -> int:
        return 2 if self.paired else 1

    @property
    def cells(self) -> int:
        """The multipliers in a chain, which sums one output channel of one pixel."""
        return self.inputs // self.weights_per_cell

    @property
    def chains(self) -> int:
        """Pairing takes one more for each pixel: the correction, whose weights are zero."""
        return (self.outputs + 1 if self.paired else self.outputs) * self.pixels

    @property
    def multipliers(self) -> int:
        return self.cells * self.chains

    @property
    def products(self) -> int:
        return self.inputs * self.outputs * self.pixels

    @property
    def tail(self) -> int:
        return self.results * self.pixels

    @property
    def beats_per_word(self) -> int:
        return self.inputs // self.results

    @property
    def beats_per_tile(self) -> int:
        return self.outputs // self.results


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def index_bits(count: int) -> int:
    """The bits that tell ``count`` things apart."""
    return max(count - 1, 0).bit_length()
