"""Tidegate mirrors SQLite tables from fleets of devices into Postgres."""

__version__ = "0.1.0"
