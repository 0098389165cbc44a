"""Postgres: connections, locks, migrations and named queries. It imports no feature."""
