"""Verifying a whole design folder: its core, and everything that is delivered with it."""
