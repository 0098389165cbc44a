"""Finds the changes in the application's database, and puts them in the queue.

tables.py follows the schema, and keeps a `Capture` for each table that syncs. cuts.py reads the
journal for all of them. An `every_change` table's own journal is read by change_capture.py.
"""
