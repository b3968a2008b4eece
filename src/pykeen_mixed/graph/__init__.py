"""Graphs: reading, splitting and indexing them."""
