"""Families, parts and boards, and the Vivado scripts."""
