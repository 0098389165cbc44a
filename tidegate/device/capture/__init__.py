"""Finds the changes in the application's database, and puts them in the queue.

tables.py follows the schema, and keeps a `Capture` for each table that syncs.
"""
