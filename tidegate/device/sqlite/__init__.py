"""The application's SQLite file: its catalog and rows, and the agent's triggers and journals.

It may import only `tidegate.wire` and the agent's `errors`.
"""
