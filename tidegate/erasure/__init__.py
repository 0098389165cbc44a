"""Erases a column, or some rows, from all that Postgres holds, and keeps them out."""
