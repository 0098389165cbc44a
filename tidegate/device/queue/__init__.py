"""The state file: each table's changes until they are receipted, and a record of the rows sent.

Start at lineage.py. The rules in stream.py, continuity.py and gaps.py do no I/O.
"""
