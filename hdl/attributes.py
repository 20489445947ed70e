"""Synthesis attributes, spelt so that Yosys and Vivado (UG901) make the same choice."""

from collections.abc import Mapping

Attributes = Mapping[str, str | int]

IN_DSP: dict[str, str | int] = {"use_dsp": "yes"}
NOT_IN_DSP: dict[str, str | int] = {"use_dsp": "no"}

#: For a ROM that states nothing. Yosys reads ``rom_block`` first, and would refuse Vivado's word.
LOGIC_ROM: dict[str, str | int] = {"rom_block": "logic", "rom_style": "distributed"}

#: Joined to a RAM's attributes, leaves it and its read registers with no power-up value.
UNFILLED: dict[str, str | int] = {"unfilled": 1}

#: Yosys leaves shorter products in LUTs.
SHORTEST_DSP_PRODUCT = 9


def suits_dsp(a_bits: int, b_bits: int) -> bool:
    """Whether a product is large enough for synthesis to give it a DSP."""
    return min(a_bits, b_bits) > 1 and a_bits + b_bits >= SHORTEST_DSP_PRODUCT


def spelt(attributes: Attributes) -> str:
    """As they stand before a declaration."""
    pairs = [f"{name} = {literal(value)}" for name, value in attributes.items()]
    return f"(* {', '.join(pairs)} *) " if pairs else ""


def literal(value: str | int | float) -> str:
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    return repr(value) if isinstance(value, float) else str(int(value))
