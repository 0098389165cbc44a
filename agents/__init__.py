"""The worker's Faust app: a file for each agent or service. `worker.py` puts them together.

They move records and call `pipeline` for each transaction. They hold no SQL, and may import
`pipeline`, `connectors` and what lies below those.
"""
