"""Lineages: their state, their rows, and what an operator can do to them."""
