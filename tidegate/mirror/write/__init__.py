"""Writes rows to mirror tables. Start at `writes.py`."""
