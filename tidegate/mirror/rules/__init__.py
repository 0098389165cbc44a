"""Mappings, and how a SQLite value is held in a typed column. No I/O and no clock."""
