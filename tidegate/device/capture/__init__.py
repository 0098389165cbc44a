"""Finds the changes in the application's database, and puts them in the queue.

tables.py follows the schema, and keeps a `Capture` for each table that syncs. That runs the
table's scans, and reads its journal through key_capture.py or change_capture.py.
"""
