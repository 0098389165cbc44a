"""The API's answers as types, for its clients. It imports nothing else of Tidegate's.

A model has only the fields that a client reads, and ignores the rest. An enumeration is a plain
`str`, so a newer server may add a hold or a cause. `tests/cli/test_models.py` holds every model
to the OpenAPI document.
"""
