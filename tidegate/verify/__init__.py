"""Compares a device's table with its mirror. `compare.py` drives the two sides."""
