"""Plumbing that every layer above the graph may use."""
