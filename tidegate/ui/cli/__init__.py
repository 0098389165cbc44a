"""The `tidegate` command: its entry point, and what commands share for input and output.

It may import any other part but `testing`. Operator commands reach the cloud through `client`.
"""
