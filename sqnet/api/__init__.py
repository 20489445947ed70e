"""The Python API: one file for each command, under its name."""
