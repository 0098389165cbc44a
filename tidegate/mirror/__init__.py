"""The users' tables in Postgres: their schema, their history, and writing and reading rows."""
