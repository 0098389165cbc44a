"""The application's SQLite file: its catalog and rows, and the agent's triggers and journals.

It may import only the agent's `values` and `errors`.
"""
