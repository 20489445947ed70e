"""Prints an Amaranth design as Verilog-2001 that keeps its names, signs, ports and attributes.

Amaranth's own back end goes through a netlist of single bits and Yosys, which loses all four.
"""
