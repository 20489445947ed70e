"""Checking a design folder against its golden model. Sweeps do it too, so the work lies below."""

from sqnet.checks.verifying import verify

__all__ = ["verify"]
