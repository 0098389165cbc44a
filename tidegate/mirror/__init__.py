"""The users' tables in Postgres: their DDL, and writing and reading their rows.

It may import `store` and what lies below it.
"""
