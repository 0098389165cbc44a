"""Tidegate mirrors SQLite tables from fleets of devices into Postgres."""

from tidegate.deprecation import install_import_hook

__version__ = "0.1.0"

install_import_hook()
