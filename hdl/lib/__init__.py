"""Arithmetic and memories that both back ends build from."""
