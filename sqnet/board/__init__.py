"""The hand-off to tools, boards and users' own systems."""
