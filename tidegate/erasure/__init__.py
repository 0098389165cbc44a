"""Erases a column's values from all that Postgres holds, and keeps new ones out."""
