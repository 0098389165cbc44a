"""The transactions on a row's way: `ingest`, `replay`, `sweep` and `relay`. Start at `ingest.py`.

The rules decide, and `store` and `mirror` write. It may import those and what lies below them.
"""
