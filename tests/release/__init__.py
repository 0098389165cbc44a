"""Holds today's code to what earlier releases stored, and to their device agents.

Each folder that is named after a commit is a recording of that release: see `record.py`.
Everything here also runs on a release's own code, so it uses only Tidegate's public surface.
"""
