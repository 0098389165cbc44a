"""Tidegate's own tables in Postgres, a module for each, and their migrations.

It reads and writes rows and holds no workflow. It may import the rules, `topics` and `schemas`.
"""
