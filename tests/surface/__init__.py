"""Holds today's code to what each release offered to programs. No test here needs a server.

`releases/` has a snapshot of each release, written by `record.py`. `breaks.toml` lists what has
changed on purpose since.
"""
