"""The rules of values: how schemas compare, which mapping is proposed, and exact values.

Nothing here does I/O or reads a clock. It may import only `schemas` and `errors`.
"""
