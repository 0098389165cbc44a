"""Benchmarks on the real stack. `python -m benchmarks --help` lists them."""
