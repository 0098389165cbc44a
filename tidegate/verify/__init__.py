"""Compares a device's table with its mirror. `service.py` drives the two sides."""
